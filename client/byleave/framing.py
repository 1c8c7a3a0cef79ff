"""Frames and strict JSON, for every socket between our processes. Standard library only.

A frame is a four-byte big-endian length and that many bytes. The peer is not trusted: sizes are
checked before anything is kept, and JSON with duplicate keys, deep nesting or too many values is refused.
"""

import json
import socket
from typing import Any

MAX_FRAME = 32 * 1024 * 1024
MAX_NESTING = 64
MAX_VALUES = 250_000


class PeerViolation(Exception):
    """The peer sent what the protocol does not allow. Its connection must end."""


def frame(payload: bytes) -> bytes:
    """Prefix `payload` with its length."""
    if len(payload) > MAX_FRAME:
        raise ValueError(f"a message of {len(payload)} bytes exceeds the limit of 32 MiB")
    return len(payload).to_bytes(4, "big") + payload


class Deframer:
    """Cuts a byte stream into frames, however the bytes were split."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | bytearray) -> None:
        """Add received bytes. Empty bytes mean that the stream has ended."""
        if not data and self._buffer:
            raise PeerViolation("the stream ended inside a message")
        self._buffer += data

    @property
    def buffered(self) -> int:
        """How many bytes have been fed and not taken."""
        return len(self._buffer)

    def has_frame(self) -> bool:
        """Whether `take` has an answer: a whole frame, or the refusal of one that is too large."""
        size = int.from_bytes(self._buffer[:4], "big")
        return len(self._buffer) >= 4 + size or size > MAX_FRAME

    def take(self) -> bytes | None:
        """The next whole payload, or None until more is fed."""
        if len(self._buffer) < 4:
            return None
        size = int.from_bytes(self._buffer[:4], "big")
        if size > MAX_FRAME:
            raise PeerViolation(f"a message of {size} bytes exceeds the limit of 32 MiB")
        if len(self._buffer) < 4 + size:
            return None
        payload = bytes(self._buffer[4 : 4 + size])
        del self._buffer[: 4 + size]
        return payload


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise ValueError("an object has the same key twice")
    return value


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_no_constant)


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def _marks(text: bytes) -> int:
    """One of these comes before each value in a list or an object."""
    return sum(map(text.count, b",[{"))


def _too_many(payload: bytes) -> bool:
    """Counted before parsing, since a value of three bytes takes thirty times that in memory."""
    if len(payload) <= MAX_VALUES or _marks(payload) <= MAX_VALUES:
        return False
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:
        return True
    return _marks(b"".join(unescaped.split(b'"')[::2])) > MAX_VALUES


def encode(value: object) -> bytes:
    """JSON in ASCII, so that file names which are not UTF-8 survive."""
    return _ENCODER.encode(value).encode()


def decode(payload: bytes) -> dict[str, Any]:
    """The JSON object in `payload`."""
    if _too_many(payload):
        raise PeerViolation(f"JSON holds more than the limit of {MAX_VALUES:,} values")
    return _parse(payload)


def _parse(payload: bytes) -> dict[str, Any]:
    try:
        value = _DECODER.decode(payload.decode())
        if payload.count(b"[") + payload.count(b"{") > MAX_NESTING and _too_deep(value):
            raise RecursionError
    except RecursionError:
        raise PeerViolation(f"JSON nests deeper than the limit of {MAX_NESTING}") from None
    except ValueError as error:
        raise PeerViolation(f"not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise PeerViolation("expected a JSON object")
    return value


class Channel:
    """JSON objects to and from the broker, over a blocking socket. Its replies hold any number of values."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._frames = Deframer()

    def send(self, message: object) -> None:
        self.socket.sendall(frame(encode(message)))

    def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the peer has closed."""
        while (payload := self._frames.take()) is None:
            data = self.socket.recv(1 << 16)
            self._frames.feed(data)
            if not data:
                return None
        return _parse(payload)
