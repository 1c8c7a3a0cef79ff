"""Parts of a conversation that a model has refused. Sent again, they would fail every later request.

Signed reasoning is bound to all that came before it, which differs after a resume on another day or with
other notes. And many models take no images.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from byleave.conversation import Assistant, Image, Message, Text, Thinking, ToolResult, User
from byleave_agent.providers.errors import ModelError

_NO_IMAGE = "[An image is left out here, because you cannot take it.]"
_KINDS = (
    (Thinking, re.compile(r"thinking\W+block|redacted_thinking|thought.?signature|reasoning", re.I)),
    (Image, re.compile(r"\bimage|multi-?modal", re.I)),
)


def _parts(messages: Sequence[Message]) -> Iterator[Thinking | Image]:
    for message in messages:
        for block in message.blocks:
            if isinstance(block, ToolResult):
                yield from block.images
            elif isinstance(block, Thinking | Image):
                yield block


class Refused:
    def __init__(self) -> None:
        self._parts: set[Thinking | Image] = set()

    def learn(self, error: ModelError, sent: Sequence[Message]) -> str:
        """What is left out from now on, if `error` blames something in `sent`."""
        for kind, blame in _KINDS:
            if blame.search(error.complaint) and (parts := {p for p in _parts(sent) if isinstance(p, kind)}):
                self._parts |= parts
                return "the images" if kind is Image else "its earlier reasoning"
        return ""

    def strip(self, messages: Sequence[Message]) -> Sequence[Message]:
        return [self._strip(message) for message in messages] if self._parts else messages

    def _strip(self, message: Message) -> Message:
        if isinstance(message, Assistant):
            return Assistant(tuple(block for block in message.blocks if block not in self._parts))
        return User(tuple(map(self._without_images, message.blocks)))

    def _without_images(self, block: Text | Image | ToolResult) -> Text | Image | ToolResult:
        if isinstance(block, ToolResult) and not self._parts.isdisjoint(block.images):
            return dataclasses.replace(block, text=f"{block.text}\n{_NO_IMAGE}", images=())
        return Text(_NO_IMAGE) if block in self._parts else block
