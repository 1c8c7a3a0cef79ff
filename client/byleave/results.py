"""What a call gives back. Later releases may add fields, so readers ignore those they do not know."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Status = Literal["ok", "failed", "denied", "timeout", "invalid"]
_MOST_CHANGES = 30


@dataclass(frozen=True)
class Denial:
    """One thing that was refused, and the smallest change that would allow it."""

    nature: str
    resource: str
    rule: str
    reason: str
    fix: str
    observed: bool = True
    """False when it was inferred from a program's error text."""
    expected: bool = False
    """The rule says that this denial should not fail a headless run."""


@dataclass(frozen=True)
class Change:
    """One changed path, relative to the workspace if it lies there."""

    path: str
    kind: Literal["added", "modified", "deleted"]


@dataclass(frozen=True)
class Result:
    """The outcome of one call. `denied` means that the broker refused and nothing changed."""

    id: str
    tool: str
    status: Status
    output: str = ""
    exit_code: int | None = None
    tier: str = "full"
    denials: tuple[Denial, ...] = ()
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    """What Byleave has to say about the call, apart from the tool's own output."""
    job: str | None = None
    """The handle for `job_output`: of a background job, or of output that was cut."""
    data: dict[str, Any] = field(default_factory=dict)
    """What is particular to the tool, such as the `snapshot_id` of a read."""

    def for_model(self) -> str:
        """The output, with the status, denials, notes and changes that a model must know of."""
        return "\n".join(_lines(self)) or "[ok, no output]"

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "denials": list(map(_fields, self.denials)),
            "changes": list(map(_fields, self.changes)),
            "notes": list(self.notes),
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        nested = {
            "denials": tuple(Denial(**known_fields(Denial, item)) for item in value.get("denials", ())),
            "changes": tuple(Change(**known_fields(Change, item)) for item in value.get("changes", ())),
            "notes": tuple(value.get("notes", ())),
        }
        return cls(**known_fields(cls, value | nested))


def _fields(value: Denial | Change) -> dict[str, Any]:
    return dict(vars(value))


def _lines(result: Result) -> Iterator[str]:
    if result.status != "ok":
        yield f"[{result.status}{f', exit status {result.exit_code}' if result.exit_code else ''}]"
    if result.output:
        yield result.output
    for denial in result.denials:
        if result.status == "denied" and denial.reason in result.output:
            continue
        certainty = "denied" if denial.observed else "probably denied"
        yield f"[{certainty}: {denial.nature} {denial.resource}. {denial.reason}]"
    yield from (f"[{note}]" for note in result.notes)
    if result.changes:
        named = ", ".join(f"{change.kind} {change.path}" for change in result.changes[:_MOST_CHANGES])
        more = len(result.changes) - _MOST_CHANGES
        yield f"[{named}{f', and {more} more' if more > 0 else ''}]"
    if result.job:
        yield f"[job: {result.job}]"
    if (snapshot := result.data.get("snapshot_id")) and snapshot not in result.output:
        yield f"[snapshot_id: {snapshot}]"


def known_fields(shape: Any, value: dict[str, Any]) -> dict[str, Any]:
    return {name: value[name] for name in shape.__dataclass_fields__ if name in value}
