"""Reads the server name out of the start of a TLS connection (RFC 8446 and 6066)."""

MAX_HELLO = 1 << 16
_HANDSHAKE = 22


class Incomplete(Exception):
    """More bytes are needed."""


def looks_like_tls(data: bytes) -> bool:
    """Any kind of record counts, since a server may skip an alert that precedes the hello."""
    return 20 <= data[0] <= 24 and data[1:2] in (b"", b"\3")


class HelloReader:
    """Joins records, however they are split, until they hold a whole ClientHello."""

    def __init__(self) -> None:
        self.raw = bytearray()
        self._at = 0
        self._message = bytearray()

    def feed(self, data: bytes) -> str | None:
        """The server name, or None if there is none. Raises Incomplete or ValueError."""
        raw, message = self.raw, self._message
        raw += data
        while len(message) < 4 + int.from_bytes(message[1:4]):
            if self._at > MAX_HELLO:
                raise ValueError("it is longer than the limit of 64 KiB")
            if raw[self._at : self._at + 1] not in (b"", bytes([_HANDSHAKE])):
                raise ValueError("it does not start with a handshake")
            end = self._at + 5 + int.from_bytes(raw[self._at + 3 : self._at + 5])
            if end > len(raw):
                raise Incomplete
            message += raw[self._at + 5 : end]
            self._at = end
        if message[0] != 1:
            raise ValueError("it does not start with a ClientHello")
        return _server_name(_take(memoryview(bytes(message))[1:], 3)[0])


def _server_name(hello: memoryview) -> str | None:
    rest = hello[34:]  # The version and the random bytes.
    for width in (1, 2, 1):  # The session, the ciphers and the compression methods.
        _, rest = _take(rest, width)
    extensions = _take(rest, 2)[0] if rest else rest
    names = []
    while extensions:
        kind = int.from_bytes(extensions[:2])
        body, extensions = _take(extensions[2:], 2)
        entries = _take(body, 2)[0] if kind == 0 else body[:0]
        while entries:
            name, entries = _take(entries[1:], 2)
            names.append(name)
    if len(names) > 1:
        raise ValueError("it names several servers")
    return bytes(names[0]).decode("ascii").lower().removesuffix(".") if names else None


def _take(data: memoryview, width: int) -> tuple[memoryview, memoryview]:
    """A field that starts with its length, and what follows it."""
    end = width + int.from_bytes(data[:width])
    if end > len(data):
        raise ValueError("a field is cut short")
    return data[width:end], data[end:]
