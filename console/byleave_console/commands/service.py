"""`byleave service`: keeps brokers resident, so that `run`, `call`, `hook` and `mcp` start at once."""

from datetime import timedelta
from typing import Any

import click

from byleave_console.terminal.text import one_line, print_json, say

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_IDLE = click.option(
    "--idle",
    "idle_secs",
    type=click.IntRange(1, 7 * 86400),
    metavar="SECS",
    help="End a broker that has had no call for this long. Default: 900.",
)
_NOT_RUNNING = "The service is not running."


@click.group("service")
def command() -> None:
    """Keep brokers running between calls, so that run, call, hook and mcp start at once."""


@command.command("start")
@_IDLE
@click.option("--foreground", is_flag=True, help="Stay here until a signal comes, as under systemd.")
@_JSON
def start(idle_secs: int | None, foreground: bool, as_json: bool) -> int:
    """Start the service for this user."""
    import trio

    from byleave_console.service import daemon, keeper

    if foreground:
        return daemon.run(idle_secs or keeper.IDLE_SECS)
    found = trio.run(daemon.running)
    pid = found or trio.run(daemon.start, idle_secs or keeper.IDLE_SECS)
    unchanged = " To change --idle, stop it first." if idle_secs else ""
    said = f"The service runs already, as process {pid}.{unchanged}" if found else f"Started process {pid}."
    return _tell(as_json, said, running=True, pid=pid)


@command.command("stop")
@_JSON
def stop(as_json: bool) -> int:
    """Stop the service and its brokers. Calls in flight get 10 s to finish."""
    import trio

    from byleave_console.service import daemon

    if pid := trio.run(daemon.running):
        trio.run(daemon.stop, pid)
    return _tell(as_json, "Stopped the service." if pid else _NOT_RUNNING, running=False)


@command.command("status")
@_JSON
def status(as_json: bool) -> int:
    """Show uptime, memory, brokers, sessions and waiting questions. Exit 1 if it is not running."""
    import trio

    from byleave_console.service import status

    found = trio.run(status.status)
    if as_json:
        print_json(found)
    else:
        _show(found)
    return 0 if found["running"] else 1


def _show(found: dict[str, Any]) -> None:
    if found["running"]:
        uptime = timedelta(seconds=round(found["uptime_secs"]))
        say(f"The service is running: process {found['pid']}, uptime {uptime}, memory {_memory(found)}.")
    else:
        say(f"{_NOT_RUNNING} `byleave service start` starts it.")
    say(f"Live sessions: {found['sessions']}. Waiting questions: {found['waiting_questions']}.")
    for each in found["brokers"]:
        kind = "hook, " if each["hook"] else f"task {each['task']}, " if each["task"] else ""
        state = f"{'busy' if each['busy'] else 'idle'}, {each['calls']:,} call(s), {_memory(each)}"
        say(one_line(f"  {each['workspace']}  ({kind}{state}, process {each['pid']})"))


def _memory(of: dict[str, Any]) -> str:
    return f"{of['memory_bytes'] >> 20:,} MiB"


@command.command("install")
@_IDLE
@_JSON
def install(idle_secs: int | None, as_json: bool) -> int:
    """Write and enable a systemd user unit, which starts the service at each login."""
    from byleave_console.mcp.setup import own_command
    from byleave_console.service import daemon, keeper, unit

    argv = [*own_command(), *daemon.arguments(idle_secs or keeper.IDLE_SECS)]
    path = unit.install(unit.text(argv, daemon.STOP_SECS))
    said = (
        f"Wrote and enabled {one_line(str(path))}. It starts at your next login. To start it now:\n"
        "  byleave service stop; systemctl --user daemon-reload; systemctl --user start byleave"
    )
    return _tell(as_json, said, unit=str(path))


@command.command("uninstall")
@_JSON
def uninstall(as_json: bool) -> int:
    """Remove the systemd user unit. A running service goes on until you stop it."""
    from byleave_console.service import unit

    path = unit.uninstall()
    said = f"Removed {one_line(str(path))}." if path else "No unit is installed."
    return _tell(as_json, said, unit=path and str(path))


def _tell(as_json: bool, text: str, **facts: object) -> int:
    if as_json:
        print_json(facts)
    else:
        say(text)
    return 0
