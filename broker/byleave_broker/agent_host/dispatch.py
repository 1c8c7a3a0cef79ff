"""Makes the calls of one reply, through the session: reads side by side, and changes in order."""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import trio

from byleave.conversation import Answer, OfferedTool, ToolCall
from byleave.framing import PeerViolation, decode
from byleave.results import Result
from byleave_broker.agent_host.events import CallEnded, CallStarted, Listener
from byleave_broker.agent_host.repetition import Repetition
from byleave_broker.agent_host.verification import Verification
from byleave_broker.base.errors import first_of
from byleave_broker.calls.tool import model_name

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

SIDE_BY_SIDE = 8


class Calls:
    def __init__(self, session: "Session", tell: Listener, verification: Verification | None = None) -> None:
        self._session, self._tell, self._verification = session, tell, verification
        self.names = {model_name(name): name for name in session.tools}
        self.repetition = Repetition(session)

    def offered(self, names: Iterable[str]) -> tuple[OfferedTool, ...]:
        tools = {name: self._session.tools[self.names[name]] for name in names}
        return tuple(
            OfferedTool(name, tool.description, json.dumps(tool.schema()), ":" not in tool.name, tool.group)
            for name, tool in tools.items()
        )

    async def make(
        self, calls: Sequence[ToolCall], answers: Sequence[Answer], results: dict[str, Result]
    ) -> None:
        """Fills `results` as it goes, so that it is true even if this is cancelled."""
        limiter, answered = trio.CapacityLimiter(SIDE_BY_SIDE), {each.call_id: each for each in answers}

        async def one(call: ToolCall) -> None:
            async with limiter:
                args = self._session.secrets.redact_all(_shown_arguments(call))
                results[call.id] = unfinished(call, "It was stopped part way, and may have changed things.")
                try:
                    self._tell(CallStarted(self._tool(call), args))
                    results[call.id] = await self._result(call, answered.get(call.id))
                except BaseException:
                    if self._verification and not self._read_only(call):
                        self._verification.note_change()
                    raise
                finally:
                    self._tell(CallEnded(args, results[call.id]))

        for read_only, group in itertools.groupby(calls, self._read_only):
            for batch in [list(group)] if read_only else [[call] for call in group]:
                try:
                    async with trio.open_nursery() as nursery:
                        for call in batch:
                            nursery.start_soon(one, call)
                except ExceptionGroup as failures:
                    raise first_of(failures) from None

    def _tool(self, call: ToolCall) -> str:
        return self.names.get(call.name, call.name)

    def _read_only(self, call: ToolCall) -> bool:
        return (tool := self._session.tools.get(self._tool(call))) is not None and tool.read_only

    async def _result(self, call: ToolCall, answer: Answer | None) -> Result:
        tool = self._tool(call)
        if answer and answer.ok and tool not in self._session.tools:
            return Result("", tool, "ok", answer.text)
        if answer:
            return self._refuse(tool, answer.text)
        try:
            args = _arguments(call)
        except PeerViolation as error:
            return self._refuse(tool, f"The arguments could not be read ({error}). Make the call again.")
        if why := await self.repetition.refusal(tool, args):
            return self._refuse(tool, why)
        if self._verification and not self._read_only(call):
            await self._verification.look()
        result = await self._session.call(tool, args)
        await self.repetition.note(args, result)
        if self._verification:
            await self._verification.note(args, result)
        return result

    def _refuse(self, tool: str, why: str) -> Result:
        self._session.record("guard", {"tool": tool, "reason": why})
        return Result("", tool, "invalid", why)


def _arguments(call: ToolCall) -> dict[str, Any]:
    """Raises PeerViolation unless the model wrote a JSON object."""
    return decode(call.arguments.encode("utf-8", "replace"))


def _shown_arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return _arguments(call)
    except PeerViolation:
        return {}


def unfinished(call: ToolCall, why: str = "It was not run, because the turn ended.") -> Result:
    return Result("", call.name, "failed", why)
