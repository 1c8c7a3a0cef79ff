"""The options with which `log`, `report` and `audit` choose a ledger and a session."""

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_broker.api.records import Reader


def ledger_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add --workspace and --ledger, and pass the open ledger as `reader`."""

    @workspace_option
    @click.option(
        "--ledger",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
        help="Read this file, such as a copy from a CI job.",
    )
    @functools.wraps(command)
    def with_reader(workspace: str | None, ledger: Path | None, **given: Any) -> int:
        from byleave_broker.api.records import Reader, ledger_path
        from byleave_broker.api.workspace import find_workspace

        if workspace and ledger:
            raise click.UsageError("Give either --workspace or --ledger.")
        with closing(Reader(ledger or ledger_path(find_workspace(workspace)))) as reader:
            return command(reader=reader, **given)

    return with_reader


def session_choice(command: Callable[..., int]) -> Callable[..., int]:
    command = click.option("--all", "every", is_flag=True, help="Every session of the workspace.")(command)
    command = click.option("--task", metavar="NAME", help="The last session in this task.")(command)
    return click.option("--session", metavar="ID", help="Default: the last one.")(command)


def chosen_session(reader: "Reader", session: str | None, every: bool, task: str | None = None) -> str | None:
    """None stands for all of them."""
    if bool(session) + every + (task is not None) > 1:
        raise click.UsageError("Give only one of --session, --task and --all.")
    if task is not None:
        return reader.last_session_in(task)
    return None if every else reader.session_named(session) if session else reader.last_session()
