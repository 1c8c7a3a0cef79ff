"""The agent's process, seen from the broker. Nothing that it sends is trusted.

Each message is validated whole and must be one that its phase allows. Any fault kills the process.
"""

import functools
import subprocess
from enum import Enum, auto
from typing import Annotated, NoReturn, cast

import pydantic
import trio

from byleave._channel import Channel
from byleave.conversation import (
    Ask,
    Done,
    Failure,
    Hello,
    Models,
    Parsed,
    Read,
    Retry,
    Run,
    Send,
    Shape,
    SkillList,
    Unconfined,
    dump,
)
from byleave.framing import PeerViolation, decode
from byleave_broker.base import launch
from byleave_broker.base.errors import ByleaveError, SandboxUnavailable

PATIENCE_SECS = 30
"""The agent waits on nothing but us, so one that is silent for this long is stuck."""

FromAgent = (
    Hello | Unconfined | Ask | Send | Read | Parsed | Retry | Failure | Models | SkillList | Run | Done
)


class Phase(Enum):
    STARTING = auto()
    ASKING = auto()
    SENDING = auto()
    READING = auto()
    PARSING = auto()
    """The response is over, and the agent says what it held."""
    LISTING = auto()
    ANSWERED = auto()
    """The model has made no call. The agent may send it back to work."""
    CALLING = auto()
    """The model's last reply has calls."""
    ENDING = auto()


MAY_SEND: dict[Phase, tuple[type, ...]] = {
    Phase.STARTING: (Hello, Unconfined),
    Phase.ASKING: (Ask,),
    Phase.SENDING: (Send,),
    Phase.READING: (Read,),
    Phase.PARSING: (Parsed, Retry, Failure),
    Phase.LISTING: (Models, Failure, SkillList),
    Phase.CALLING: (Run,),
    Phase.ENDING: (Done,),
    Phase.ANSWERED: (Ask, Done),
}


class AgentFailed(ByleaveError):
    """The agent crashed or broke the protocol. The conversation is kept, and another agent can take it up."""


@functools.cache
def _validator() -> pydantic.TypeAdapter[FromAgent]:
    return pydantic.TypeAdapter(Annotated[FromAgent, pydantic.Field(discriminator="type")])


def parse(payload: bytes, phase: Phase) -> FromAgent:
    try:
        message = _validator().validate_python(decode(payload))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))[:100]
        raise PeerViolation(f"malformed message ({where}: {fault['type']})") from None
    if not isinstance(message, MAY_SEND[phase]):
        raise PeerViolation(f"`{message.type}` is not accepted while {phase.name.lower()}")
    return message


class AgentProcess:
    """Sending and receiving cannot be cancelled, so that no message is ever left half sent."""

    def __init__(self, child: launch.Child) -> None:
        self._process: subprocess.Popen[bytes] = child.process
        self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(child.socket))
        self._channel = Channel(self._stream)
        self.pid = child.process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def confirm_lockdown(self) -> None:
        if isinstance(message := await self.receive(Phase.STARTING), Unconfined):
            self.kill()
            raise SandboxUnavailable(f"The agent cannot be locked down here: {message.reason[:300]}")

    async def send(self, message: Shape) -> None:
        try:
            with trio.fail_after(PATIENCE_SECS, shield=True):
                await self._channel.send(dump(message))
        except ValueError as error:
            self.fail(f"cannot be told all this: {error}")
        except (trio.BrokenResourceError, trio.TooSlowError):
            self.fail("stopped listening")

    async def receive(self, phase: Phase) -> FromAgent:
        try:
            with trio.fail_after(PATIENCE_SECS, shield=True):
                payload = await self._channel.receive_frame()
            if payload is None:
                self.fail("crashed")
            return parse(payload, phase)
        except PeerViolation as error:
            self.fail(f"broke the protocol: {error}")
        except trio.BrokenResourceError:
            self.fail("crashed")
        except trio.TooSlowError:
            self.fail(f"said nothing for {PATIENCE_SECS} s")

    async def receive_send(self) -> Send:
        return cast(Send, await self.receive(Phase.SENDING))

    async def exchange(self, message: Shape, phase: Phase) -> FromAgent:
        await self.send(message)
        return await self.receive(phase)

    def fail(self, what: str) -> NoReturn:
        self.kill()
        raise AgentFailed(f"The agent {what}. It was ended, and the conversation is kept.") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()  # It has no children and does no I/O, so it dies at once.
        self._stream.socket.close()
