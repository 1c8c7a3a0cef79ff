"""`byleave mcp`: the session's tools over MCP on stdin and stdout, and the set-up of clients and servers."""

import os
from functools import partial
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource
from msgspec.structs import replace

from byleave_broker.api.workspace import Options
from byleave_console.mcp import login, pins, setup
from byleave_console.session_options import run_session, session_options

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session


@click.group(
    "mcp", invoke_without_command=True, commands=[setup.command, pins.command, login.login, login.logout]
)
@click.option(
    "--approve-via",
    type=click.Choice(["approve", "elicitation"]),
    default="approve",
    help="Who answers: `byleave approve` in a terminal (default), or the client, which you then trust.",
)
@session_options
def command(options: Options, approve_via: str) -> int:
    """Serve every tool to an MCP client, on stdin and stdout."""
    context = click.get_current_context()
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in context.params):
            raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")
        return 0
    elicit = approve_via == "elicitation"
    if elicit and options.headless:
        raise click.UsageError("--headless never asks, so it cannot go with --approve-via elicitation.")
    # The client's terminal may be our stderr, but its keys are the client's.
    return run_session(replace(options, denials_ok=True), partial(_serve, elicit), terminal=False)


async def _serve(elicit: bool, session: "Session") -> int:
    from byleave_console.mcp.server import serve
    from byleave_console.terminal.reading import input_lines

    was_blocking = os.get_blocking(1)
    os.set_blocking(1, os.isatty(1))
    try:
        await serve(session, input_lines(), 1, elicit=elicit)
    finally:
        os.set_blocking(1, was_blocking)
    return 0
