"""`byleave completion`: the script that makes a shell complete commands and options."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def command(shell: str) -> int:
    """Print a shell's completion script: eval "$(byleave completion bash)" """
    root = click.get_current_context().find_root().command
    if completion := get_completion_class(shell):
        click.echo(completion(root, {}, "byleave", "_BYLEAVE_COMPLETE").source())
    return 0
