"""Makes the calls of one reply, through the session: as the agent orders them."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import trio

from byleave.conversation import Answer, OfferedTool, Order, Standing, ToolCall
from byleave.framing import PeerViolation, decode
from byleave.results import Result
from byleave_broker.agent_host.events import CallEnded, CallStarted, Listener
from byleave_broker.agent_host.verification import Verification
from byleave_broker.base.errors import first_of
from byleave_broker.calls.tool import model_name
from byleave_broker.session import forks

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

SIDE_BY_SIDE = 8
_MOST_RECORDED = 4000


class Calls:
    def __init__(self, session: "Session", tell: Listener, verification: Verification | None = None) -> None:
        self._session, self._tell, self._verification = session, tell, verification
        self.names = {model_name(name): name for name in session.tools}

    def offered(self, names: Iterable[str]) -> tuple[OfferedTool, ...]:
        tools = {name: self._session.tools[self.names[name]] for name in names}
        return tuple(
            OfferedTool(
                name,
                tool.description,
                json.dumps(tool.schema()),
                ":" not in tool.name,
                tool.group,
                tool.read_only,
                tool.name,
            )
            for name, tool in tools.items()
        )

    async def standing(self) -> Standing:
        return await self._verification.standing() if self._verification else Standing()

    async def make(
        self, calls: Sequence[ToolCall], orders: Sequence[Order | Answer], results: dict[str, Result]
    ) -> None:
        """Fills `results` as it goes, so that it is true even if this is cancelled."""
        limiter = trio.CapacityLimiter(SIDE_BY_SIDE)
        if not calls or [call.id for call in calls] != [order.call_id for order in orders]:
            raise PeerViolation("it orders calls that are not due")
        if len(calls) > 1 and not all(map(self._read_only, calls)):
            raise PeerViolation("it orders changes side by side")

        async def one(call: ToolCall, order: Order | Answer) -> None:
            async with limiter:
                args = self._session.secrets.redact_all(_shown_arguments(call, order))
                results[call.id] = unfinished(call, "It was stopped part way, and may have changed things.")
                try:
                    self._tell(CallStarted(self._tool(call), args))
                    results[call.id] = await self._result(call, order)
                except BaseException:
                    if self._verification and not self._read_only(call):
                        self._verification.note_change()
                    raise
                finally:
                    self._tell(CallEnded(args, results[call.id]))

        try:
            async with trio.open_nursery() as nursery:
                for pair in zip(calls, orders, strict=True):
                    nursery.start_soon(one, *pair)
        except ExceptionGroup as failures:
            raise first_of(failures) from None

    def _tool(self, call: ToolCall) -> str:
        return self.names.get(call.name, call.name)

    def _read_only(self, call: ToolCall) -> bool:
        return (tool := self._session.tools.get(self._tool(call))) is not None and tool.read_only

    async def _result(self, call: ToolCall, order: Order | Answer) -> Result:
        tool = self._tool(call)
        if isinstance(order, Answer):
            if not order.ok or tool in self._session.tools:
                return self._refuse(tool, order.text)
            self._session.record("own", {"tool": tool, "output": order.text[:_MOST_RECORDED]})
            return Result("", tool, "ok", order.text)
        try:
            args = _arguments(call, order)
        except PeerViolation as error:
            return self._refuse(tool, f"The arguments could not be read ({error}). Make the call again.")
        if self._verification and not self._read_only(call):
            await self._verification.look()
        session = self._session
        result = await (
            forks.call_once(session, tool, args) if order.throw_away else session.call(tool, args)
        )
        if self._verification:
            await self._verification.note(args, result)
        return result

    def _refuse(self, tool: str, why: str) -> Result:
        self._session.record("guard", {"tool": tool, "reason": why[:_MOST_RECORDED]})
        return Result("", tool, "invalid", why)


def _arguments(call: ToolCall, order: Order | Answer) -> dict[str, Any]:
    """Raises PeerViolation unless the model wrote a JSON object."""
    given = order.arguments if isinstance(order, Order) else ""
    return decode((given or call.arguments).encode("utf-8", "replace"))


def _shown_arguments(call: ToolCall, order: Order | Answer) -> dict[str, Any]:
    try:
        return _arguments(call, order)
    except PeerViolation:
        return {}


def unfinished(call: ToolCall, why: str = "It was not run, because the turn ended.") -> Result:
    return Result("", call.name, "failed", why)
