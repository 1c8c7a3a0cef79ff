"""`byleave` on a real pty, as a person has it."""

import os
import re
import select
import termios

from support.processes import eventually

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B|\x0f|\r")


class Screen:
    """Starts `byleave` with a pty on each of `streams`. The other streams are pipes."""

    def __init__(self, project, *args, streams=("stdin", "stdout", "stderr")):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (40, 100))
        self.raw = ""
        self._seen = 0
        self.process = project.start(
            *args,
            terminal=self.slave,
            **dict.fromkeys(streams, self.slave),
        )

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw)

    def expect(self, wanted):
        """All that is printed from the last match up to `wanted`."""
        while (found := self.text.find(wanted, self._seen)) < 0:
            assert self._read(30), f"{wanted!r} never came:\n{self.text}"
        shown, self._seen = self.text[self._seen : found + len(wanted)], found + len(wanted)
        return shown

    def until(self, condition):
        """Wait for it, and read meanwhile, so that the program never waits for us."""

        def holds():
            self._read(0)
            return condition()

        eventually(holds)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def answer(self, line):
        """Wait for a question, answer it, and give its text."""
        question = self.expect("n and a message\n> ")
        self.type(line + "\n")
        return question

    def wait(self):
        while self._read(0.05) or self.process.poll() is None:
            pass
        return self.process.returncode

    def _read(self, seconds):
        if ready := select.select([self.master], [], [], seconds)[0]:
            self.raw += os.read(self.master, 1 << 16).decode(errors="replace")
        return ready

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.close(self.master)
        os.close(self.slave)
