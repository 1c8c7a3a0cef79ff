"""Keeps a job from starting a program past its stand-in, where no mount can put the one over the other.

A held call cannot be sent to another file. So the stand-in is asked whether this command needs it, and if so
the call fails. Like the stand-in itself, this prevents accidents and is no boundary.
"""

import errno
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, path_of

_POINTER = struct.Struct("P")
_PATIENCE_SECS = 30


class GuardedPrograms:
    def __init__(self, guards: Iterable[tuple[str, str]], confine: Callable[[], None]) -> None:
        """`confine` is called in the process that asks a stand-in."""
        self._guards, self._confine = dict(guards), confine
        self._names = {os.fsencode(os.path.basename(path)) for path in self._guards}
        self._refused: tuple[int, list[bytes]] | None = None

    def answer(self, notice: Notice) -> None:
        guard = None
        with suppress(OSError):
            if os.path.basename(path := notice.text(notice.args[0])) in self._names:
                with notice.open(kernel.HERE, path) as handle:
                    guard = self._guards.get(path_of(handle))
        if guard is None:
            notice.go_ahead()
            return
        words = list(_texts(notice, notice.args[1]))[1:]
        # A search of PATH finds one program under several names.
        if self._refused != (notice.pid, words):
            if (objection := self._objection(guard, words, notice)) is None:
                notice.go_ahead()
                return
            self._refused = notice.pid, words
            notice.check()
            flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
            with suppress(OSError), held(os.open(f"/proc/{notice.pid}/fd/2", flags)) as stderr:
                os.write(stderr, objection)
        notice.finish(errno.EPERM)

    def _objection(self, guard: str, words: list[bytes], notice: Notice) -> bytes | None:
        import subprocess

        variables = (text.partition(b"=") for text in _texts(notice, notice.args[2]))
        env = {name: value for name, _, value in variables if name} | {b"BYLEAVE_ONLY_CHECK": b"1"}
        try:
            with notice.open(kernel.HERE, b"") as folder:
                done = subprocess.run(
                    [os.fsencode(guard), *words],
                    cwd=f"/proc/self/fd/{folder}",
                    env=env,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    preexec_fn=self._confine,
                    start_new_session=True,
                    timeout=_PATIENCE_SECS,
                )
        except subprocess.SubprocessError as error:
            return os.fsencode(f"byleave: It was not run, since it could not be checked: {error}\n")
        return done.stderr if done.returncode else None


def _texts(notice: Notice, array: int) -> Iterator[bytes]:
    """The strings of a C array that ends with a null pointer. Each is cut at a path's greatest length."""
    while array and (
        address := _POINTER.unpack(notice.read(array, _POINTER.size).ljust(_POINTER.size, b"\0"))[0]
    ):
        yield notice.text(address)
        array += _POINTER.size
