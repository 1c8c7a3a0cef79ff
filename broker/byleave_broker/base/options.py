"""How a front wants its session opened. It imports nothing slow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    workspace: str | None = None
    policy: str | None = None
    headless: bool = False
    denials_ok: bool = False
    pass_file: str | None = None
    from_ref: str | None = None
    waive: tuple[str, ...] = ()
    task: str | None = None
    front: str = "call"
    """The command that opened it, for the ledger."""
