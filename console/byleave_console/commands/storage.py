"""`byleave storage`: the room that a workspace's state takes."""

import click

from byleave_broker.api.workspace import find_workspace
from byleave_console.terminal.text import one_line, print_json
from byleave_console.workspace_option import workspace_option

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("storage")
def command() -> None:
    """Show and free the disk space that undo data, caches and tasks take."""


@command.command("status")
@workspace_option
@_JSON
def status(workspace: str | None, as_json: bool) -> int:
    """Show what is stored for this workspace."""
    from byleave_broker.api.tasks import all_tasks
    from byleave_broker.api.undo import disk_usage

    found = disk_usage.status(root := find_workspace(workspace))
    found["tasks"] = [task.name for task in all_tasks(root)]
    if as_json:
        print_json(found)
        return 0
    undo, limits = found["undo"], found["limits"]
    click.echo(f"State of {one_line(found['workspace'])}, in {one_line(found['folder'])}")
    for part, size in found["bytes"].items():
        click.echo(f"  {part:12}{_amount(size):>12}")
    if found["tasks"]:
        click.echo(f"It has {len(found['tasks']):,} task(s). `byleave task list` says what each holds.")
    click.echo(f"Undo keeps {undo['calls']:,} call(s).")
    click.echo(
        f"Its limits: {_amount(limits['bytes'])}, {limits['calls']:,} calls, "
        f"{_amount(limits['file_bytes'])} a file."
    )
    if found["quarantine"]:
        click.echo(
            f"An earlier Byleave moved files aside to {one_line(found['quarantine'])}. They stay there."
        )
    click.echo(f"All workspaces together take {_amount(found['all_workspaces_bytes'])}.")
    return 0


@command.command("cleanup")
@click.option("--apply", "really", is_flag=True, help="Remove it. Without this, only say what would go.")
@click.option("--older-than", "days", type=click.FloatRange(0), default=7, metavar="DAYS", help="Default: 7.")
@click.option("--all", "everything", is_flag=True, help="All undo data, caches and finished tasks.")
@workspace_option
@_JSON
def cleanup(really: bool, days: float, everything: bool, workspace: str | None, as_json: bool) -> int:
    """Forget the undo data of old calls, and old tasks with nothing unapplied. The ledger always stays."""
    from byleave_broker.api.tasks import remove_finished
    from byleave_broker.api.undo import disk_usage

    root = find_workspace(workspace)
    found = (
        disk_usage.remove_all(root, really=really)
        if everything
        else disk_usage.remove_old(root, days, really=really)
    )
    found["tasks"] = remove_finished(root, 0 if everything else days, really=really)
    if as_json:
        print_json(found)
        return 0
    what = "all undo data and caches" if everything else f"the undo data of {len(found['calls']):,} call(s)"
    verb = "Removed" if really else "Would remove"
    click.echo(f"{verb} {what}: {_amount(found['bytes'])}.")
    for task in found["tasks"]:
        gone = f"{verb} the task {task['name']}: {_amount(task['bytes'])}."
        click.echo(
            one_line(f"The task {task['name']} stays, since {task['kept']}." if task["kept"] else gone)
        )
    if not really:
        click.echo("Nothing was removed. Add --apply to do it.")
    return 0


def _amount(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"
