"""`byleave ps`: the live sessions and their jobs."""

import time

import click

from byleave_broker.api.workspace import find_workspace
from byleave_console.terminal.text import one_line, print_json, say


@click.command("ps")
@click.option("--workspace", metavar="DIR", help="Only this workspace's. Default: all.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each session's grants.")
def command(workspace: str | None, as_json: bool) -> int:
    """List live sessions and their background jobs."""
    import trio

    from byleave_broker.api.control import live_sessions

    sessions = list(trio.run(live_sessions, workspace and find_workspace(workspace)).values())
    if as_json:
        print_json({"sessions": sessions})
        return 0
    for each in sessions:
        since = time.strftime("%H:%M:%S", time.localtime(each["started"]))
        what = f"{each['front']}, {each['preset']}, pid {each['pid']}, since {since}"
        task = f"task {each['task']}, " if each.get("task") else ""
        say(f"{each['id']}  {one_line(each['workspace'])}  ({task}{what})")
        for port in each.get("ports", ()):
            say(f"  port {port['port']} is at 127.0.0.1:{port['on_host']}")
        for job in each["jobs"]:
            say(f"  {job['id']}  {one_line(job['command'][:200])}")
    if not sessions:
        say("No session is live.")
    return 0
