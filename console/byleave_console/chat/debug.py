"""The debug log: what happened and when, with no prompt, reply, argument or output in it."""

import json
import logging
import logging.handlers
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from byleave_broker.api.agents import CallEnded, CallStarted, Event, Listener, Piece
from byleave_broker.api.config import Endpoint
from byleave_broker.api.errors import UsageError, first_of
from byleave_broker.api.startup import __version__
from byleave_broker.api.workspace import state_folder
from byleave_console.terminal.text import warn

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session

_MOST_BYTES = 4 << 20


def debug_file() -> Path:
    return state_folder() / "debug.log"


def _facts(event: Event) -> dict[str, Any]:
    if isinstance(event, CallStarted):
        return {"tool": event.tool, "arguments": list(event.args)}
    if isinstance(event, CallEnded):
        result = event.result
        facts = {"call": result.id, "tool": result.tool, "status": result.status, "exit": result.exit_code}
        return facts | {"output": len(result.output), "rules": [each.rule for each in result.denials]}
    return {name: value for name, value in msgspec.to_builtins(event).items() if name != "type"}


@contextmanager
def debug_log(session: "Session", endpoint: Endpoint, listener: Listener) -> Iterator[Listener]:
    """A listener that logs each event, and passes it on."""
    try:
        debug_file().touch(0o600)
        handler = logging.handlers.RotatingFileHandler(debug_file(), "a", _MOST_BYTES, 1, "utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the debug log: {error}") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(message)s"))

    def log(kind: str, facts: dict[str, Any]) -> None:
        line = f"{kind} {json.dumps(session.secrets.redact_all(facts))}"
        handler.handle(logging.makeLogRecord({"msg": line}))

    def listen(event: Event) -> None:
        if not isinstance(event, Piece):
            log(type(event).__name__, _facts(event))
        listener(event)

    warn(f"The debug log is {debug_file()}")
    with closing(handler):
        where = {"provider": endpoint.provider, "host": endpoint.host, "model": endpoint.model}
        log("Start", {"version": __version__, "session": session.id, **where})
        try:
            yield listen
        except Exception as error:
            log("Crash", {"traceback": traceback.format_exception(first_of(error))})
            raise
