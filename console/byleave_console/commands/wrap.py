"""`byleave wrap`: a third-party agent in a cell, with Byleave's tools and a relay to its model."""

import os
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session, session_options

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session


@click.command("wrap", context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="-- AGENT [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--provider",
    type=click.Choice(["anthropic", "openai", "gemini"]),
    help="Known for claude, codex and gemini.",
)
@click.option("--model", help="The only model that the agent may use. Default: any.")
@click.option("--base-url", metavar="URL", help="The endpoint, as the vendor's SDK takes it.")
@click.option("--read", multiple=True, metavar="PATH", help="Show the agent this too, such as its own files.")
@session_options
def command(
    options: Options, argv: tuple[str, ...], model: str | None, read: tuple[str, ...], **given: Any
) -> int:
    """Run another agent in the sandbox, with no API key: byleave wrap --task NAME -- claude

    With --task its own tools work on that private copy, unasked. Without, it has only Byleave's.
    """

    async def work(session: "Session") -> int:
        from byleave_broker.api.config import choose_endpoint, gemini, load_config
        from byleave_console.wrap.agents import PROVIDERS
        from byleave_console.wrap.run import run_agent

        config, provider = load_config(), given["provider"] or PROVIDERS.get(os.path.basename(argv[0]))
        if provider == "gemini":
            endpoint = gemini.endpoint(given["base_url"])
        else:
            endpoint = choose_endpoint(config, provider, model or "any", given["base_url"])
        return await run_agent(argv, read, config, endpoint, model, session)

    return run_session(options, work)
