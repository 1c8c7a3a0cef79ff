"""The broker's end of a socket to the executor or a cell. What comes back is bounded and checked."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import trio

from byleave._channel import Channel, DescriptorStream
from byleave.framing import PeerViolation, decode
from byleave_broker.base.errors import ByleaveError
from byleave_broker.sandbox.api import Io
from byleave_executor.protocol import MESSAGE, NEWS, OUTPUT, QUESTION


class Broken(Exception):
    """The other end has gone, or has sent what it must not."""


class Refused(Exception):
    """The other end could not do what was asked, and says why."""


class Link:
    def __init__(self, sock: socket.socket) -> None:
        self._stream = DescriptorStream(sock, max_descriptors=2)
        self._channel = Channel(self._stream)

    async def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        """If the other end has gone, `receive` tells of that, after whatever it said last."""
        self._stream.attach(descriptors)
        try:
            await self._channel.send(message)
        except ValueError as error:
            raise ByleaveError(f"The job is too large: {error}.") from None
        except ConnectionError:
            return
        except OSError as error:
            raise Broken(error.strerror) from None
        except trio.ClosedResourceError:
            raise Broken("it was closed") from None

    async def receive(self, hear: Io | None = None) -> dict[str, Any]:
        """The next message. What a command does until then goes to `hear`."""
        try:
            while True:
                if (payload := await self._channel.receive_frame()) is None:
                    raise Broken("it ended")
                if payload[:1] == OUTPUT and hear:
                    hear.on_output(payload[1:])
                elif payload[:1] in (QUESTION, NEWS) and hear:
                    answer, descriptors = await hear.oversight.answer(**decode(payload[1:]))
                    if payload[:1] == QUESTION:
                        await self.send({"answer": answer}, descriptors)
                elif payload[:1] != MESSAGE:
                    raise PeerViolation("a frame of an unknown kind")
                elif "error" in (message := decode(payload[1:])):
                    raise Refused(str(message["error"])[:1000])
                else:
                    return message
        except (PeerViolation, ConnectionError, trio.ClosedResourceError) as error:
            raise Broken(str(error)) from None

    def take_descriptors(self) -> list[int]:
        """Those that came with the last message. The caller must close them."""
        return self._stream.take_descriptors()

    def hang_up(self) -> None:
        with suppress(OSError):
            self._stream.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """A task that waits for the other end finds the link broken."""
        if self._stream.socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._stream.socket)
        self._stream.close()
