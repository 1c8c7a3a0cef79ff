"""What the two protocols have in common: the request, the reply as it is put together, and its progress."""

import operator
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from byleave.conversation import Assistant, Message, Stop, Text, Thinking, ToolCall
from byleave.framing import PeerViolation, decode
from byleave_broker.agent_host.providers.errors import StreamCut, StreamGarbled
from byleave_broker.settings.model_endpoint import Endpoint

Json = dict[str, Any]
MOST_BLOCKS = 256
CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All of the request, the cached parts included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Delta:
    """More of the reply's text, or of its reasoning."""

    text: str
    thinking: bool = False


@dataclass
class PartialBlock:
    """A block of the reply that is still arriving."""

    kind: str
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)
    signature: list[str] = field(default_factory=list)


def string(value: object) -> str:
    """A field that should hold text. Servers write null, or leave it out, for none."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError("expected a string")


def count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 1 << 40 else 0


def parse_arguments(call: ToolCall) -> Json:
    """Raises PeerViolation unless the model wrote a JSON object."""
    return decode(call.arguments.encode("utf-8", "replace"))


def sound_arguments(call: ToolCall) -> Json:
    """For the history, which a provider refuses whole if one old call is malformed."""
    try:
        return parse_arguments(call)
    except PeerViolation:
        return {}


class Adapter(ABC):
    """One request in one protocol. It does no I/O, and trusts nothing that it is fed."""

    chat_path: str
    models_path: str
    stops: Mapping[str, Stop]
    """The provider's reasons for a reply that is not whole."""

    def __init__(self, endpoint: Endpoint, on_delta: Callable[[Delta], None]) -> None:
        self.endpoint = endpoint
        self.usage = Usage()
        self.ended = False
        self._on_delta = on_delta
        self._drafts: dict[object, PartialBlock] = {}
        self._reason = ""

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def _take(self, data: str) -> None: ...

    def feed(self, data: str) -> None:
        """Take the data of one server-sent event. Raises only ModelError."""
        try:
            self._take(data)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise StreamGarbled(self.endpoint, f"it sent {data[:120]!r}") from None

    def _open(self, key: object, draft: PartialBlock) -> PartialBlock:
        if len(self._drafts) >= MOST_BLOCKS:
            raise StreamGarbled(self.endpoint, f"a reply has more than the limit of {MOST_BLOCKS} parts")
        self._drafts[key] = draft
        return draft

    def _extend(self, draft: PartialBlock, value: object) -> None:
        if text := string(value):
            draft.parts.append(text)
            if draft.kind in ("text", "thinking"):
                self._on_delta(Delta(text, draft.kind == "thinking"))

    def usage_or_estimate(self, request: Request) -> Usage:
        """Some servers report no usage, and a cut stream loses it. A budget must run out all the same."""
        if self.usage.input_tokens or not self._drafts:
            return self.usage
        blocks = (block for message in request.messages for block in message.blocks)
        sent = len(request.system) + len(str(request.tools))
        sent += sum(len(getattr(block, "text", "") or getattr(block, "arguments", "")) for block in blocks)
        received = sum(len(part) for draft in self._drafts.values() for part in draft.parts)
        return Usage(sent // CHARACTERS_PER_TOKEN, received // CHARACTERS_PER_TOKEN)

    def finish(self) -> tuple[Assistant, Stop]:
        """The reply. Unless it is whole it has no calls, for even one that parses may lack its end."""
        if not self._reason:
            raise StreamCut(self.endpoint)
        cut_short = self.stops.get(self._reason)
        blocks: list[Text | Thinking | ToolCall] = []
        ids: set[str] = set()
        for draft in self._drafts.values():
            text = "".join(draft.parts)
            if draft.kind == "text" and text.strip():
                blocks.append(Text(text))
            elif draft.kind in ("thinking", "redacted_thinking"):
                signature = "".join(draft.signature)
                blocks.append(Thinking(text, self.endpoint.model, signature, draft.kind != "thinking"))
            elif draft.kind == "tool_use" and not cut_short:
                blocks.append(ToolCall(_fresh(draft.id, ids), _plain(draft.name), text.strip() or "{}"))
        return Assistant(tuple(blocks)), cut_short or ("calls" if ids else "end")


def _plain(name: str) -> str:
    """Providers refuse a history with any other character in a call's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def _fresh(id: str, taken: set[str]) -> str:
    """Some servers give no id, or the same one to each call."""
    if not id or id in taken:
        id = f"call_{secrets.token_hex(8)}"
    taken.add(id)
    return id
