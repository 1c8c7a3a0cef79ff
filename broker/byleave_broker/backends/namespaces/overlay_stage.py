"""A stage on overlayfs: the folders that its overlays need, and the change set that they hold."""

import itertools
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import trio

from byleave_broker.backends.namespaces.inner_mounts import copy_around, mounts_in
from byleave_broker.backends.namespaces.overlay_changes import Upper
from byleave_broker.base.paths import inside, lineage, outermost
from byleave_broker.base.replacing import replace_file
from byleave_broker.base.safe_files import open_folder
from byleave_broker.changes.changeset import ChangeSet, StageError
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.sandbox.stages import has_no_room
from byleave_executor.protocol import Overlay

_REMOVE_SECS = 0.005
"""By then the broker has started the next call, if one was waiting, and is idle again."""


class OverlayStage:
    renames_folders = False

    def __init__(self, scratch: Scratch, folder: str, roots: Iterable[str]) -> None:
        """`folder` is an empty one of `scratch`, which the caller removes."""
        self._scratch = scratch
        self._folder = folder
        self._numbers = itertools.count()
        self.roots = outermost(roots)
        self._project: dict[str, Upper] = {}
        self.with_mounts: dict[str, tuple[str, ...]] = {}
        """The folders that `copy_around_mounts` must copy before a job runs, each with the mounts in it."""
        self._copies: dict[str, str] = {}
        waiting = list(self.roots)
        while waiting:
            root = waiting.pop(0)
            self._project[root] = self._upper(root)
            if mounts := mounts_in(root):
                self.with_mounts[root] = mounts
                waiting += filter(os.path.isdir, mounts)
        self._private = {
            target: self._upper(scratch.host_folders[target]) for target in ("/tmp", scratch.home)
        }
        self._started = os.stat(folder).st_ctime_ns

    def copy_around_mounts(self) -> None:
        for root, mounts in self.with_mounts.items():
            self._copies[root] = self._new_folder()
            try:
                copy_around(root, mounts, self._copies[root], self._scratch.give)
            except OSError as error:
                why = f"{root} holds the mount {mounts[0]}, so a stage needs a copy of the rest"
                raise StageError(f"{why}, which failed: {error.strerror or error}.") from None

    def overlays(self, private: Iterable[str]) -> tuple[Overlay, ...]:
        """For one job. Its writes to the scratch folders that `private` names are staged too."""
        for upper in (*self._project.values(), *self._private.values()):
            upper.relock()
        kept = {target: self._private[target] for target in private}
        return tuple(
            Overlay(
                target,
                upper.folder,
                self._new_folder(),
                upper.lower if target in kept else "",
                self._copies.get(target, ""),
            )
            for target, upper in (kept | self._project).items()
        )

    def where(self, path: str) -> str:
        return path

    def plant(self, path: str, content: bytes) -> None:
        """Show `content` at the path of one of the project's files."""
        upper = _holding(path, self._project.values())
        for folder in reversed([each for each in lineage(path) if inside(each, upper.lower)][1:]):
            if not os.path.lexists(made := upper.source(folder)):
                os.close(open_folder(os.path.dirname(made)))  # An earlier job may have left a symlink.
                os.chmod(self._scratch.make(made), stat.S_IMODE(os.stat(folder).st_mode))
        replace_file(upper.source(path), content, os.stat(path).st_mode)
        self._scratch.give(upper.source(path))

    def changes(self) -> ChangeSet:
        return self._read(list(self._project.values()))

    def scratch_changes(self) -> ChangeSet:
        """With the paths of the host folders that stand for /tmp and the home."""
        return self._read(list(self._private.values()))

    def is_full(self) -> bool:
        return has_no_room(self._scratch)

    def is_empty(self) -> bool:
        """A quick look. False may still mean no change."""
        try:
            return all(
                os.stat(upper.folder).st_mode == os.stat(upper.lower).st_mode and _has_no_name(upper.folder)
                for upper in (*self._project.values(), *self._private.values())
            )
        except OSError:
            return False

    def _read(self, uppers: list[Upper]) -> ChangeSet:
        try:
            edits = [edit for upper in uppers for edit in upper.edits()]
        except OSError as error:
            raise StageError(f"Its changes cannot be read: {error.strerror or error}.") from None

        def source(path: str) -> str:
            return _holding(path, uppers).source(path)

        return ChangeSet(edits, source, self._started, tuple(p for upper in uppers for p in upper.specials))

    def _upper(self, lower: str) -> Upper:
        folder = self._new_folder()
        os.chmod(folder, stat.S_IMODE(os.stat(lower).st_mode))  # An overlay's root shows its upper's mode.
        return Upper(folder, lower)

    def _new_folder(self) -> str:
        return self._scratch.make(f"{self._folder}/{next(self._numbers)}")


def _holding(path: str, uppers: Iterable[Upper]) -> Upper:
    return max((upper for upper in uppers if inside(path, upper.lower)), key=lambda upper: len(upper.lower))


def _has_no_name(folder: str) -> bool:
    with os.scandir(folder) as listing:
        return not any(listing)


@asynccontextmanager
async def opened(
    scratch: Scratch, roots: Iterable[str], nursery: trio.Nursery
) -> AsyncIterator[OverlayStage]:
    folder = scratch.make(tempfile.mkdtemp(prefix="stage-", dir=scratch.folder))
    try:
        stage = OverlayStage(scratch, folder, roots)
        if stage.with_mounts:
            await trio.to_thread.run_sync(stage.copy_around_mounts)
        yield stage
    finally:  # The result need not wait for this, which takes as long as the stage is large.
        nursery.start_soon(_remove_soon, scratch, folder)


async def _remove_soon(scratch: Scratch, folder: str) -> None:
    await trio.sleep(_REMOVE_SECS)
    await trio.to_thread.run_sync(scratch.remove, folder)
