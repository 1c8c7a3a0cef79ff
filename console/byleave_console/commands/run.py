"""`byleave run`: one command, with its streams and exit status passed through."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options, inside
from byleave_console.session_options import run_session, session_options
from byleave_console.terminal.text import warn

if TYPE_CHECKING:
    from byleave.results import Result
    from byleave_broker.api.sessions import Session


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECS", help="Default: policy's.")
@click.option("--read", multiple=True, metavar="PATH", help="Ask for this path too, to read.")
@click.option("--write", multiple=True, metavar="PATH", help="Ask for this path too, to write.")
@click.option("--network", multiple=True, metavar="HOST", help="Ask for this host too.")
@click.option("--plain", is_flag=True, help="Ask to write the workspace directly, with no stage.")
@session_options
def command(options: Options, argv: tuple[str, ...], timeout: float | None, **needs: Any) -> int:
    """Run one command in the sandbox: byleave run -- pytest -q"""
    return run_session(options, partial(_run, _arguments(argv, timeout, needs)))


def _arguments(argv: tuple[str, ...], timeout: float | None, needs: dict[str, Any]) -> dict[str, object]:
    args: dict[str, object] = {"command": argv[0], "args": list(argv[1:])}
    if timeout:
        args["timeout_secs"] = timeout
    if any(needs.values()):
        args["needs"] = {
            name: need if name == "plain" else list(need) for name, need in needs.items() if need
        }
    return args


async def _run(args: dict[str, object], session: "Session") -> int:
    from byleave_console.terminal.relay import Relay

    if (here := os.getcwd()) != session.workspace and inside(here, session.workspace):
        args = args | {"cwd": here}
    return _conclude(await session.call("exec", args, Relay()), session)


def _conclude(result: "Result", session: "Session") -> int:
    from byleave_console.results import remark

    if result.exit_code is None and result.status in ("invalid", "failed"):
        warn(result.output)
    # The command's stderr is its own, unless there is a denial to name.
    remark(result, session, changes=False)
    stopped = {"denied": errors.DENIED, "invalid": errors.USAGE, "timeout": errors.TIMEOUT}
    return stopped.get(result.status, 1 if result.exit_code is None else result.exit_code)
