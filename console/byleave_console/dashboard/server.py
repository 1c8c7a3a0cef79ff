"""Starts the dashboard: its port, its token, its place among the approvers, and a browser."""

import html
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import hypercorn.trio
import trio
from hypercorn.config import Config

from byleave_broker.api.control import attach_beside, reserve_port, serve
from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import state_folder
from byleave_console.dashboard.guard import Guard
from byleave_console.dashboard.routes import Routes

_MOST_HEADER_BYTES = 1 << 20
"""A page on another port can fill the browser with cookies, which must not lock the person out."""


async def run(port: int, *, open_browser: bool) -> int:
    token = secrets.token_urlsafe(32)
    with _listening(port) as listener, attach_beside() as asking:
        port = listener.getsockname()[1]
        config = Config()
        config.bind = [f"fd://{os.dup(listener.fileno())}"]
        config.loglevel, config.include_server_header = "WARNING", False
        config.h11_max_incomplete_size = _MOST_HEADER_BYTES
        async with trio.open_nursery() as nursery:
            routes = Routes(nursery)
            nursery.start_soon(serve, asking, routes.questions.handle)
            await nursery.start(hypercorn.trio.serve, Guard(routes.app(), port, token), config)
            click.echo(url := f"http://127.0.0.1:{port}/?token={token}")
            click.echo("Whoever has this address can answer for you. Ctrl-C stops the dashboard.", err=True)
            if open_browser:
                await _open_browser(url)
    return 0


@contextmanager
def _listening(port: int) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket())
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(("127.0.0.1", port))
            stack.enter_context(reserve_port(listener.getsockname()[1]))
            listener.listen()
        except OSError as error:
            raise UsageError(
                f"Port {port} is not available: {error.strerror}. Give another --port."
            ) from None
        yield listener


async def _open_browser(url: str) -> None:
    """By way of a private file, since any process can read a browser's command line. It never returns."""
    with tempfile.NamedTemporaryFile("w", prefix="dashboard-", suffix=".html", dir=state_folder()) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">\n')
        file.flush()
        # In a session of its own, so that Ctrl-C here does not end the person's browser.
        opener = await trio.lowlevel.open_process(
            [sys.executable, "-I", "-m", "webbrowser", "-t", Path(file.name).as_uri()],
            stdin=(null := os.open(os.devnull, os.O_RDWR)),
            stdout=null,
            stderr=null,
            cwd="/",
            start_new_session=True,
        )
        os.close(null)
        await opener.wait()
        await trio.sleep_forever()
