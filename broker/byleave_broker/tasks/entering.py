"""Moves this process into a task, which is made on first use. It must still have only one thread."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from byleave_broker.base import task_view
from byleave_broker.base.entered_task import TaskView
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.base.folders import find_workspace, runtime
from byleave_broker.base.options import Options
from byleave_broker.base.paths import inside, outermost
from byleave_broker.changes import apply
from byleave_broker.changes.recovery import recover
from byleave_broker.reader.process import start_reader
from byleave_broker.sandbox import consulted
from byleave_broker.tasks import making
from byleave_broker.tasks.base import Base, files_in_base
from byleave_broker.tasks.copying import Progress
from byleave_broker.tasks.task import Task, locked, named
from byleave_executor.linux import kernel
from byleave_executor.linux.namespaces.enter import enter_user_namespace, try_namespaces

_joined: list[BinaryIO] = []
"""Open until the process ends, or rests."""


def has_task(workspace: str, name: str) -> bool:
    return task_view.on_host(named, workspace, name).folder.exists()


def enter(options: Options, progress: Progress) -> Options:
    """Enter the task that `options` name, if any, and give the options for sessions there."""
    if options.task is None or task_view.current:
        return options
    origin, here = find_workspace(options.workspace), os.getcwd()
    task = named(origin, options.task)
    has_namespaces = _enter_user_namespace()
    recover(origin)
    with locked(task):
        if not task.folder.exists():
            policy = start_reader(replace(options, task=None)).findings().policy
            making.create(task, policy, progress, mounted=has_namespaces)
        task.created  # noqa: B018
        _joined.append(task.join())
    recover(task.tree, origin)
    root = origin if has_namespaces else task.tree
    placeholders = frozenset(f"{root}/{path}" for path in Base(task).hidden)
    handle, identity = os.open(origin, os.O_PATH), os.stat(task.tree)
    is_file = options.policy is not None and os.path.isfile(options.policy)
    options = replace(
        options,
        workspace=root,
        task=task.name,
        policy=os.path.abspath(options.policy or "") if is_file and root != origin else options.policy,
        pass_file=options.pass_file and os.path.abspath(options.pass_file),
    )
    outside = _lay_over(task) if has_namespaces else None
    in_base = partial(files_in_base, task)
    view = TaskView(
        task.name, str(task.folder), root, origin, handle, placeholders, outside, identity, here, in_base
    )
    if inside(here, origin):
        os.chdir(view.folder_for(here))
    task_view.current = view
    return options


def work_from(view: TaskView, here: str) -> None:
    """Go on as if this process had been started in the person's folder `here`."""
    task_view.current = replace(view, started_in=here)
    os.chdir(view.folder_for(here))


def rest() -> None:
    """Stop counting as a live session of the task."""
    while _joined:
        _joined.pop().close()


def rejoin(view: TaskView) -> bool:
    """Take the steps of `enter` that do not last. False if the task has been dropped."""
    task = Task(view.name, view.origin, Path(view.folder))
    if consulted.notes:
        for name in ("task.json", "base"):
            consulted.notes.add(f"{view.folder}/{name}", content=True)
    task_view.on_host(apply.recover, view.origin)
    with locked(task):
        if not (task.folder.exists() and view.is_in_place()):
            return False
        if not _joined:
            _joined.append(task.join())
    apply.recover(task.tree)
    return True


def _enter_user_namespace() -> bool:
    try:
        try_namespaces()
    except OSError:
        return False
    enter_user_namespace()
    return True


def _lay_over(task: Task) -> ThreadPoolExecutor:
    """Mount the task at the workspace's path for this thread. Gives one that goes on seeing the original."""
    outside = ThreadPoolExecutor(1)
    outside.submit(_drop_capabilities).result()
    # We load code while jobs run, and it must come from where it came from so far.
    ours = outermost(path for path in runtime() if inside(path, task.origin) and path != task.origin)
    try:
        kernel.unshare(kernel.NEW_MOUNTS)
        mounts = {task.origin: _mount_of(task.tree)} | {path: _mount_of(path) for path in ours}
        for path, mount in mounts.items():
            kernel.attach(mount, onto := kernel.open_exact(path))
            os.close(onto)
            os.close(mount)
    except OSError as error:
        raise SandboxUnavailable(
            f"The task {task.name} cannot be mounted at {task.origin}: {error}."
        ) from None
    _drop_capabilities()
    return outside


def _mount_of(folder: str) -> int:
    handle = kernel.open_exact(folder)
    try:
        return kernel.copy_mount(handle, kernel.NO_SETUID)
    finally:
        os.close(handle)


def _drop_capabilities() -> None:
    """Those that a new user namespace gives. Root had them before."""
    if os.geteuid():
        kernel.set_capabilities(0)
