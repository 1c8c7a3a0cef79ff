"""`byleave approve`: answer, in this terminal, the questions of sessions that have none."""

import os

import click

from byleave_broker.errors import UsageError
from byleave_broker.folders import find_workspace
from byleave_console.text import print_json


@click.command("approve")
@click.option("--workspace", metavar="DIR", help="Only this workspace's sessions. Default: all.")
@click.option("--grants", is_flag=True, help="List the grants of live sessions, and exit.")
@click.option("--revoke", metavar="GRANT", help="Take back a listed grant, or `all`, and exit.")
@click.option("--json", "as_json", is_flag=True, help="With --grants, print JSON.")
def command(workspace: str | None, grants: bool, revoke: str | None, as_json: bool) -> int:
    """Answer the questions of sessions that have no terminal, such as `byleave mcp`."""
    import trio

    from byleave_console import desk
    from byleave_console.front import until_signal

    workspace = workspace and find_workspace(workspace)
    if revoke is not None:
        trio.run(desk.revoke, workspace, revoke)
    elif grants and as_json:
        print_json({"grants": trio.run(desk.find_grants, workspace)})
    elif grants:
        trio.run(desk.list_grants, workspace)
    elif os.isatty(0) and os.isatty(1):
        return trio.run(until_signal, desk.Desk(workspace).run)
    else:
        raise UsageError("Only a person approves, so `byleave approve` needs a terminal.")
    return 0
