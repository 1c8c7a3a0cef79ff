"""Server-sent events, as the HTML standard defines them, without ids and retry times."""

from collections.abc import Iterable, Iterator


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Only CR, LF and CRLF end a line. A last line with no end is dropped."""
    begun: list[bytes] = []
    after_cr = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if after_cr else chunk
        after_cr = chunk.endswith(b"\r")
        for part in rest.splitlines(keepends=True):
            begun.append(part)
            if part.endswith((b"\r", b"\n")):
                yield b"".join(begun).rstrip(b"\r\n").decode("utf-8", "replace")
                begun.clear()


def events(chunks: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """The name and the data of each whole event."""
    name = ""
    data: list[str] = []
    for line in _lines(chunks):
        field, _, value = line.removeprefix("\ufeff").partition(":")
        if not line:
            if name or data:
                yield name, "\n".join(data)
            name, data = "", []
        elif field == "event":
            name = value.removeprefix(" ")
        elif field == "data":
            data.append(value.removeprefix(" "))
