"""What a conversation tells its front as it goes. The text in these came from a model or a tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from byleave.results import Result
from byleave_broker.models.model import Progress


@dataclass(frozen=True)
class CallStarted:
    id: str
    """The model's own id for the call, which pairs this with its CallEnded."""
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class CallEnded:
    id: str
    result: Result


@dataclass(frozen=True)
class Notice:
    """One line from Byleave itself."""

    text: str


Event = Progress | CallStarted | CallEnded | Notice
Listener = Callable[[Event], None]
