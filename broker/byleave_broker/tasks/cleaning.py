"""Removes tasks: one that the person names, or those that nobody would miss."""

import time
from typing import Any

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.safe_files import remove_tree
from byleave_broker.base.wording import some
from byleave_broker.sandbox.scratch import own_folder
from byleave_broker.tasks.differences import unapplied
from byleave_broker.tasks.task import Task, all_tasks, locked


def drop(task: Task, agreed: list[str] | None) -> None:
    """`agreed` is the unapplied work that the person was told of. With None, all may go."""
    with own_folder(task.origin) as room, locked(task):
        task.refuse_if_newer()
        if live := task.live_processes():
            raise ByleaveError(
                f"The task {task.name} is in use by process {some(map(str, live))}. End that first."
            )
        if agreed is not None and unapplied(task) != agreed:
            raise ByleaveError(f"Nothing was dropped, because the task {task.name} changed meanwhile.")
        _move_out(task, room)


def remove_finished(origin: str, days: float, *, really: bool) -> list[dict[str, Any]]:
    """Those that were last joined over `days` ago. Gives each task, with why it is `kept`, if it is."""
    found = []
    for task in all_tasks(origin):
        # Under the lock no session can join, so what is seen to hold nothing still holds nothing.
        with own_folder(origin) as room, locked(task):
            why = _why_kept(task, time.time() - days * 86400)
            found.append({"name": task.name, "kept": why, "bytes": task.size})
            if really and not why:
                _move_out(task, room)
    return found


def _move_out(task: Task, room: str) -> None:
    for each in (task.start, task) if task.start.folder.exists() else (task,):
        lifted = each.lifted
        each.folder.rename(f"{room}/dropped-{each.name}")
        if lifted:
            remove_tree(lifted)


def _why_kept(task: Task, since: float) -> str | None:
    try:
        used = max(task.created, (task.folder / "live").stat().st_mtime)
        if task.live_processes():
            return "a session is using it"
        if work := unapplied(task):
            return f"it has unapplied work: {', '.join(work)}"
    except (ByleaveError, OSError) as error:
        return f"it cannot be checked: {str(error).rstrip('.')}"
    return "it was used lately" if used > since else None
