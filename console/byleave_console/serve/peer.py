"""One peer and its session. Whatever goes wrong here, or waits here, touches no other peer."""

import signal
import traceback
from contextlib import suppress
from typing import Any

import click
import trio
from msgspec import to_builtins

from byleave._channel import Channel
from byleave.framing import PeerViolation, decode, encode, frame
from byleave_broker.api import errors
from byleave_broker.api.control import Answer, Question
from byleave_broker.api.policy import report
from byleave_broker.api.sessions import Broker, Session, attached, model_name, nobody
from byleave_broker.api.workspace import shown
from byleave_console.flow import MAX_IN_FLIGHT, OWN_BYTES, Flow, Shared, size_of
from byleave_console.serve import messages
from byleave_console.serve.stream import PeerStream
from byleave_console.terminal.question import draw, wider_answers
from byleave_console.terminal.text import warn

GONE = (trio.BrokenResourceError, trio.ClosedResourceError)
HELLO_SECS = 10
LARGE_MESSAGE_SECS = 30
FAREWELL_SECS = 1

_CODES = {
    errors.USAGE: "usage",
    errors.UNAVAILABLE: "unavailable",
    errors.BUDGET: "budget",
    128 + signal.SIGTERM: "closed",
}


def error_message(id: int | None, code: str, message: str) -> dict[str, Any]:
    return {"type": "error", "id": id, "code": code, "message": message}


def failure_message(id: int | None, error: errors.ByleaveError) -> dict[str, Any]:
    return error_message(id, _CODES.get(error.status, "failed"), str(error))


class Peer:
    def __init__(self, broker: Broker, stream: PeerStream, shared: Shared) -> None:
        self._broker, self._stream, self._shared = broker, stream, shared
        self._flow = Flow(shared)
        self._channel = Channel(stream)
        self._sending = trio.StrictFIFOLock()
        self._inside_frame = False
        self._in_flight: dict[int, trio.CancelScope] = {}
        self._spare = trio.lowlevel.ParkingLot()
        """A task that has replied, and will read next."""
        self._asked = 0
        self._questions: dict[int, trio.MemorySendChannel[Answer]] = {}

    async def serve(self) -> int:
        """Serve until the peer goes. Gives the exit status of a server that has only this peer."""
        try:
            await self._converse()
        except Exception as group:
            match error := errors.first_of(group):
                case PeerViolation():
                    status, last = errors.USAGE, error_message(None, "protocol", f"Bad message: {error}.")
                case errors.ByleaveError():
                    status, last = error.status, failure_message(None, error)
                case _ if isinstance(error, GONE):
                    return 0
                case OSError():
                    status, last = 1, error_message(None, "failed", f"{error}.")
                case _:
                    warn("".join(traceback.format_exception(group)))
                    status, last = 1, error_message(None, "failed", f"The broker failed: {error!r}.")
            with trio.move_on_after(0 if self._inside_frame else FAREWELL_SECS), suppress(*GONE):
                await self._send(last)
            return status
        return 0

    async def _converse(self) -> None:
        with trio.move_on_after(HELLO_SECS) as patience:
            if (first := await self._receive()) is None:
                return
            hello, _ = first
        if patience.cancelled_caught or not isinstance(hello, messages.Hello):
            raise PeerViolation(f"the first message must be a hello, within {HELLO_SECS} s")
        broker = self._broker
        approver = nobody if broker.options.headless else self._ask if hello.approver else attached
        async with broker.session(approver) as session, trio.open_nursery() as self._nursery:
            facts: dict[str, object] = {
                "session": session.id,
                "workspace": session.workspace,
                "warnings": broker.rules.warnings,
            }
            facts |= {"preset": session.policy.preset, "tier": session.tier, "task": broker.options.task}
            await self._send({"type": "welcome", "version": messages.VERSION, **facts})
            await self._work(session)

    async def _work(self, session: Session) -> None:
        while await self._serve_next(session) and not self._spare:
            await self._spare.park()

    async def _serve_next(self, session: Session) -> bool:
        """Read up to a request. This task carries it out, while another reads on. False at the end."""
        with suppress(*GONE):
            while received := await self._receive():
                message, size = received
                if refusal := self._accept(message, size):
                    del received, message  # It may be large, and what follows can wait for ever.
                    await self._send(refusal)
                elif isinstance(message, messages.Request):
                    if not self._spare.unpark():
                        self._nursery.start_soon(self._work, session)
                    await self._reply(session, message, size)
                    return True
                else:
                    del received, message
        self._nursery.cancel_scope.cancel()
        return False

    def _accept(self, message: messages.Message, size: int) -> dict[str, Any] | None:
        """Gives the refusal, if the message is past a limit."""
        match message:
            case messages.Hello():
                raise PeerViolation("a second hello")
            case messages.Cancel():
                if scope := self._in_flight.get(message.id):  # Else its reply is on the way.
                    scope.cancel()
            case messages.Answer():
                if not 0 < message.question <= self._asked:
                    raise PeerViolation(f"question {message.question} was never asked")
                if waiting := self._questions.pop(message.question, None):  # Else it has expired.
                    waiting.send_nowait(
                        Answer(
                            message.choice, message.message[:4096], tuple(message.wider), tuple(message.only)
                        )
                    )
            case _ if message.id in self._in_flight:
                raise PeerViolation(f"request {message.id} is already in flight")
            case _ if len(self._in_flight) >= MAX_IN_FLIGHT:
                why = f"There are already {MAX_IN_FLIGHT} requests in flight, which is the limit."
                return error_message(message.id, "limit", why)
            case _ if why := self._flow.refusal(size):
                return error_message(message.id, "limit", why)
            case _:
                self._flow.hold(size)
                self._in_flight[message.id] = trio.CancelScope()
        return None

    async def _reply(self, session: Session, request: messages.Request, size: int) -> None:
        try:
            data = self._framed(request.id, await self._outcome(session, request))
            # A request counts until its reply leaves, so a peer that does not read cannot pile them up.
            await self._write(data, ends=request.id)
        finally:
            self._flow.release(size)

    async def _outcome(self, session: Session, request: messages.Request) -> dict[str, Any]:
        reply = error_message(request.id, "cancelled", "The request was cancelled.")
        try:
            with self._in_flight[request.id]:
                await self._flow.until_next(session.turns, session.queue)
                await trio.lowlevel.checkpoint_if_cancelled()
                reply = {"type": "reply", "id": request.id, "value": await _carry_out(session, request)}
        except* errors.ByleaveError as group:
            if isinstance(error := errors.first_of(group), errors.ByleaveError):
                reply = failure_message(request.id, error)
            if isinstance(error, errors.BudgetSpent) and session.status != errors.BUDGET:
                session.status = errors.BUDGET
                session.record("budget", {"name": error.name, "message": str(error)})
        return reply

    def _framed(self, id: int, reply: dict[str, Any]) -> bytes:
        try:
            data = frame(encode(reply))
        except ValueError as error:
            return frame(encode(error_message(id, "limit", f"The reply cannot be sent: {error}.")))
        if why := self._flow.refusal_of_reply(len(data)):
            why = f"The request was carried out, but its reply is dropped. {why}"
            return frame(encode(error_message(id, "limit", why)))
        return data

    async def _ask(self, question: Question) -> Answer:
        self._asked += 1
        number = self._asked
        try:
            data = frame(encode({"type": "question", "question": number, **_describe(question)}))
        except ValueError as error:
            return Answer("nobody", f"The question cannot be asked: {error}.")
        self._questions[number], answers = trio.open_memory_channel[Answer](1)
        # In tasks of their own, since cancelling the call must not cut a frame in two.
        settled = trio.Event()
        self._nursery.start_soon(self._put, number, data, settled)
        try:
            return await answers.receive()
        finally:
            self._questions.pop(number, None)
            settled.set()

    async def _put(self, number: int, question: bytes, settled: trio.Event) -> None:
        await self._write(question)
        await settled.wait()
        await self._send({"type": "settled", "question": number})

    async def _send(self, message: dict[str, Any]) -> None:
        await self._write(frame(encode(message)))

    async def _write(self, data: bytes, ends: int | None = None) -> None:
        """`ends` is the request that this replies to. Its id is free again from the first byte on."""
        with self._flow.sending(len(data)):
            try:
                self._sending.acquire_nowait()  # This spares the usual reply a turn of the scheduler.
            except trio.WouldBlock:
                await self._sending.acquire()
            try:
                if ends is not None:
                    del self._in_flight[ends]
                await trio.lowlevel.checkpoint_if_cancelled()
                self._inside_frame = True
                await self._stream.send_all(data)
                self._inside_frame = False
            finally:
                self._sending.release()

    async def _receive(self) -> tuple[messages.Message, int] | None:
        """The next message and its size, or None once the peer has closed."""
        if (payload := await receive_frame(self._channel, self._shared)) is None:
            return None
        return messages.parse(value := decode(payload)), size_of(value)


async def receive_frame(channel: Channel, shared: Shared) -> bytes | None:
    """None once the peer has closed. Only a few peers at a time may be part way through a large frame."""
    if channel.ready:
        await trio.lowlevel.checkpoint()  # A peer that sends in bulk takes turns with the others.
    await channel.read_ahead(OWN_BYTES)
    if channel.ready:
        return await channel.receive_frame()
    async with shared.large_messages:
        with trio.move_on_after(LARGE_MESSAGE_SECS):
            return await channel.receive_frame()
    raise PeerViolation(f"a large message must arrive within {LARGE_MESSAGE_SECS} s")


async def _carry_out(session: Session, request: messages.Request) -> dict[str, Any]:
    match request:
        case messages.Call():
            return (await session.call(request.tool, request.args)).to_json()
        case messages.Preflight():
            await session.refresh()
            if any(":" in each.tool for each in request.operations):
                _ = session.configured.servers  # Adds the config's tools as pinned, and starts nothing.
            operations = []
            for each in request.operations:
                async with session.turns.take(session.queue):
                    operations.append(session.preflight.operation(each.tool, each.args))
                    await trio.lowlevel.checkpoint()
            return report(operations)
        case messages.Tools():
            problems = await session.configured.load("new")
            tools = [
                {
                    "name": name,
                    "model_name": model_name(name),
                    "description": t.description,
                    "schema": t.schema(),
                    "read_only": t.read_only,
                }
                for name, t in session.tools.items()
            ]
            return {"tools": tools, "problems": problems}


def _describe(question: Question) -> dict[str, Any]:
    asks = [
        {
            "nature": facet.nature,
            "resource": shown(facet.resource, question.workspace) if is_path else facet.resource,
            "rule": ruling.reasons[0].rule,
            "reason": ruling.reasons[0].reason,
        }
        for ruling in question.decision.deciding
        for facet, is_path in [(ruling.facet, ruling.facet.nature in ("read", "write"))]
    ]
    return {
        "call": question.call,
        "tool": question.tool,
        "text": click.unstyle(draw(question, whole=True, keys=False)),
        "wider": wider_answers(question),
        "asks": asks,
        "subject": question.subject,
        "diff": question.diff + question.folded.diff,
        "changes": [to_builtins(change) for change in (*question.changes, *question.folded.changes)],
        "notes": question.notes,
    }
