"""The option by which a command names its workspace."""

import click

workspace_option = click.option(
    "--workspace", metavar="DIR", help="Default: the enclosing git work tree, else this folder."
)
