"""Puts a call's questions to the MCP client, in either revision of the protocol.

The newer one has no requests from server to client: the call returns its question, and comes again
with the answer. Meanwhile the call waits here under a random nonce, which is spent on first use.
"""

import math
import secrets
from typing import Any

import click
import mcp_types as types
import trio
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Struct, field

from byleave.results import Result
from byleave_broker.api.control import Answer, Question
from byleave_broker.api.errors import ByleaveError, first_of
from byleave_broker.api.sessions import Session
from byleave_broker.api.workspace import shown
from byleave_console.flow import Flow, size_of
from byleave_console.terminal.question import draw, wider_answers
from byleave_console.terminal.text import one_line

EXPIRY_SECS = 600
MAX_WAITING = 256


def _yeses(question: Question) -> dict[str, Answer]:
    """There is no "always": what a client says never becomes a lasting rule."""
    if question.task:
        return {"once": Answer("once")}
    kinds = tuple(wider_answers(question))
    picks = [(), *((kind,) for kind in kinds), kinds]
    return {"once": Answer("once")} | {
        " + ".join(("session", *pick)): Answer("session", wider=pick) for pick in picks
    }


def _schema(question: Question) -> dict[str, Any]:
    """The choice is required, since some clients accept a form without such a field by themselves."""
    return {
        "type": "object",
        "properties": {
            "choice": {"type": "string", "title": "Allow it?", "enum": ["no", *_yeses(question)]},
            "message": {"type": "string", "title": "A message for the model"},
        },
        "required": ["choice"],
    }


def can_elicit(context: ServerRequestContext[Any]) -> bool:
    forms = types.ElicitationCapability(form=types.FormElicitationCapability())
    return context.session.check_client_capability(types.ClientCapabilities(elicitation=forms))


class _Asked(Struct):
    question: Question
    answer: Answer = field(default_factory=lambda: Answer("nobody", "The question expired."))
    answered: trio.Event = field(default_factory=trio.Event)

    def take_reply(self, reply: object) -> None:
        self.answer = _answer(reply, self.question)
        self.answered.set()

    def form(self) -> types.ElicitRequestFormParams:
        """What is asked comes first too, since Claude Code shows only three lines."""
        message = f"{_headline(self.question)}\n{click.unstyle(draw(self.question, whole=True, keys=False))}"
        return types.ElicitRequestFormParams(message=message, requested_schema=_schema(self.question))


class _Flight:
    """A call that may outlast the request which began it."""

    def __init__(self, session: Session, tool: str, args: object) -> None:
        self.what = (tool, args)
        self.scope = trio.CancelScope()
        self._session = session
        self._tell, self.events = trio.open_memory_channel[_Asked | Result | ByleaveError](math.inf)
        self._ended = False

    async def run(self) -> None:
        with self.scope:
            try:
                self._tell.send_nowait(await self._session.call(*self.what, approver=self._ask))
            except* ByleaveError as group:
                self._tell.send_nowait(ByleaveError(str(first_of(group))))
            finally:
                self._ended = True

    async def _ask(self, question: Question) -> Answer:
        if self._ended:  # A background job has no request left to ask through.
            return await self._session.approver(question)
        self._tell.send_nowait(asked := _Asked(question))
        with trio.move_on_after(EXPIRY_SECS):
            await asked.answered.wait()
        return asked.answer


class Elicitation:
    def __init__(self, session: Session, nursery: trio.Nursery, flow: Flow) -> None:
        self._flow = flow
        self._session = session
        self._nursery = nursery
        self._waiting: dict[str, tuple[_Flight, _Asked]] = {}

    async def call(
        self, context: ServerRequestContext[Any], tool: str, params: types.CallToolRequestParams
    ) -> Result | types.InputRequiredResult:
        flight = self._begin(tool, params) if params.request_state is None else self._resume(tool, params)
        try:
            while isinstance(event := await flight.events.receive(), _Asked):
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._park(flight, event)
                try:
                    form = event.form()
                    event.take_reply(await context.session.elicit_form(form.message, form.requested_schema))
                except (MCPError, ValueError):
                    event.take_reply(None)
        except BaseException:
            flight.scope.cancel()
            raise
        if isinstance(event, ByleaveError):
            raise event
        return event

    def _begin(self, tool: str, params: types.CallToolRequestParams) -> _Flight:
        """Answers that come with no nonce are to no question of ours, and are not looked at."""
        if len(self._waiting) >= MAX_WAITING:
            raise ByleaveError(f"The limit of {MAX_WAITING} unanswered questions is reached.")
        flight = _Flight(self._session, tool, params.arguments or {})
        self._nursery.start_soon(flight.run)
        return flight

    def _park(self, flight: _Flight, asked: _Asked) -> types.InputRequiredResult:
        nonce = secrets.token_urlsafe()
        self._waiting[nonce] = flight, asked
        self._nursery.start_soon(self._expire, nonce, asked, size_of(flight.what[1]))
        request = types.ElicitRequest(params=asked.form())
        return types.InputRequiredResult(input_requests={"approval": request}, request_state=nonce)

    async def _expire(self, nonce: str, asked: _Asked, size: int) -> None:
        self._flow.hold(size)  # Its request has had a reply, but the call still has the arguments.
        with trio.move_on_after(EXPIRY_SECS):
            await asked.answered.wait()
        self._flow.release(size)
        if waiting := self._waiting.pop(nonce, None):
            waiting[0].scope.cancel()

    def _resume(self, tool: str, params: types.CallToolRequestParams) -> _Flight:
        if (waiting := self._waiting.pop(params.request_state or "", None)) is None:
            raise MCPError(types.INVALID_PARAMS, "The requestState is unknown, spent or expired.")
        flight, asked = waiting
        if flight.what != (tool, params.arguments or {}):
            asked.take_reply(None)
            flight.scope.cancel()
            raise MCPError(types.INVALID_PARAMS, "The requestState belongs to another call.")
        asked.take_reply((params.input_responses or {}).get("approval"))
        return flight


def _headline(question: Question) -> str:
    """Commands come last, so that a long one cannot push a path or a host out of sight."""
    facets = sorted((each.facet for each in question.decision.deciding), key=lambda f: f.nature == "execute")
    asks = [
        f"{f.nature} {shown(f.resource, question.workspace) if f.nature in ('read', 'write') else f.resource}"
        for f in facets
    ]
    return f"{len(asks)} to allow: {one_line('; '.join(asks))}"


def _answer(reply: object, question: Question) -> Answer:
    if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
        return Answer("nobody", "The client gave no answer to the question.")
    content = reply.content or {}
    if reply.action == "accept" and (yes := _yeses(question).get(str(content.get("choice")))):
        return yes
    return Answer("no", str(content.get("message") or "")[:1000])
