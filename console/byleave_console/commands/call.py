"""`byleave call`: one call, or a session of them on stdin and stdout."""

from functools import partial
from typing import TYPE_CHECKING

import click

from byleave.framing import encode
from byleave.results import Result
from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options
from byleave_console.operations import parse_arguments, parse_line
from byleave_console.session_options import run_session, session_options
from byleave_console.terminal.text import print_json, say, warn

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session


@click.command("call")
@click.argument("tool", required=False)
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--batch", is_flag=True, help='Read {"tool", "args"} lines, and write a result line for each.')
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@session_options
def command(options: Options, tool: str | None, arguments: str, batch: bool, as_json: bool) -> int:
    """Make one tool call, or many in one session."""
    if batch == (tool is not None):
        raise click.UsageError("Give either a TOOL or --batch.")
    if tool is None:
        return run_session(options, _batch, batch=True)
    return run_session(options, partial(_one, tool, parse_arguments(arguments), as_json))


async def _one(tool: str, args: object, as_json: bool, session: "Session") -> int:
    from byleave_console.results import remark, status_of

    result = await session.call(tool, args)
    if as_json:
        print_json(result.to_json())
    else:
        if result.output and result.status != "denied":
            (warn if result.status == "invalid" else say)(result.output.removesuffix("\n"))
        remark(result, session, changes=True)
    return status_of(result, session)


async def _batch(session: "Session") -> int:
    from byleave_console.results import status_of, worst
    from byleave_console.terminal.reading import input_lines
    from byleave_console.terminal.stdio import write_all

    statuses = set()
    async for line in input_lines():
        try:
            call = parse_line(line)
        except UsageError as error:
            result = Result("", "", "invalid", str(error), tier=session.tier)
        else:
            if call is None:
                continue
            result = await session.call(*call)
        write_all(1, encode(result.to_json()) + b"\n")
        statuses.add(status_of(result, session))
    return worst(statuses)
