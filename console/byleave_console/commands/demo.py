"""`byleave demo`: real sessions with a scripted model, in a scratch repository."""

import click


@click.command("demo")
def command() -> int:
    """Watch the agent work in a task, be refused, be reviewed and search. It needs no account."""
    from byleave_console.scripted.demo import run_demo

    return run_demo()
