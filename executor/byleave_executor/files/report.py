"""How file functions word their results."""

import os
from collections.abc import Iterable

from byleave_executor.protocol import FileJob


class Refusal(Exception):
    """The job cannot be done as asked, and nothing was changed."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def printable(name: str) -> str:
    """A name on one line, whatever bytes it has."""
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in as_text(os.fsencode(name)))


def shown(path: str, job: FileJob) -> str:
    return "." if path == job.workspace else printable(path.removeprefix(f"{job.workspace}/"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, size: int) -> str:
    """The start of `text`, in at most `size` bytes."""
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def take(lines: Iterable[str], size: int) -> tuple[list[str], bool]:
    """As many of `lines` as fit in `size` bytes, and whether there were more."""
    taken: list[str] = []
    for line in lines:
        cost = len(line.encode()) + 1
        if cost > size:
            return taken or [clip(line, size - 1)], True
        taken.append(line)
        size -= cost
    return taken, False


def joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
