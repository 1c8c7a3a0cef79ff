"""Relays our stdin, stdout and stderr to a command, through pipes or a pty of its own."""

import os
import select
import signal
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, nullcontext, suppress

import trio
from trio.lowlevel import FdStream

from byleave_broker.api.sessions import MaskedStream
from byleave_console.terminal import foreground
from byleave_console.terminal.approver import find_terminal
from byleave_console.terminal.reading import readable
from byleave_console.terminal.stdio import write_all
from byleave_console.terminal.text import warn

_GATHER_SECS = 0.05
_MUCH = 4096


class Relay:
    def __init__(self) -> None:
        self.terminal = os.isatty(0) and os.isatty(1)
        asker = find_terminal()
        self._paused = asker.lock if asker else trio.Lock()
        self._may_gather, self._nap = True, trio.CancelScope()
        self._gathered = trio.Event()
        """Set once stdout has stopped gathering, and has passed on what its reader had room for."""

    async def tell(self, text: str) -> None:
        warn(text)

    @asynccontextmanager
    async def open(
        self, copy: Callable[[bytes], None], masking: Callable[[], MaskedStream]
    ) -> AsyncIterator[tuple[int, int, int]]:
        with ExitStack() as restore:
            theirs, into, out_of = self._pty(restore) if self.terminal else self._pipes()
            async with trio.open_nursery() as outputs:
                for target, source in out_of.items():
                    outputs.start_soon(self._pass_output, FdStream(source), target, copy, masking())
                try:
                    async with trio.open_nursery() as inputs:
                        inputs.start_soon(self._pass_input, FdStream(into))
                        with _passing_size(theirs[0]) if self.terminal else nullcontext():
                            yield theirs
                        inputs.cancel_scope.cancel()
                finally:
                    self._hurry()
                    for descriptor in set(theirs):
                        os.close(descriptor)

    def _pipes(self) -> tuple[tuple[int, int, int], int, dict[int, int]]:
        stdin, into = open_pipe()
        out, stdout = open_pipe()
        if os.path.sameopenfile(1, 2):  # One pipe keeps their order.
            return (stdin, stdout, stdout), into, {1: out}
        errors, stderr = open_pipe()
        return (stdin, stdout, stderr), into, {1: out, 2: errors}

    def _pty(self, restore: ExitStack) -> tuple[tuple[int, int, int], int, dict[int, int]]:
        foreground.wait_for_turn(0)
        ours, theirs = os.openpty()
        usual = termios.tcgetattr(0)
        termios.tcsetattr(theirs, termios.TCSANOW, usual)
        tty.setraw(0, termios.TCSADRAIN)
        restore.callback(termios.tcsetattr, 0, termios.TCSAFLUSH, usual)
        if os.isatty(2):
            return (theirs, theirs, theirs), os.dup(ours), {1: ours}
        errors, stderr = open_pipe()
        return (theirs, theirs, stderr), os.dup(ours), {1: ours, 2: errors}

    async def _pass_input(self, job: FdStream) -> None:
        with suppress(trio.BrokenResourceError, OSError), closing(job):
            while True:
                await readable(0)
                async with self._paused:
                    if not select.select([0], [], [], 0)[0]:
                        continue  # A question took it.
                    data = foreground.read(0, 1 << 16)
                if not data:
                    return
                self._hurry()
                await job.send_all(data)

    async def _pass_output(
        self, job: FdStream, target: int, copy: Callable[[bytes], None], masked: MaskedStream
    ) -> None:
        """If our reader has gone, closing `job` gives the command the SIGPIPE that it would have had."""

        def shown(data: bytes) -> bytes:
            copy(data)
            return masked.feed(data)

        with suppress(BrokenPipeError), closing(job):
            if target == 1:
                await self._write(target, await self._gather(job, shown))
            with suppress(trio.BrokenResourceError):  # A pty ends with EIO.
                while data := bytes(await job.receive_some()):
                    # A log may join stdout and stderr again, so what has gathered goes first.
                    if not self._gathered.is_set():
                        self._hurry()
                        await self._gathered.wait()
                    await self._write(target, shown(data))
            await self._write(target, masked.finish())

    async def _gather(self, job: FdStream, shown: Callable[[bytes], bytes]) -> bytes:
        """Pass on a trickle of stdout in batches, until `_hurry`. Gives what our reader had no room for.

        A test runner prints a line for each test. To wake for each would take processor time from it.
        This never waits for the reader, who may be waiting for stderr.
        """
        data = rest = b""
        try:
            while not (self.terminal or rest) and len(data) < _MUCH:
                try:
                    with trio.CancelScope() as self._nap:
                        if self._may_gather:
                            await (trio.sleep(_GATHER_SECS) if data else readable(job.fileno()))
                except trio.Cancelled:  # A signal ends the call. The last lines say how far it got.
                    with suppress(OSError):
                        _write_what_fits(1, shown(os.read(job.fileno(), 1 << 16)))
                    raise
                is_last = not self._may_gather
                try:
                    is_last |= not (data := os.read(job.fileno(), 1 << 16))
                except BlockingIOError:
                    data = b""
                rest = await self._write(1, data and shown(data), _write_what_fits)
                if is_last:
                    break
        finally:
            self._gathered.set()
        return rest

    def _hurry(self) -> None:
        """From now on, a pause in passing output on could hold up the command, or whoever talks with it."""
        self._may_gather = False
        self._nap.cancel()

    async def _write(
        self, target: int, data: bytes, write: Callable[[int, bytes], bytes | None] = write_all
    ) -> bytes:
        """Gives what `write` has left."""
        if not data:
            return b""
        if os.isatty(target):
            async with self._paused:
                return write(target, data) or b""
        return await trio.to_thread.run_sync(write, target, data, abandon_on_cancel=True) or b""


def _write_what_fits(descriptor: int, data: bytes) -> bytes:
    """Gives the rest, once a write might wait for the reader."""
    while data and select.select([], [descriptor], [], 0)[1]:
        data = data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    return data


@contextmanager
def _passing_size(pty: int) -> Iterator[None]:
    def resize(*_: object) -> None:
        with suppress(termios.error):  # Our terminal has hung up.
            termios.tcsetwinsize(pty, termios.tcgetwinsize(0))

    before = signal.signal(signal.SIGWINCH, resize)
    try:
        resize()
        yield
    finally:
        signal.signal(signal.SIGWINCH, before)


def open_pipe() -> tuple[int, int]:
    """A pipe that a job of another user can open again, as /dev/stdout."""
    ends = os.pipe()
    os.fchmod(ends[0], 0o666)
    return ends
