"""One thing that doctor found."""

from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "weaker", "failed"]
"""`weaker` is a known limit of this host or set-up. `failed` means that Byleave must not be relied on."""


@dataclass(frozen=True)
class Finding:
    name: str
    state: State
    detail: str
    mend: str = ""
    promise: int | None = None
