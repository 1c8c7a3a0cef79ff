"""The agent's one socket, as messages. The agent trusts the broker."""

from typing import Any, get_args

import msgspec

from byleave._agent_protocol import Shape
from byleave.framing import Channel
from byleave_agent.told import Halt, Told

_KINDS = {kind.__struct_config__.tag: kind for kind in get_args(Told)}
"""Given the union itself, msgspec would analyse it anew for each message."""


class Halted(Exception):
    """The broker has ended the turn."""

    def __init__(self, halt: Halt) -> None:
        self.results = halt.results


class Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def send(self, message: Shape) -> None:
        self._channel.send(msgspec.to_builtins(message))

    def receive(self) -> Any:
        if (message := self._channel.receive()) is None:
            raise SystemExit
        return msgspec.convert(message, _KINDS[message["type"]])

    def exchange(self, message: Shape) -> Any:
        """The broker's answer to `message`."""
        self.send(message)
        return self.answer()

    def answer(self) -> Any:
        """The next message of a turn."""
        if isinstance(answer := self.receive(), Halt):
            raise Halted(answer)
        return answer
