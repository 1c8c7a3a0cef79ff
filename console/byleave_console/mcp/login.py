"""`byleave mcp login` and `logout`, for a configured server that needs OAuth."""

import os
import re
from typing import Any

import click

from byleave_broker.api.errors import UsageError
from byleave_console.terminal.text import say


@click.command("login")
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, help="Ask for this, not what the server suggests.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For the redirect. Default: any.")
@click.option("--client-id", metavar="ID", help="Of a client that you registered. It needs --issuer.")
@click.option("--issuer", metavar="URL", help="The authorization server, in place of the server's choice.")
@click.option("--client-secret-env", metavar="VARIABLE", help="Holds that client's secret, if it has one.")
def login(name: str, client_secret_env: str | None, **wishes: Any) -> int:
    """Sign in to the server NAME of the config, in a browser."""
    import trio

    from byleave_broker.api.config import load_config, logins, mcp_tables
    from byleave_console.mcp.oauth import Wishes, sign_in

    if (table := load_config().mcp.get(name)) is None:
        raise UsageError(f"The config has no [mcp.{name}].")
    settings = mcp_tables.checked(mcp_tables.ServerSettings, "mcp", name, table)
    if not settings.url:
        raise UsageError(f"[mcp.{name}] is a program. Only a server with a `url` has a login.")
    if settings.has_authorization:
        raise UsageError(f"[mcp.{name}] has an Authorization in its `headers`. Remove that first.")
    if (wishes["client_id"] and not wishes["issuer"]) or (client_secret_env and not wishes["client_id"]):
        raise UsageError("--client-id needs --issuer, and --client-secret-env needs --client-id.")
    if client_secret_env and not os.environ.get(client_secret_env):
        raise UsageError(f"The variable {client_secret_env} is not set.")
    wanted = Wishes(client_secret=os.environ.get(client_secret_env or ""), **wishes)

    async def work() -> None:
        found = await sign_in(settings.url, settings.transport == "sse", wanted)
        async with logins.locked(name):
            logins.save(name, found)

    trio.run(work)
    say(f"Signed in to {name}.")
    return 0


@click.command("logout")
@click.argument("name")
def logout(name: str) -> int:
    """Forget the login for the server NAME. Its tokens are not revoked."""
    import trio

    from byleave_broker.api.config import logins, mcp_tables

    async def work() -> bool:
        async with logins.locked(name):
            return logins.remove(name)

    if not re.fullmatch(mcp_tables.NAME, name) or not trio.run(work):
        raise UsageError(f"There is no login for {name}.")
    say(f"Forgot the login for {name}.")
    return 0
