"""The messages between the broker and one MCP client's process. The broker imports only this module.

A message is two frames: its fields as JSON, and a body of plain bytes. None of them names a server:
the broker knows which one is meant by the socket that the message came on.
"""

import math
from typing import Annotated, Generic, Literal, TypeVar

import pydantic
import trio

from byleave._channel import Channel
from byleave.conversation import MediaType
from byleave.framing import MAX_FRAME, PeerViolation, decode, encode

MAX_TOOLS = 1000
MAX_IMAGE = 5 << 20
MAX_WORDS = 2500

Headers = Annotated[list[tuple[str, str]], pydantic.Field(max_length=1000)]
"""Each byte is one Latin-1 character."""


class Message(pydantic.BaseModel, frozen=True, extra="forbid"):
    pass


# From the broker.


class Connect(Message, frozen=True):
    """Without a URL, the server is at the other end of the two pipes that the process was given."""

    type: Literal["connect"] = "connect"
    version: str
    url: str = ""
    sse: bool = False


class ListTools(Message, frozen=True):
    type: Literal["list"] = "list"
    id: int


class CallTool(Message, frozen=True):
    """The body is the arguments, as JSON."""

    type: Literal["call"] = "call"
    id: int
    name: str


class Cancel(Message, frozen=True):
    type: Literal["cancel"] = "cancel"
    id: int


class Stop(Message, frozen=True):
    type: Literal["stop"] = "stop"


class HttpHead(Message, frozen=True):
    type: Literal["http_head"] = "http_head"
    id: int
    status: int
    headers: list[tuple[str, str]]


class HttpData(Message, frozen=True):
    """The body is the next part of the response, and is empty at its end."""

    type: Literal["http_data"] = "http_data"
    id: int


class HttpFailed(Message, frozen=True):
    """The body says why."""

    type: Literal["http_failed"] = "http_failed"
    id: int
    network: bool
    """The connection was refused or broke. Otherwise the broker rejected the request or its response."""


# From the client.


class Confined(Message, frozen=True):
    type: Literal["confined"] = "confined"


class Connected(Message, frozen=True):
    type: Literal["connected"] = "connected"


class Definition(Message, frozen=True):
    """One tool of a listing. The body is its definition, as JSON."""

    type: Literal["definition"] = "definition"
    id: int
    name: str


class Image(Message, frozen=True):
    media_type: MediaType
    base64: Annotated[str, pydantic.Field(max_length=MAX_IMAGE)]


class Done(Message, frozen=True):
    """Ends a listing or a call. The body is the text of a call's reply."""

    type: Literal["done"] = "done"
    id: int
    is_error: bool = False
    image: Image | None = None


class Failed(Message, frozen=True):
    """Ends a listing or a call that got no reply. The body says why."""

    type: Literal["failed"] = "failed"
    id: int
    disconnected: bool


class ListChanged(Message, frozen=True):
    type: Literal["list_changed"] = "list_changed"


class Listening(Message, frozen=True):
    """Whether a change of the server's tools would be heard. Until this is sent, it would."""

    type: Literal["listening"] = "listening"
    hears: bool


class Closed(Message, frozen=True):
    """The last message. The body says why."""

    type: Literal["closed"] = "closed"


class HttpRequest(Message, frozen=True):
    type: Literal["http_request"] = "http_request"
    id: int
    method: Literal["GET", "POST", "DELETE"]
    url: Annotated[str, pydantic.Field(max_length=1 << 16)]
    headers: Headers


class HttpRead(Message, frozen=True):
    """Asks for one `HttpData`, so that a response is read no faster than it is used."""

    type: Literal["http_read"] = "http_read"
    id: int


class HttpClose(Message, frozen=True):
    type: Literal["http_close"] = "http_close"
    id: int


HttpAnswer = HttpHead | HttpData | HttpFailed
HttpAsk = HttpRequest | HttpRead | HttpClose
FromBroker = Connect | ListTools | CallTool | Cancel | Stop | HttpAnswer
FromClient = Confined | Connected | Definition | Done | Failed | ListChanged | Listening | Closed | HttpAsk

Received = TypeVar("Received")


class Link(Generic[Received]):
    """Sending only queues, so that no cancelled task leaves half a message, and no timer is held up."""

    def __init__(self, channel: Channel, accepted: pydantic.TypeAdapter[Received]) -> None:
        self._channel = channel
        self._accepted = accepted
        self._queue, self._unsent = trio.open_memory_channel[tuple[bytes, bytes]](math.inf)

    @property
    def backlog(self) -> int:
        return self._queue.statistics().current_buffer_used

    def send(self, message: Message, body: bytes = b"") -> None:
        """Raises ValueError, and sends nothing, if the message is too large."""
        fields = encode(message.model_dump())
        if (size := max(len(fields), len(body))) > MAX_FRAME:
            raise ValueError(f"a message of {size} bytes exceeds the limit of 32 MiB")
        self._queue.send_nowait((fields, body))

    async def keep_sending(self) -> None:
        """Returns once `finish` has been called, and all is sent."""
        async for fields, body in self._unsent:
            await self._channel.send_frame(fields)
            await self._channel.send_frame(body)

    def finish(self) -> None:
        self._queue.close()

    async def receive(self) -> tuple[Received, bytes]:
        """Raises one of the channel's BROKEN errors if the peer has gone, or sent anything else."""
        fields, body = await self._channel.receive_frame(), await self._channel.receive_frame()
        if fields is None or body is None:
            raise trio.BrokenResourceError
        try:
            return self._accepted.validate_python(decode(fields)), body
        except pydantic.ValidationError as error:
            raise PeerViolation(f"malformed message ({error.errors()[0]['type']})") from None


def words(error: BaseException) -> str:
    """What to tell a person about `error`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error)[:MAX_WORDS] or type(error).__name__
