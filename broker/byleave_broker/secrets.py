"""Known secret values, and masking them in whatever leaves the broker.

This catches a secret that is printed as it is. One that a program encodes first gets through, so it
is a second line behind the masks in cells.
"""

import os
import re
from typing import Any

from byleave_broker.files import read_regular

MASK = "[secret]"
MIN_LENGTH = 8
"""Shorter values, such as `true` or a port, would be found all over ordinary output."""

_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|credential|auth(?!or_)|cookie|private|dsn|salt", re.I)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.:/-]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.M
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


class Secrets:
    def __init__(self) -> None:
        self._values: list[str] = []
        self.encoded: list[bytes] = []

    def add(self, value: str) -> None:
        if len(value) >= MIN_LENGTH and value not in self._values:
            self._values = sorted([*self._values, value], key=len, reverse=True)
            self.encoded = [os.fsencode(each) for each in self._values]

    @staticmethod
    def is_secret_name(name: str) -> bool:
        return _SECRET_NAME.search(name) is not None

    def learn(self, name: str, value: str) -> None:
        """Add a variable's value if it looks like a secret, not a setting such as `development`."""
        random = len(value) >= 12 and re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]+", value)
        if (self.is_secret_name(name) and not value.startswith("/")) or random:
            self.add(value)
        for password in _URL_PASSWORD.findall(value):
            self.add(password)

    def learn_environment(self) -> None:
        for name, value in os.environ.items():
            if re.search(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", name):
                self.learn(name, value)

    def learn_file(self, path: str) -> None:
        """Learn the NAME=value lines of a masked file."""
        text = (read_regular(path, 1 << 16) or b"").decode("utf-8-sig", "surrogateescape")
        for name, *spellings in _ASSIGNMENT.findall(text):
            self.learn(name, "".join(spellings))

    def redact(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def redact_all(self, value: Any) -> Any:
        """A JSON value with each of its strings redacted."""
        if not self._values:
            return value
        if isinstance(value, str):
            return self.redact(value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact_all(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_all(item) for item in value]
        return value


class RedactedStream:
    """Masks secrets in a byte stream, however it is split."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """What can be passed on now. Bytes that may begin a secret wait for the next feed."""
        data = self._held + data
        for value in self._secrets.encoded:
            data = data.replace(value, MASK.encode())
        cut = min((_start_of_partial(data, value) for value in self._secrets.encoded), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _start_of_partial(data: bytes, value: bytes) -> int:
    start = max(0, len(data) - len(value) + 1)
    while (start := data.find(value[0], start)) >= 0:
        if value.startswith(data[start:]):
            return start
        start += 1
    return len(data)
