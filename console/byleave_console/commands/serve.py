"""`byleave serve`: the broker behind a private socket, or on stdin and stdout."""

import os
import stat

import click

from byleave_broker.api.startup import start_executor, start_reader
from byleave_broker.api.workspace import Options
from byleave_console.session_options import session_options
from byleave_console.task_option import in_task


@click.command("serve")
@click.option("--stdio", is_flag=True, help="Serve one peer on stdin and stdout, and end with it.")
@click.option("--json", "as_json", is_flag=True, help="Print the socket's path as JSON.")
@session_options
def command(options: Options, stdio: bool, as_json: bool) -> int:
    """Serve programs that use byleave.Client or its protocol, and keep brokers running for this workspace."""
    if stdio and any(
        stat.S_IFMT(os.fstat(each).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK) for each in (0, 1)
    ):
        raise click.UsageError("With --stdio, stdin and stdout must be pipes or sockets.")
    options = in_task(options)
    executor, reader = start_executor(), start_reader(options)
    import trio

    from byleave_console.serve import server

    if stdio:
        return trio.run(server.serve_stdio, options, executor, reader)
    return trio.run(server.serve_socket, options, executor, reader, as_json)
