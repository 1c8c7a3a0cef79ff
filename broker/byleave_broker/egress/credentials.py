"""Secrets that a cell uses but never holds. It gets a placeholder, and a local URL that signs requests."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from byleave_broker.egress.gate import Unreachable
from byleave_broker.secrets.masking import MASK, MaskedStream, Masker


@dataclass(frozen=True)
class Binding:
    name: str
    scheme: str
    host: str
    header: str
    format: str
    secret_env: str
    secret: str = field(repr=False)

    def sign(self, method: bytes, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """The headers of a request, with the real credential in place of whatever the cell sent."""
        if method.upper() in (b"TRACE", b"CONNECT"):
            raise ValueError("A credential is not sent with TRACE or CONNECT.")
        if not (self.secret and self.secret.isascii() and self.secret.isprintable()):
            raise Unreachable(f"The credential {self.name} needs one line of ASCII in {self.secret_env}.")
        name = self.header.encode()
        # The answer is searched for the secret, so it must come uncompressed.
        kept = [pair for pair in headers if pair[0].lower() not in (name.lower(), b"accept-encoding")]
        value = self.format.replace("{}", self.secret).strip().encode()
        return [*kept, (name, value), (b"Accept-Encoding", b"identity")]

    def cleared(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """The headers of an answer, for a body whose length masking may change."""
        secret, mask = os.fsencode(self.secret), MASK.encode()
        return [
            (key, value.replace(secret, mask)) for key, value in headers if key.lower() != b"content-length"
        ]

    def masking(self) -> MaskedStream:
        masker = Masker([self.secret])
        return MaskedStream(lambda: masker)
