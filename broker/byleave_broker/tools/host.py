"""What the tools from the config need of their session."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import trio

from byleave_broker.calls.call import Call, Plan
from byleave_broker.calls.operation import Operation
from byleave_broker.calls.recorder import Recorder
from byleave_broker.calls.tool import Tool
from byleave_broker.running.runner import Runner
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.sandbox.rules import RulesInForce


@dataclass(frozen=True)
class ToolHost:
    rules: RulesInForce
    tools: dict[str, Tool[Any]]
    """The session's own, to which they add themselves."""
    runner: Runner
    tracker: Tracker
    resolver: Resolver
    start: Callable[[Operation, Plan], Call]
    recorder: Recorder
    nursery: trio.Nursery
