"""`byleave undo`: take back what a call changed."""

import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options, entering, find_workspace
from byleave_console.task_option import in_task
from byleave_console.terminal.text import one_line, print_json, visible, warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_broker.api.undo import Edit, Plan

MAX_ROWS = 40

_VERBS = {"added": "restore", "modified": "revert", "deleted": "remove"}


@click.command("undo")
@click.argument("call", required=False)
@click.option("--dry-run", is_flag=True, help="Show what would be done, with the diff, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. A later edit is still never overwritten.")
@click.option("--keep-edits", is_flag=True, help="Leave files that were edited since, and undo the rest.")
@workspace_option
@click.option("--task", metavar="NAME", help="Undo in this task, and not in the workspace.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    call: str | None,
    dry_run: bool,
    yes: bool,
    keep_edits: bool,
    workspace: str | None,
    task: str | None,
    as_json: bool,
) -> int:
    """Take back a call's changes; by default, the last changing call's."""
    from byleave_broker.api import undo

    root = find_workspace(workspace)
    if task is not None:
        if not entering.has_task(root, task):
            raise errors.UsageError(f"{root} has no task {task}. See `byleave task list`.")
        root = in_task(Options(root, task=task)).workspace or root
    with closing(undo.open_store(root)) as store:
        plan = undo.plan(store, None if call == "last" else call)
        report = undo.report(plan, root) | ({"diff": undo.diff(plan, plan.edits, root)} if dry_run else {})
        if not as_json:
            _preview(
                plan, report, undo.changes(plan, plan.sparing_later_edits(), root) if keep_edits else None
            )
        status = 0
        try:
            if not dry_run and (edits := _consent(plan, report, yes, keep_edits)):
                changes = undo.changes(plan, edits, root)
                redo = undo.carry_out_recorded(store, root, plan, edits)
                report |= {"applied": True, "changes": changes, "redo": redo}
                report["git"] = undo.git_steps(plan, edits, root)
                if spared := undo.spared(plan, edits, root):
                    warn(f"Left in place too, as the only copy of what was not restored: {one_line(spared)}.")
            elif not dry_run:
                undo.pass_over(plan)
                if plan.lost or plan.moved:
                    raise errors.ByleaveError(f"Nothing of {plan.record.id} can be restored.")
        except errors.ByleaveError as error:
            warn(str(error))
            status, report["error"] = error.status, str(error)
    if as_json:
        print_json(report)
    elif report["applied"]:
        where = "" if task is None else f"--task {task} "
        click.echo(f"Undone. `byleave undo {where}{report['redo']}` takes this back.")
    elif not status:
        click.echo("Nothing was changed.")
    return status


class _NobodyToAsk(errors.ByleaveError):
    status = errors.DENIED


def _consent(plan: "Plan", report: dict[str, Any], yes: bool, keep_edits: bool) -> "list[Edit]":
    from byleave_broker.api.undo import some

    in_the_way = bool(plan.later or plan.moved) and not keep_edits
    if not (edits := plan.edits if in_the_way else plan.sparing_later_edits()):
        return []
    if in_the_way and (yes or not sys.stdin.isatty()):
        raise errors.ByleaveError(
            f"Nothing was undone, since these were edited later: {one_line(some(report['later_edits']))}. "
            "--keep-edits undoes the rest. To overwrite them, run it on a terminal without --yes."
        )
    if yes:
        return edits
    if not sys.stdin.isatty():
        raise _NobodyToAsk("Nothing was undone: there is no terminal to ask on. Add --yes.")
    if in_the_way:
        choices = click.Choice(["keep", "overwrite", "no"], case_sensitive=False)
        answer = click.prompt("Undo it, and keep or overwrite the later edits?", "no", type=choices, err=True)
    else:
        answer = "keep" if click.confirm("Undo it?", err=True) else "no"
    if answer == "no":
        raise errors.ByleaveError("Nothing was undone.")
    return edits if answer == "overwrite" else plan.sparing_later_edits()


def _preview(plan: "Plan", report: dict[str, Any], only: list[dict[str, str]] | None) -> None:
    """With `only`, the plan's other changes will not be made."""
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(plan.record.time))
    click.secho(f"Undo {plan.record.id} ({when}): {one_line(plan.record.what)}", bold=True)
    click.echo(visible(report.get("diff", "")), nl=False)
    later = set(report["later_edits"])
    changes = [each for each in report["changes"] if each["path"] not in later]
    made = changes if only is None else only
    _rows([(_VERBS[each["kind"]], each["path"]) for each in made])
    paths = {each["path"] for each in made}
    _rows([("leave", f"{each['path']} as it is now") for each in changes if each["path"] not in paths])
    _rows([("git", step) for step in report["git"]])
    _rows([("edited", f"{path} has changed since the call") for path in report["later_edits"]])
    _rows([("cannot", f"{each['what']}: {each['why']}") for each in report["cannot_restore"]])
    for note in report["notes"]:
        click.echo(f"Note: {one_line(note)}")


def _rows(rows: list[tuple[str, str]]) -> None:
    for name, text in rows[:MAX_ROWS]:
        click.echo(f"  {name:9}{one_line(text)}")
    if len(rows) > MAX_ROWS:
        click.echo(f"  and {len(rows) - MAX_ROWS:,} more: --dry-run --json lists all")
