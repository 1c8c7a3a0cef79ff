"""`byleave task`: review a task, and bring it back."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options, find_workspace
from byleave_console import policy_options
from byleave_console.search.command import search
from byleave_console.session_options import run_session, session_options
from byleave_console.terminal.text import DIFF_COLOURS, one_line, print_json, visible, warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session
    from byleave_broker.api.tasks import Task
    from byleave_policies.policy import Policy

_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("task")
def command() -> None:
    """Review, apply and remove tasks. `byleave --task NAME` makes one."""


command.add_command(search)


@command.command("list")
@workspace_option
@_JSON
def list_tasks(workspace: str | None, as_json: bool) -> int:
    """Show each task's age, size, changes and live sessions."""
    from byleave_broker.api import tasks

    found = [tasks.summary(task) for task in tasks.all_tasks(find_workspace(workspace))]
    if as_json:
        print_json({"tasks": found})
    elif not found:
        click.echo("This workspace has no task. `byleave --task NAME` makes one.")
    else:
        width = max(len("TASK"), *(len(each["name"]) for each in found))
        click.echo(f"{'TASK':{width}}  {'AGE':>5}  {'SIZE':>9}  LIVE  NOT APPLIED")
        for each in found:
            age = _age(each["created"]) if "created" in each else "?"
            work = each.get("error") or ", ".join(each["unapplied"]) or "nothing"
            size = f"{each['bytes'] / 1e6:,.1f} MB"
            click.echo(
                one_line(f"{each['name']:{width}}  {age:>5}  {size:>9}  {len(each['live']):>4}  {work}")
            )
    return 0


@command.command("diff")
@click.argument("name")
@workspace_option
@policy_options.policy()
@_JSON
def diff(
    name: str, workspace: str | None, policy: str | None, ceilings: tuple[str, ...], as_json: bool
) -> int:
    """Show its commits, then its net changes since it began or was last applied."""
    from byleave_broker.api import tasks

    task = _task(workspace, name)
    found = tasks.diff(task, _policy(task, policy, ceilings))
    if as_json:
        print_json(found)
        return 0
    for each in found["commits"]:
        _row(
            "commit",
            f"{each['repository']}{': ' * bool(each['repository'])}{each['id'][:7]} {each['subject']}",
        )
    for change in found["changes"]:
        if change["protected"]:
            _row("protected", change["path"])
    if not found["commits"] and not found["changes"]:
        click.echo(f"The task {task.name} has no changes.")
    for note in found["notes"]:
        _row(note["kind"], note["text"])
    if found["diff"]:
        lines = visible(found["diff"].replace("\r\n", "\n")).splitlines()
        click.echo("\n".join(["", *(click.style(line, fg=DIFF_COLOURS.get(line[:1])) for line in lines)]))
    return 0


@command.command("apply")
@click.argument("name")
@click.option(
    "--yes", "-y", is_flag=True, help="Do not ask. A protected path still needs your answer or a grant."
)
@click.option("--only", multiple=True, metavar="PATH", help="Take just this file or folder. May be repeated.")
@click.option("--branch", metavar="NAME", help="Only put its commits on this new branch.")
@click.option("--reviewed", metavar="FINGERPRINT", help="Refuse unless `diff --json` still gives this one.")
@_JSON
@session_options
def apply(
    options: Options,
    name: str,
    yes: bool,
    only: tuple[str, ...],
    branch: str | None,
    reviewed: str | None,
    as_json: bool,
) -> int:
    """Merge its commits and changes into the workspace, after one question."""
    if options.task is not None or (only and branch is not None):
        raise click.UsageError("--task does not go with apply, nor --only with --branch.")
    from byleave_broker.api import tasks
    from byleave_console.results import remark

    task = _task(options.workspace, name)
    here = os.getcwd() if f"{os.getcwd()}/".startswith(f"{task.origin}/") else task.origin
    paths = tuple(tasks.hand_back.relative(os.path.join(here, path), task.origin) for path in only)
    wishes = tasks.hand_back.Wishes(yes, paths, branch, reviewed)
    words = [*(word for path in only for word in ("--only", path)), *(["--branch", branch] if branch else [])]
    summary = shlex.join(["byleave", "task", "apply", task.name, *words])[:4000]

    async def work(session: "Session") -> int:
        tool = tasks.hand_back.offered(task, session.rules, session.permissions, wishes)
        session.tools[tool.name] = tool
        result = await session.call(tool.name, {"summary": summary})
        if as_json:
            print_json(result.to_json())
        elif result.status == "ok":
            click.echo(visible(result.output))
        elif result.status != "denied":
            warn(result.output)
        remark(result, session, changes=False)
        return {"ok": 0, "denied": errors.DENIED, "invalid": errors.USAGE}.get(result.status, 1)

    return run_session(replace(options, denials_ok=False), work)


@command.command("sync")
@click.argument("name")
@workspace_option
@policy_options.policy()
@_JSON
def sync(
    name: str, workspace: str | None, policy: str | None, ceilings: tuple[str, ...], as_json: bool
) -> int:
    """Bring your later edits and commits into it. Conflicts are marked there, for the agent to resolve."""
    from byleave_broker.api import tasks

    task = _task(workspace, name)
    found = tasks.sync(task, _policy(task, policy, ceilings))
    print_json(found) if as_json else _print_sync(found)
    return int(bool(found["not_synced"]))


def sync_rows(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for line in found["git"]:
        yield line["kind"], line["text"]
    for path in found["dependencies"]:
        yield "left", f"{path}/ has changed since the task began. If the task needs that, install there too."
    for path, why in found["conflicts"].items():
        yield "conflict", f"{path}: {why}"
    for path, why in found["not_synced"].items():
        yield "not synced", f"{path}: {why}. Move it aside in the task, and sync again."


def _print_sync(found: dict[str, Any]) -> None:
    count = len(found["changes"])
    click.echo(f"Synced the task {found['task']}: {count:,} file{'s' * (count != 1)} changed.")
    for kind, text in sync_rows(found):
        _row(kind, text)
    if found["conflicts"]:
        then = ", then `git add` and `git commit`" if found["merging"] else ""
        click.echo(f"Have the agent resolve the conflicts in the task{then}. Then apply it.")


@command.command("fork")
@click.argument("name")
@click.argument("new")
@workspace_option
@_JSON
def fork(name: str, new: str, workspace: str | None, as_json: bool) -> int:
    """Copy it, with its changes, to try something else."""
    from byleave_broker.api import tasks
    from byleave_console.terminal.progress import progress_bar

    task = _task(workspace, name)
    other = tasks.named(task.origin, new)
    with progress_bar(f"Making the task {new}") as progress:
        tasks.fork(task, other, progress)
    print_json({"task": other.name, "from": task.name}) if as_json else click.echo(
        f"Made the task {other.name}."
    )
    return 0


@command.command("drop")
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even if it holds work that was not applied.")
@workspace_option
@_JSON
def drop(name: str, yes: bool, workspace: str | None, as_json: bool) -> int:
    """Remove it for good."""
    from byleave_broker.api import tasks

    task = tasks.named(find_workspace(workspace), name)
    task = task if task.folder.exists() else _task(workspace, name)
    task.refuse_if_newer()
    found = {} if yes else tasks.summary(task)
    if (lost := found.get("error") or ", ".join(found.get("unapplied", ()))) and not found["live"]:
        said = one_line(f"The task {task.name} holds work that was not applied: {lost.rstrip('.')}.")
        if not sys.stdin.isatty():
            warn(f"{said} Nothing was dropped: there is no terminal to ask on. Add --yes.")
            return errors.DENIED
        if not click.confirm(f"{said} Drop it for good?", err=True):
            raise errors.ByleaveError("Nothing was dropped.")
    tasks.drop(task, [] if found.get("live") else found.get("unapplied"))
    print_json({"task": task.name, "dropped": True}) if as_json else click.echo(
        f"Dropped the task {task.name}."
    )
    return 0


@command.command("export")
@click.argument("name")
@click.option("--out", required=True, metavar="FILE", help="A patch or, if it ends in .bundle, a git bundle.")
@workspace_option
@_JSON
def export(name: str, out: str, workspace: str | None, as_json: bool) -> int:
    """Write its work as a patch for `git apply`, or as a bundle for `git fetch`."""
    from byleave_broker.api import tasks

    kind = "bundle" if out.lower().endswith(".bundle") else "patch"
    with tasks.comparing(_task(workspace, name)) as comparison:
        data = (tasks.exporting.bundle if kind == "bundle" else tasks.exporting.patch)(comparison)
    Path(out).write_bytes(data)
    if as_json:
        print_json({"task": name, "format": kind, "path": os.path.abspath(out), "bytes": len(data)})
    else:
        click.echo(
            one_line(f"Wrote a {kind} to {out}." if data else f"The task has no changes, so {out} is empty.")
        )
    return 0


def _task(workspace: str | None, name: str) -> "Task":
    from byleave_broker.api import tasks

    return tasks.existing(find_workspace(workspace), name)


def _policy(task: "Task", chosen: str | None, ceilings: tuple[str, ...]) -> "Policy":
    from byleave_broker.api.policy import load

    return load(Options(task.origin, chosen, ceilings=ceilings)).policy


def _row(kind: str, text: str) -> None:
    click.echo(f"{click.style(kind.ljust(11), dim=True)}{one_line(text)}")


def _age(created: float) -> str:
    minutes = int(time.time() - created) // 60
    return (
        f"{minutes} m" if minutes < 60 else f"{minutes // 60} h" if minutes < 2880 else f"{minutes // 1440} d"
    )
