"""The agent's process, seen from the broker. Nothing that it sends is trusted.

Each message must be one that is due, and is validated whole. Any fault kills the process.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import msgspec
import trio

from byleave._agent_protocol import Hello, Send, Shape
from byleave._channel import Channel, DescriptorStream
from byleave.framing import PeerViolation
from byleave_broker.base import launch
from byleave_broker.base.errors import ByleaveError, SandboxUnavailable

PATIENCE_SECS = 30
"""The agent waits on nothing but us, so one that is silent for this long is stuck."""
T = TypeVar("T", bound=Shape)


class AgentFailed(ByleaveError):
    """The agent crashed or broke the protocol. The conversation is kept, and another agent can take it up."""


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """A message as JSON, without secrets in what people, models and tools wrote. Images are left whole."""
    if isinstance(value, dict):
        return {key: item if key in ("type", "base64") else masked(item, mask) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


class AgentProcess:
    """Sending and receiving cannot be cancelled, so that no message is ever left half sent."""

    def __init__(self, child: launch.Child, mask: Callable[[str], str] = str) -> None:
        self.child, self._mask = child, mask
        self._socket = trio.socket.from_stdlib_socket(child.socket)  # Closing this wakes whoever waits.
        self._channel = Channel(DescriptorStream(child.socket, max_descriptors=0))

    @property
    def alive(self) -> bool:
        return self.child.process.poll() is None

    async def confirm_lockdown(self) -> None:
        if (failure := (await self.receive("starting", Hello)).failure) is not None:
            self.kill()
            raise SandboxUnavailable(f"The agent cannot be locked down here: {failure[:300]}")

    async def send(self, kind: str, /, **fields: object) -> None:
        """One of the messages of `byleave_agent/told.py`."""
        try:
            with trio.fail_after(PATIENCE_SECS, shield=True):
                await self._channel.send({"type": kind, **msgspec.to_builtins(fields)})
        except ValueError as error:
            self.fail(f"cannot be told all this: {error}")
        except (OSError, trio.TooSlowError):
            self.fail("stopped listening")

    async def receive(self, phase: str, *due: type[T]) -> T:
        """The next message, masked. The relay masks a `Send` itself, since it knows where its images are."""
        try:
            with trio.fail_after(PATIENCE_SECS, shield=True):
                message = await self._channel.receive()
            if message is None:
                self.fail("crashed")
            for kind in due:
                if message.get("type") == kind.__struct_config__.tag:
                    return msgspec.convert(message if kind is Send else masked(message, self._mask), kind)
            raise PeerViolation(f"`{str(message.get('type'))[:64]}` is not accepted while {phase}")
        except PeerViolation as error:
            self.fail(f"broke the protocol: {error}")
        except ValueError as error:
            self.fail(f"broke the protocol: malformed message ({str(error)[:200]})")
        except OSError:
            self.fail("crashed")
        except trio.TooSlowError:
            self.fail(f"said nothing for {PATIENCE_SECS} s")

    def fail(self, what: str) -> NoReturn:
        self.kill()
        raise AgentFailed(f"The agent {what}. It was ended, and the conversation is kept.") from None

    def kill(self) -> None:
        self.child.process.kill()
        self.child.process.wait()  # It has no children and does no I/O, so it dies at once.
        self._socket.close()
