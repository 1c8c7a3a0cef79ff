"""`byleave kill`: end a live session, or one of its jobs."""

import click

from byleave_broker.api.errors import ByleaveError, UsageError
from byleave_broker.api.workspace import find_workspace
from byleave_console.terminal.text import one_line, say


@click.command("kill")
@click.argument("name", metavar="SESSION|JOB")
@click.option("--workspace", metavar="DIR", help="Look only in this workspace. Default: all.")
def command(name: str, workspace: str | None) -> int:
    """End a session with all its processes, or one background job. `byleave ps` lists them."""
    import trio

    return trio.run(_kill, name, workspace and find_workspace(workspace))


async def _kill(name: str, workspace: str | None) -> int:
    from byleave_broker.api.control import live_sessions, request

    sessions = await live_sessions(workspace)
    found = [
        path for path, each in sessions.items() if name in (each["id"], *(job["id"] for job in each["jobs"]))
    ]
    if not found:
        raise ByleaveError(f"No live session or job is called {one_line(name)}. See `byleave ps`.")
    if len(found) > 1:
        places = ", ".join(one_line(sessions[path]["workspace"]) for path in found)
        raise UsageError(f"{name} is live in several workspaces: {places}. Pick one with --workspace.")
    message = {"do": "kill"} if sessions[found[0]]["id"] == name else {"do": "stop", "job": name}
    if not (await request(found[0], **message) or {}).get("done"):
        raise ByleaveError(f"{name} has ended already, or does not answer.")
    say(f"Ended {name}.")
    return 0
