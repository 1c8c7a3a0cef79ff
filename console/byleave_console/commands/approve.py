"""`byleave approve`: answer, in this terminal, the questions of sessions that have none."""

import os

import click

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import find_workspace
from byleave_console.terminal.text import print_json


@click.command("approve")
@click.option("--workspace", metavar="DIR", help="Only this workspace's sessions. Default: all.")
@click.option("--grants", is_flag=True, help="List the grants of live sessions, and exit.")
@click.option("--revoke", metavar="GRANT", help="Take back a listed grant, or `all`, and exit.")
@click.option("--json", "as_json", is_flag=True, help="With --grants, print JSON.")
def command(workspace: str | None, grants: bool, revoke: str | None, as_json: bool) -> int:
    """Answer the questions of sessions that have no terminal, such as `byleave mcp`."""
    import trio

    from byleave_console.session_options import until_signal
    from byleave_console.terminal import approve_screen

    workspace = workspace and find_workspace(workspace)
    if revoke is not None:
        trio.run(approve_screen.revoke, workspace, revoke)
    elif grants and as_json:
        print_json({"grants": trio.run(approve_screen.find_grants, workspace)})
    elif grants:
        trio.run(approve_screen.list_grants, workspace)
    elif os.isatty(0) and os.isatty(1):
        return trio.run(until_signal, approve_screen.ApproveScreen(workspace).run)
    else:
        raise UsageError("Only a human can approve, so `byleave approve` needs a terminal.")
    return 0
