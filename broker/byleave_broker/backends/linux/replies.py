"""Checks what a cell sends back. A file cell parses hostile documents, so it is not believed."""

from typing import Any, TypeVar

import msgspec

from byleave_broker.backends.linux.cell_link import Broken
from byleave_executor.protocol import Exit, FileOutcome

_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FACTS = {
    **dict.fromkeys(("start_line", "end_line", "total_lines", "count", "size"), int),
    **dict.fromkeys(("snapshot_id", "path", "type", "mode", "modified", "target"), str),
    "image": dict,
}
"""All that an outcome's `data` may hold."""

T = TypeVar("T", Exit, FileOutcome)


def _checked(value: Any, kind: type[T]) -> T:
    if not isinstance(value, dict) or tuple(value) != kind._fields:
        raise Broken("its reply has the wrong fields")
    try:
        checked: T = msgspec.convert([*value.values()], kind)
    except (msgspec.ValidationError, UnicodeError):
        raise Broken("its reply has a field of the wrong type") from None
    return checked


def parse_exit(message: dict[str, Any]) -> tuple[Exit, bool]:
    """How the command ended, and whether that was the cell's last job."""
    ended, is_last = _checked(message.get("exit"), Exit), message.get("last")
    if not 0 <= ended.code <= 255 or not isinstance(is_last, bool):
        raise Broken("its reply has an impossible value")
    return ended, is_last


def parse_outcome(message: dict[str, Any]) -> FileOutcome:
    data = (outcome := _checked(message, FileOutcome)).data
    if not all(isinstance(value, _FACTS.get(name, ())) for name, value in data.items()):
        raise Broken("its reply has a field of the wrong type")
    match data.get("image"):
        case None:
            return outcome
        case {"media_type": kind, "base64": str(), **more} if kind in _MEDIA_TYPES and not more:
            return outcome
    raise Broken("its reply has an unknown kind of image")
