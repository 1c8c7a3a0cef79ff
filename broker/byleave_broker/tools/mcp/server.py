"""One configured MCP server in one session: starts it when it is wanted, and again after it fails."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import mcp_types as types
import trio
from mcp.client import Client

from byleave.framing import encode
from byleave.results import Change, Result, Status
from byleave_broker import __version__
from byleave_broker.base.errors import ByleaveError, LedgerError, first_of
from byleave_broker.calls.call import Call
from byleave_broker.settings.mcp_tables import ServerSettings
from byleave_broker.tools.host import ToolHost
from byleave_broker.tools.mcp import pins, replies, start
from byleave_broker.tools.mcp.remote import RemoteTool, remote_tools

MAX_TOOLS = 1000
MAX_DEFINITION = 1 << 16
LONGEST_PAUSE_SECS = 60
_PINNED = {"description", "input_schema", "annotations"}

# The `mcp` package would print tracebacks, and a server's own words unescaped. A call's result says it all.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@dataclass
class _Life:
    call: Call
    """Its start, as the ledger has it."""
    client: Client | None = None
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    settled: trio.Event = field(default_factory=trio.Event)
    """It has listed its tools, or has ended."""
    ended: trio.Event = field(default_factory=trio.Event)
    stale: bool = False
    why: str = "It was stopped."


class Server:
    def __init__(self, host: ToolHost, name: str, settings: ServerSettings) -> None:
        self.name = name
        self.live: pins.Definitions = {}
        self._host = host
        self._settings = settings
        self._life: _Life | None = None
        self._failures = 0
        self._not_before = 0.0

    async def ready(self) -> tuple[_Life, Client]:
        if problem := await self._host.rules.refresh():
            raise ByleaveError(f"The server {self.name} is not used until the policy is mended. {problem}")
        life = self._life
        if life is None or (life.ended.is_set() and trio.current_time() >= self._not_before):
            life = self._life = _Life(start.begin(self._host, self.name, self._settings))
            self._host.nursery.start_soon(self._live, life)
        await life.settled.wait()
        if life.stale and life.client:
            life.stale = False
            try:
                with trio.fail_after(self._settings.start_secs):
                    await self._list(life.client)
            except Exception as error:
                await self._end(life, f"It did not list its changed tools. {_words(error)}")
        if life.client is None:
            await life.ended.wait()
            pause = max(0, self._not_before - trio.current_time())
            again = f"in {pause:.0f} s" if pause >= 1 else "at the next call"
            walls = "".join(
                f" It was denied {each.nature} {each.resource}." for each in life.call.denials[:5]
            )
            raise ByleaveError(
                f"The server {self.name} is down, and is tried again {again}. {life.why}{walls}"
            )
        return life, life.client

    async def call(self, tool: RemoteTool, args: dict[str, Any], call: Call) -> Result:
        life, client = await self.ready()
        name = tool.name.split(":", 2)[2]
        if self.live.get(name) != tool.live:
            return call.result("failed", "The server has just changed this tool. Make the call again.")
        if tool.changed:  # So the person has said yes to it.
            self._pin((pins.load(self.name) or {}) | {name: tool.live})
        tracker = self._host.tracker
        with trio.CancelScope(shield=True):  # The paths that it takes up are told to nobody else.
            await tracker.catch_up()
        writes = life.call.decision.authority.workspace == "write" or life.call.decision.authority.write
        mark = await tracker.before_writing() if writes else 0
        changes: tuple[Change, ...] = ()
        try:
            reply = await self._request(life, client, name, args, call)
        finally:
            if writes:
                with trio.CancelScope(shield=True):  # What it made at a protected path is moved aside now.
                    await tracker.catch_up()
                changes = await tracker.after_writing(call, mark)
        call.denials += life.call.denials
        life.call.denials.clear()
        if isinstance(reply, types.CallToolResult):
            self._failures = 0
            return replies.to_result(self._host, call, reply, changes)
        return call.result("timeout" if call.timer.cancelled_caught else "failed", reply, changes=changes)

    def accept(self) -> None:
        """Pin its tools as they are now."""
        self._pin(self.live)

    async def _request(
        self, life: _Life, client: Client, name: str, args: dict[str, Any], call: Call
    ) -> types.CallToolResult | str:
        seconds = self._settings.timeout_secs or self._host.rules.policy.limits.timeout_secs
        with self._host.runner.timer(call, seconds):
            try:
                return await client.session.call_tool(name, args)
            except Exception as error:  # Whatever a server does wrong fails only its own call.
                if not start.is_closed(error):
                    return f"The server {self.name} gave an error: {_words(error)}"
            with trio.move_on_after(1):
                await life.ended.wait()
            await self._end(life, "It closed its connection.")
            return f"The server {self.name} ended during the call. {life.why}"
        await self._end(life, "It did not answer in time.")
        return f"The server {self.name} did not answer in {seconds:g} s, and was stopped."

    async def _end(self, life: _Life, why: str) -> None:
        if not life.ended.is_set():
            life.why = why
            life.scope.cancel()
            await life.ended.wait()

    async def _live(self, life: _Life) -> None:
        started, settings = trio.current_time(), self._settings

        async def hear(message: object) -> None:
            life.stale |= isinstance(message, types.ToolListChangedNotification)

        life.why = f"It did not start in {settings.start_secs:g} s."
        if settings.command and not settings.network:
            life.why += " If it downloads itself, as npx does, its table needs `network`."
        life.scope.relative_deadline = settings.start_secs
        try:
            with life.scope, self._host.runner.jobs.overseeing(life.call):
                us = types.Implementation(name="byleave", version=__version__)
                transport = start.connect(self._host, life.call, settings)
                async with Client(
                    transport, message_handler=hear, client_info=us, cache=None, validate_tool_results=False
                ) as client:
                    await self._list(client)
                    life.client, life.why, life.scope.deadline = client, "It was stopped.", float("inf")
                    life.settled.set()
                    await trio.sleep_forever()
        except Exception as error:
            life.why = _words(error)
        finally:
            self._note_end(life, trio.current_time() - started)

    def _note_end(self, life: _Life, seconds: float) -> None:
        self._not_before = trio.current_time() + min(2 ** min(self._failures, 10) - 1, LONGEST_PAUSE_SECS)
        self._not_before += life.client is None  # One that never started is not tried twice for one call.
        self._failures += 1
        life.client = None
        life.settled.set()
        life.ended.set()
        with suppress(LedgerError):
            status: Status = "ok" if life.why == "It was stopped." else "failed"
            self._host.recorder.finish(life.call.result(status, life.why), "", seconds)

    async def _list(self, client: Client) -> None:
        live: pins.Definitions = {}
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await client.session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
            for tool in page.tools:
                live[tool.name] = tool.model_dump(
                    mode="json", by_alias=True, exclude_none=True, include=_PINNED
                )
                if not re.fullmatch(r"[\w./-]{1,128}", tool.name, re.A):
                    raise ByleaveError(f"A tool's name has unusual characters: {tool.name[:64]!a}.")
                if len(live) > MAX_TOOLS or len(encode(live[tool.name])) > MAX_DEFINITION:
                    raise ByleaveError(f"It exceeds the limit of {MAX_TOOLS} tools, of 64 KiB each.")
            if not (cursor := page.next_cursor):
                break
        self.live = live
        if (pinned := pins.load(self.name)) is None:
            self._pin(live)
        else:
            self._offer(pinned)

    def _pin(self, pinned: pins.Definitions) -> None:
        pins.save(self.name, pinned)
        self._offer(pinned)

    def _offer(self, pinned: pins.Definitions) -> None:
        tools = self._host.tools
        offered = remote_tools(
            self.name, self._settings.trusted, self._host.rules.policy, pinned, self.live, self.call
        )
        for name in [name for name in tools if name.startswith(f"mcp:{self.name}:") and name not in offered]:
            del tools[name]
        tools.update(offered)


def _words(error: BaseException) -> str:
    error = first_of(error)
    return str(error)[:2500] or type(error).__name__
