"""The broker's copy of a conversation. It only ever holds complete exchanges, and no known secret."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from byleave.conversation import Duties, Edit, Image, Message, Shape, ToolResult, User, calls_of, dump, load
from byleave.framing import PeerViolation
from byleave_broker.agent_host.store import Saved, Store, new_id
from byleave_broker.base.errors import UsageError

T = TypeVar("T")


def redacted(value: T, redact: Callable[[str], str]) -> T:
    """A shape, or a tuple of them, without secrets in what people, models and tools wrote."""
    if isinstance(value, tuple):
        items = tuple(redacted(item, redact) for item in value)
        return value if items == value else items  # type: ignore[return-value]
    if not isinstance(value, Shape) or isinstance(value, Image):
        return value
    fields = vars(value)
    clean: dict[str, Any] = {
        name: redact(item) if isinstance(item, str) and name != "type" else redacted(item, redact)
        for name, item in fields.items()
    }
    return value if clean == fields else type(value)(**clean)


def check_complete(messages: Sequence[Message]) -> None:
    """Each call must be answered in the very next message, and nothing else may be."""
    waiting: list[str] = []
    for message in (*messages, User(())):
        if [block.call_id for block in message.blocks if isinstance(block, ToolResult)] != waiting:
            raise PeerViolation("its calls and results do not pair up")
        waiting = [call.id for call in calls_of(message)]


class Transcript:
    """With no store, as for a worker, it lives only in memory."""

    def __init__(
        self, redact: Callable[[str], str], store: Store | None = None, saved: Saved | None = None
    ) -> None:
        self._redact, self._store = redact, store
        self.saved = saved or Saved(new_id())
        self.messages = store.messages(saved, saved.start) if store and saved else []
        if isinstance(kept := json.loads(self.saved.todo), dict) and kept["version"] > Duties.version:
            raise UsageError(f"Session {self.saved.id} needs a newer Byleave.")
        self.duties: Duties = load(kept) if isinstance(kept, dict) else Duties(state=self.saved.todo)

    def apply(self, edit: Edit) -> None:
        check_complete(edit.add)
        self.duties = redacted(edit.duties, self._redact)
        if not edit.add:
            return
        added = redacted(edit.add, self._redact)
        if self._store:
            start = self.saved.length if edit.restart else self.saved.start
            self.saved = self._store.append(self.saved, added, start, json.dumps(dump(self.duties)))
        self.messages = [*(() if edit.restart else self.messages), *added]
