"""Makes, forks and drops tasks. Each is built aside and then renamed, so none is ever half there."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.base.paths import inside, inside_any, lineage
from byleave_broker.base.replacing import replace_file
from byleave_broker.base.safe_files import reachable
from byleave_broker.changes.apply import recover
from byleave_broker.changes.blocking_lock import write_locked
from byleave_broker.sandbox.scratch import own_folder
from byleave_broker.secrets import stand_ins
from byleave_broker.tasks import base, git_copies, git_folder, own_path
from byleave_broker.tasks.base import Base, Kept, Layer
from byleave_broker.tasks.copying import Copied, Copier, Order, Progress
from byleave_broker.tasks.survey import everything, hiding, joined, survey
from byleave_broker.tasks.task import Task, locked
from byleave_policies.policy import Policy

SPARE_BYTES = 64 << 20
"""Left free, so that the task has room to be used."""
_BLOCK = 4096


def create(task: Task, policy: Policy, progress: Progress, *, mounted: bool) -> None:
    """The caller holds the task's lock. `policy` is the workspace's own."""
    origin, keeps_owners = task.origin, mounted and os.geteuid() == 0
    if inside_any(str(folders.state_folder()), (origin,)):
        raise UsageError(
            "A task cannot be made while Byleave's state lies in the workspace. Move BYLEAVE_HOME."
        )
    with _building(task) as (new, room), write_locked(origin):
        found = survey(
            origin,
            hiding(policy, origin),
            git_copies.tracked_by(origin, room),
            whole=True,
            counted=lambda count: progress(count, 0),
        )
        sources = {path: f"{origin}/{path}" for path in (*found.followed, *found.others, *found.hidden)}
        layer = Layer(rebuilt=found.rebuilt)
        for path in found.repositories:
            if git := git_folder.of_workspace(f"{origin}/{path}".rstrip("/")):
                layer.heads[path], layer.refs[path] = git.head().commit, git.refs()
                if not inside(git.common, origin):
                    git_copies.adopt(joined(path, ".git"), git, found, sources, policy)
        orders, at = {}, 0
        for path, status in (found.followed | found.others).items():
            if "/.git/" in f"/{path}" and path.endswith(".lock"):
                continue
            keeps = path in found.followed and stat.S_ISREG(status.st_mode)
            keeps &= status.st_size <= base.MAX_KEPT_BYTES
            orders[path] = Order(sources[path], f"{new.tree}/{path}", status, at if keeps else -1)
            at += status.st_size * keeps
        stamps = {path: base.settled_stamp(status) for path, status in found.followed.items()}
        copied = _copy(new, origin, orders, folders.files_state(origin), at, progress, keeps_owners)
        for path, made in copied.items():
            if not made.is_readable:
                layer.files[path] = Kept("hidden file", 0)
            elif path in found.followed:
                layer.files[path] = _kept(orders[path], made, stamps[path])
        for path, status in found.hidden.items():
            layer.files[path] = _hide(f"{new.tree}/{path}", sources[path], status, policy)
        for path in sources:
            if git_copies.is_config(path, sources):
                git_copies.settle_config(f"{new.tree}/{path}", was_outside=not inside(sources[path], origin))
        if not mounted:
            own_path.lift(new)
            for path, grown in own_path.relocate(new, task, origin, found.others).items():
                for top in layer.rebuilt.keys() & {each[1:] for each in lineage(f"/{path}")}:
                    layer.rebuilt[top][1] += grown
        base.begin(new, layer)


def fork(task: Task, other: Task, progress: Progress) -> None:
    with locked(other):
        if other.folder.exists():
            raise UsageError(f"There is a task {other.name} already.")
        recover(task.tree)
        with _building(other) as (new, _), write_locked(task.tree):
            start = Base(task)
            hidden = start.hidden
            found = survey(
                task.tree,
                lambda path, _: path in hidden,
                lambda *_: False,
                whole=True,
                counted=lambda count: progress(count, 0),
            )
            listed = found.followed | found.others | found.hidden
            orders = {p: Order(f"{task.tree}/{p}", f"{new.tree}/{p}", status) for p, status in listed.items()}
            more = start.contents.stat().st_size
            copied = _copy(new, task.tree, orders, task.folder, more, progress, os.geteuid() == 0)

            def restamp(path: str, old: str) -> str:
                return copied[path].stamp if path in copied and base.stamp(listed[path]) == old else ""

            start.copy_to(new, restamp)
            if task.lifted:
                own_path.lift(new)
            own_path.relocate(new, other, task.tree, found.others)


@contextmanager
def _building(task: Task) -> Iterator[tuple[Task, str]]:
    with own_folder(task.origin) as room:
        new = replace(task, folder=Path(room, "task"))
        for name in ("", "tree", "base", "live", "at-origin"):
            (new.folder / name).mkdir(0o700)
        (new.folder / "base/contents").touch(0o600)
        new.describe(time.time())
        yield new, room
        new.folder.rename(task.folder)


def _copy(
    new: Task, root: str, orders: dict[str, Order], state: Path, more: int, progress: Progress, owners: bool
) -> dict[str, Copied]:
    """With the caches in `state`. `more` bytes are to be written besides."""
    every = [Order(root, new.tree, os.stat(root)), *orders.values(), *_cache_orders(state / "cache", new)]
    needed = more + SPARE_BYTES + sum(order.status.st_size + _BLOCK for order in every)
    disk = os.statvfs(new.folder)
    if disk.f_blocks and needed > (free := shutil.disk_usage(new.folder).free):
        raise ByleaveError(
            f"The task {new.name} needs {needed / 1e6:,.0f} MB, and the disk of Byleave's state has "
            f"{free / 1e6:,.0f} MB free. Nothing was copied. `byleave storage cleanup` frees space, and "
            "BYLEAVE_HOME can move the state."
        )
    if disk.f_files and len(every) > disk.f_favail:
        raise ByleaveError(f"The disk of Byleave's state has no room for {len(every):,} more files.")
    done = Copier(str(new.folder / "base/contents"), owners).run(every, progress)
    return {path: made for path, made in zip(orders, done[1:], strict=False) if made}


def _cache_orders(cache: Path, new: Task) -> Iterator[Order]:
    """A task's caches are its own, so that what it puts there cannot reach the workspace's jobs."""
    if cache.is_dir():
        yield Order(str(cache), f"{new.folder}/cache", cache.stat())
        found = everything(str(cache), lambda path, is_folder: is_folder and not os.access(cache / path, 5))
        for path, status in (found.followed | found.others).items():
            yield Order(f"{cache}/{path}", f"{new.folder}/cache/{path}", status)


def _kept(order: Order, made: Copied, in_origin: str) -> Kept:
    mode = order.status.st_mode
    if stat.S_ISDIR(mode):
        return Kept("folder", mode & 0o777)
    at = order.keep_at if made.is_kept else -1
    return Kept(
        "link" if made.link else "file", mode & 0o777, made.size, at, made.link, in_origin, made.stamp
    )


def _hide(target: str, source: str, status: os.stat_result, policy: Policy) -> Kept | None:
    """Make a placeholder, which is empty and has no permissions. Git's settings only lose their logins."""
    rule = policy.stand_in(source) if stat.S_ISREG(status.st_mode) else None
    parent_mode = os.stat(parent := os.path.dirname(target)).st_mode
    os.chmod(parent, 0o700)
    try:
        if rule and rule.stand_in == "editable settings" and "/.git/" in target:
            replace_file(target, stand_ins.without_logins(git_folder.read(source), rule.holding), 0o644)
            git_copies.own_like_parent(target)
            return None
        with reachable(target) as name:
            (os.mkdir if stat.S_ISDIR(status.st_mode) else os.mknod)(name, 0)
    finally:
        os.chmod(parent, parent_mode)
    return Kept("hidden folder" if stat.S_ISDIR(status.st_mode) else "hidden file", 0)
