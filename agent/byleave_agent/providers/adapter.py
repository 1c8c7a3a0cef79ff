"""What the protocols have in common: the request, the reply as it is put together, and its progress."""

import json
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from byleave._agent_protocol import MOST_BLOCKS, Piece, Stop
from byleave.conversation import Assistant, Message, Text, Thinking, ToolCall
from byleave.framing import PeerViolation, decode, encode
from byleave_agent.providers.errors import StreamCut, StreamGarbled
from byleave_agent.told import ModelSetup

Json = dict[str, Any]
_DEPTH_IN_REQUEST = 8


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json
    built_in: bool = True


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()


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


def sound_arguments(call: ToolCall) -> Json:
    """For the history, which is refused whole if one old call is malformed or nests too deep for it."""
    arguments: Json = json.loads(_sound(call.arguments))
    return arguments


@lru_cache(maxsize=1024)
def _sound(arguments: str) -> str:
    """Remembered, since each request holds all the earlier calls."""
    text = arguments.encode("utf-8", "replace")
    try:
        encode(decode(b'{"":' * _DEPTH_IN_REQUEST + text + b"}" * _DEPTH_IN_REQUEST))
        return encode(decode(text)).decode()
    except (PeerViolation, ValueError):
        return "{}"


class Adapter(ABC):
    """One request in one protocol. It does no I/O, and trusts nothing that it is fed."""

    stops: Mapping[str, Stop]
    """The provider's reasons for a reply that is not whole."""

    def __init__(self, endpoint: ModelSetup) -> None:
        self.endpoint = endpoint
        self.ended = False
        self.characters = 0
        """How much the model has written, in text, reasoning and arguments."""
        self._pieces: list[Piece] = []
        self._drafts: dict[object, PartialBlock] = {}
        self._reason = ""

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
            self.characters += len(text)
            if draft.kind in ("text", "thinking"):
                self._pieces.append(Piece(text, draft.kind == "thinking"))

    def take_pieces(self) -> tuple[Piece, ...]:
        """The text and reasoning that have come since the last time this was called."""
        pieces, self._pieces = tuple(self._pieces), []
        return pieces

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
        id = f"call_{random.getrandbits(64):016x}"
    taken.add(id)
    return id
