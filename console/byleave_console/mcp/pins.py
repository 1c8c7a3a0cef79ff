"""`byleave mcp servers`: starts the configured servers, lists their tools, and accepts changed ones."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session, session_options
from byleave_console.terminal.text import one_line, print_json, say, warn

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session


@click.command("servers")
@click.option("--accept", metavar="SERVER", help="Pin this server's tools as they are now.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def command(options: Options, accept: str | None, as_json: bool) -> int:
    """List the tools that the config adds, and how they differ from their pins."""
    return run_session(options, partial(_list, accept, as_json))


async def _list(accept: str | None, as_json: bool, session: "Session") -> int:
    from byleave_broker.api.policy import unpinned_changes

    if accept is not None and accept not in session.configured.servers:
        raise UsageError(f"The config has no working [mcp.{accept}].")
    problems = await session.configured.load("all")
    changes = unpinned_changes(session)
    tools: list[dict[str, Any]] = [
        {"tool": name, "read_only": tool.read_only} | ({"change": changes[name]} if name in changes else {})
        for name, tool in sorted(session.tools.items())
        if ":" in name
    ]
    if as_json:
        print_json({"tools": tools, "problems": problems})
    else:
        say("\n".join(map(_entry, tools)) or "The config adds no tools.")
    for problem in problems:
        warn(problem)
    if accept is not None:
        await session.configured.servers[accept].ready()
        session.configured.servers[accept].accept()
        warn(f"Pinned the tools of {accept} as they are now.")
    return 1 if problems else 0


def _entry(tool: dict[str, Any]) -> str:
    head = one_line(tool["tool"])
    if tool["read_only"]:
        head += "  (read-only)"
    if "change" in tool:
        head += "  (not as pinned)"
    return "\n".join([head, *(f"  | {line}" for line in tool.get("change", "").splitlines())])
