"""Hashes a large file on another thread, while the cell's own goes on answering its job."""

import _thread
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

BLOCK = 1 << 20

Aside = Callable[[Callable[[], None]], None]
"""Has a function run on another thread, and does not wait for it."""


def on_new_thread(work: Callable[[], None]) -> None:
    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:  # The job has used up the allowed processes.
        work()


class Hashing:
    def __init__(self, file: int, found: os.stat_result, aside: Aside) -> None:
        """It keeps `file` until `stop`. The other thread only reads, so it makes no call that is held."""
        self.size, self.modified, self.is_stopped = found.st_size, found.st_mtime_ns, False
        self._file, self._digest = file, ""
        self._reading, self._unfinished = _thread.allocate_lock(), _thread.allocate_lock()
        self._unfinished.acquire()
        aside(self._run)

    @property
    def is_running(self) -> bool:
        return self._unfinished.locked()

    def digest(self) -> str:
        """It waits for the end. Empty if the file changed meanwhile, or could not be read whole."""
        with self._unfinished:
            return self._digest

    def stop(self) -> None:
        with self._reading:
            if not self.is_stopped:
                self.is_stopped = True
                os.close(self._file)

    def _run(self) -> None:
        try:
            with suppress(OSError):
                digest, done = hashlib.sha256(), 0
                while done < self.size and (block := self._read(done)):
                    digest.update(block)
                    done += len(block)
                self._digest = digest.hexdigest() if done == self.size else ""
        finally:
            self._unfinished.release()

    def _read(self, start: int) -> bytes:
        with self._reading:
            if self.is_stopped:
                return b""
            block = os.pread(self._file, BLOCK, start)
            return block if os.fstat(self._file).st_mtime_ns == self.modified else b""
