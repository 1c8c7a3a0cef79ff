"""The broker's copy of a conversation. It only ever holds complete exchanges, and no known secret."""

from collections.abc import Callable, Sequence

from byleave.conversation import Edit, Message, ToolResult, User, calls_of
from byleave.framing import PeerViolation
from byleave_broker.agent_host.model_calls import redacted
from byleave_broker.agent_host.store import Saved, Store, new_id
from byleave_broker.agent_host.todo import Todo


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
        self.todo = Todo.from_json(self.saved.todo)

    def apply(self, edit: Edit) -> None:
        check_complete(edit.add)
        if not edit.add:
            return
        added = redacted(edit.add, self._redact)
        if self._store:
            start = self.saved.length if edit.restart else self.saved.start
            self.saved = self._store.append(self.saved, added, start, self._redact(self.todo.to_json()))
        self.messages = [*(() if edit.restart else self.messages), *added]
