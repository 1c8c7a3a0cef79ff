"""`byleave dashboard`: one local page to watch sessions, answer questions and review tasks."""

from functools import partial

import click


@click.command("dashboard")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one.")
@click.option("--no-open", is_flag=True, help="Only print the address, and start no browser.")
def command(port: int, no_open: bool) -> int:
    """Watch sessions, answer questions and review tasks in a browser, for all your workspaces."""
    import trio

    from byleave_console.dashboard.server import run
    from byleave_console.session_options import until_signal

    return trio.run(until_signal, partial(run, port, open_browser=not no_open))
