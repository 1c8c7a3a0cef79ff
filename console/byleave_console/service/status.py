"""How the service is, for `byleave service status` and the dashboard's `/health`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from byleave import _handover as handover
from byleave import address
from byleave_broker.api.control import BROKEN, PATIENCE_SECS, connect, live_sessions


def service_path(suffix: str = handover.KEEPER) -> str:
    return f"{address.serve_folder()}/{handover.SERVICE}{suffix}"


async def status() -> dict[str, Any]:
    """`sessions` and `waiting_questions` count all of the user's, whether or not the service runs."""
    sessions = (await live_sessions()).values()
    found: dict[str, Any] = {
        "running": False,
        "pid": None,
        "uptime_secs": 0,
        "memory_bytes": 0,
        "brokers": [],
    }
    with trio.move_on_after(PATIENCE_SECS), suppress(*BROKEN, OSError):
        if link := await connect(service_path()):
            with link:
                await link.send({"do": "show"})
                found |= await link.receive() | {"running": True, "pid": link.pid}
    if found["running"]:
        for broker in found["brokers"]:
            broker["memory_bytes"] = _memory(broker["pid"])
        found["memory_bytes"] = _memory(found["pid"]) + sum(each["memory_bytes"] for each in found["brokers"])
    waiting = sum(each.get("waiting", 0) for each in sessions)
    return found | {"sessions": len(sessions), "waiting_questions": waiting}


async def health() -> dict[str, Any]:
    """`status` with only numbers, so that it can be shown without a token."""
    found = await status()
    names = ("running", "uptime_secs", "memory_bytes", "sessions", "waiting_questions")
    return {name: found[name] for name in names} | {"brokers": len(found["brokers"])}


def _memory(pid: int) -> int:
    """The resident set of a process and all below it. A page that several share counts for each."""
    total, left = 0, [pid]
    for each in left:
        with suppress(OSError):
            total += int(Path(f"/proc/{each}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            for children in Path(f"/proc/{each}/task").glob("*/children"):
                left += map(int, children.read_text().split())
    return total
