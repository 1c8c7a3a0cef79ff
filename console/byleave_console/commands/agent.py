"""`byleave [PROMPT]`: the built-in agent. It gets every command line that names no subcommand."""

import gc
import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from byleave_broker.api.startup import start, start_agent
from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session, session_options

if TYPE_CHECKING:
    from byleave_console.chat.interactive import Chat


@click.command("agent")
@click.argument("words", metavar="[PROMPT]", nargs=-1)
@click.option("-p", "--print", "once", is_flag=True, help="Answer PROMPT, or stdin, headless and exit.")
@click.option("--provider", type=click.Choice(["anthropic", "openai"]), help="The protocol to speak.")
@click.option("--model", metavar="NAME", help="The model, as the provider names it.")
@click.option("--base-url", metavar="URL", help="The endpoint, as the vendor's SDK takes it.")
@click.option("-c", "--continue", "latest", is_flag=True, help="Go on with the last session, in its task.")
@click.option("--resume", metavar="ID", help="Go on with this session.")
@click.option("--attach", metavar="IMAGE", multiple=True, help="Send an image with the prompt.")
@click.option("--require-checks", is_flag=True, help="Exit 1 unless the checks pass after the last change.")
@click.option("--json", "as_json", is_flag=True, help="With -p: print the outcome as JSON.")
@click.option("--debug", is_flag=True, help="Keep a redacted log of requests, calls and errors.")
@session_options
def command(options: Options, words: tuple[str, ...], once: bool, latest: bool, **given: Any) -> int:
    """Run the built-in coding agent, on a terminal or headless."""
    if latest and given["resume"] is not None:
        raise click.UsageError("Give either --continue or --resume.")
    interactive = not (once or options.headless or given["as_json"]) and os.isatty(0) and os.isatty(1)
    if interactive and given["require_checks"]:
        raise click.UsageError("--require-checks is for a headless run: add -p.")
    spare = start_agent() if words or not interactive else None  # Else it would only delay the prompt.
    gc.disable()  # Until the session opens: imports make no garbage worth looking for.
    from byleave_broker.api.config import NotSetUp
    from byleave_console.chat.launch import Launch

    if latest or given["resume"] is not None:
        from byleave_console.chat.resuming import where_it_was

        options, given["resume"] = where_it_was(options, given["resume"])
    if not interactive:
        from byleave_console.chat.headless import headless_prompt, work

        launch = Launch.of(headless_prompt(words), spare, **given)
        return run_session(replace(options, headless=True), partial(work, launch))
    screen = start("byleave_console.screen.main")
    try:
        launch = Launch.of(" ".join(words), spare, **given)
    except NotSetUp:
        from byleave_console.chat.first_run import set_up
        from byleave_console.task_option import in_task

        options = in_task(options)  # The set-up may start threads, and then it would be too late.
        set_up(given["provider"], given["base_url"], given["model"])
        launch = Launch.of(" ".join(words), spare, **given)

    @cache
    def chat() -> "Chat":
        """Made once the executor has been started, so that the two load side by side."""
        from byleave_console.chat.interactive import Chat

        return Chat(launch, screen)

    return run_session(options, lambda session: chat().work(session), lambda question: chat().ask(question))
