"""The agent's one socket, as messages. The agent trusts the broker."""

from typing import Any

from byleave.conversation import Halt, Overflow, Shape, dump, load
from byleave.framing import Channel


class Halted(Exception):
    """The broker has ended the turn."""


class Overflowed(Exception):
    """The request was too long, and the step is over."""


class Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def send(self, message: Shape) -> None:
        self._channel.send(dump(message))

    def receive(self) -> Any:
        if (message := self._channel.receive()) is None:
            raise SystemExit
        return load(message)

    def exchange(self, message: Shape) -> Any:
        """The broker's answer to `message`."""
        self.send(message)
        if isinstance(answer := self.receive(), Halt):
            raise Halted
        if isinstance(answer, Overflow):
            raise Overflowed
        return answer
