"""The command line of `byleave task search`."""

from typing import Any

import click

from byleave_broker.api.workspace import Options
from byleave_console.session_options import session_options


@click.command("search")
@click.argument("name")
@click.argument("goal", required=False)
@click.option("--score", "score_command", metavar="CMD", help="The last number that it prints is the score.")
@click.option(
    "--holdout", "holdout_command", metavar="CMD", help="A second score, which the model never sees."
)
@click.option(
    "--holdout-file",
    "holdout_files",
    metavar="PATH",
    multiple=True,
    help="A file or folder that the holdout uses and does not name. May be repeated.",
)
@click.option("--edit", metavar="GLOB", multiple=True, help="Only changes here count. May be repeated.")
@click.option("--minimise", "--minimize", is_flag=True, default=None, help="A lower score is better.")
@click.option("--attempts", type=click.IntRange(1, 1000), metavar="N", help="In all. Default: 10.")
@click.option("--parallel", type=click.IntRange(1, 16), default=1, metavar="N", help="Agents at a time.")
@click.option("--resume", is_flag=True, help="Go on with the search NAME.")
@click.option("--report", type=click.Path(dir_okay=False), metavar="FILE", help="Write the report here too.")
@click.option("--provider", type=click.Choice(["anthropic", "openai"]), help="The protocol to speak.")
@click.option("--model", metavar="NAME", help="The model, as the provider names it.")
@click.option("--base-url", metavar="URL", help="The endpoint, as the vendor's SDK takes it.")
@click.option("--debug", is_flag=True, help="Keep a redacted log of requests, calls and errors.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def search(options: Options, name: str, **given: Any) -> int:
    """Let the agent try ideas for a better score, and keep the best in the task NAME."""
    if options.task is not None:
        raise click.UsageError("--task does not go with search, which makes the task NAME.")
    from byleave_console.search.front import run

    return run(options, name, **given)
