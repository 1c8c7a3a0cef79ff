"""Checks what a cell sends back. A file cell parses hostile documents, so it is not believed."""

from collections.abc import Sized
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert

from byleave_broker.backends.linux.cell_link import Broken
from byleave_executor.protocol import Exit, FileOutcome

_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FACTS = {
    **dict.fromkeys(("start_line", "end_line", "total_lines", "count", "size"), int),
    **dict.fromkeys(("snapshot_id", "path", "type", "mode", "modified", "target"), str),
    "image": dict,
}
"""All that an outcome's `data` may hold."""


class _Ended(Struct, forbid_unknown_fields=True):
    exit: Exit
    last: bool


class _Done(Struct, forbid_unknown_fields=True):
    outcome: FileOutcome


T = TypeVar("T", _Ended, _Done)


def _checked(message: dict[str, Any], kind: type[T]) -> T:
    try:
        return convert(message, kind)
    except (ValidationError, UnicodeError):
        raise Broken("its reply has an unknown field, or one of the wrong type") from None


def _require_whole(sent: Sized, taken: Sized) -> None:
    """msgspec gives the fields that were left out their defaults."""
    if len(sent) != len(taken):
        raise Broken("its reply lacks a field")


def parse_exit(message: dict[str, Any]) -> tuple[Exit, bool]:
    """How the command ended, and whether that was the cell's last job."""
    if not 0 <= (reply := _checked(message, _Ended)).exit.code <= 255:
        raise Broken("its reply has an impossible exit status")
    _require_whole(message["exit"], reply.exit)
    return reply.exit, reply.last


def parse_outcome(message: dict[str, Any]) -> FileOutcome:
    data = (outcome := _checked(message, _Done).outcome).data
    _require_whole(message["outcome"], outcome)
    if not all(isinstance(value, _FACTS.get(name, ())) for name, value in data.items()):
        raise Broken("its reply has a field of the wrong type")
    match data.get("image"):
        case None:
            return outcome
        case {"media_type": kind, "base64": str(), **more} if kind in _MEDIA_TYPES and not more:
            return outcome
    raise Broken("its reply has an unknown kind of image")
