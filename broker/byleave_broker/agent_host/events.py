"""What a conversation tells its front as it goes. The text in these came from a model or a tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from byleave.results import Result
from byleave_broker.agent_host.model_calls import Progress


@dataclass(frozen=True)
class CallStarted:
    tool: str
    args: dict[str, Any]
    worker: str = ""
    """The role and number of the worker that makes it."""


@dataclass(frozen=True)
class CallEnded:
    args: dict[str, Any]
    result: Result
    worker: str = ""


@dataclass(frozen=True)
class Notice:
    """One line from Byleave itself."""

    text: str


Event = Progress | CallStarted | CallEnded | Notice
Listener = Callable[[Event], None]
