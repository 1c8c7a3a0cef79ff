"""A session's private folder: its /tmp, its home, and the folders of single jobs."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec import Struct, field

from byleave_broker.base import folders
from byleave_broker.base.safe_files import named, remove_tree
from byleave_broker.sandbox import lent_names

_LENT = "lent-v1.jsonl"


class Scratch(Struct, frozen=True, eq=False, dict=True, weakref=True):
    folder: str
    cache: str
    """The workspace's lasting caches, which cells see at ~/.cache."""
    owner: tuple[int, int]
    home: str
    _removing: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def lent(self) -> "lent_names.LentNames":
        return lent_names.LentNames(f"{self.folder}/{_LENT}")

    def is_lent(self, path: str) -> bool:
        return "lent" in vars(self) and self.lent.covers(path)

    @property
    def host_folders(self) -> dict[str, str]:
        """The host folder behind each scratch path."""
        home = self.home
        return {"/tmp": f"{self.folder}/tmp", home: f"{self.folder}/home", f"{home}/.cache": self.cache}

    @property
    def stage_cache(self) -> str:
        """What commands whose changes are reviewed have in place of `cache`."""
        return f"{self.cache}-of-stages"

    @property
    def shelf(self) -> str:
        """Hard links to archives of the person's that lie among files which no job may read."""
        return f"{self.cache}-shelf"

    def make(self, path: str) -> str:
        """Make a folder that cells can use."""
        os.makedirs(path, 0o700, exist_ok=True)
        self.give(path)
        return path

    def give(self, path: str) -> None:
        """Make `path` belong to the user that cells run as."""
        if os.geteuid() == 0:
            os.chown(path, *self.owner, follow_symlinks=False)

    @contextmanager
    def subfolder(self, parent: str, name: str, *, make: bool) -> Iterator[str]:
        """A path that leads to that folder, which is no symlink, whatever a job renames meanwhile."""
        path = f"{parent}/{name}"
        if make:
            with suppress(FileExistsError):
                os.mkdir(path)
                self.give(path)
        with named(os.open(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)) as folder:
            yield folder

    def remove(self, folder: str) -> None:
        """Any thread may call it. Two removals at once would move deep folders out of each other's sight."""
        with self._removing:
            remove_tree(folder)

    @contextmanager
    def temporary(self) -> Iterator[str]:
        """A folder for one job."""
        folder = self.make(tempfile.mkdtemp(prefix="job-", dir=self.folder))
        try:
            yield folder
        finally:
            remove_tree(folder)


@contextmanager
def open_scratch(workspace: str, home: str, owner: tuple[int, int]) -> Iterator[Scratch]:
    with own_folder(workspace) as top:
        scratch = Scratch(top, f"{folders.files_state(workspace)}/cache", owner, home)
        for folder in (top, f"{top}/tmp", f"{top}/home", scratch.cache, scratch.shelf):
            scratch.make(folder)
        try:
            yield scratch
        finally:
            _take_back(top)
            scratch.remove(top)
            with suppress(OSError):  # Else the links would keep the space that the person frees.
                for name in os.listdir(scratch.shelf):
                    os.unlink(f"{scratch.shelf}/{name}")


@contextmanager
def own_folder(workspace: str) -> Iterator[str]:
    """A new folder in the state, locked while it is in use. Those that killed sessions left are removed."""
    parent = folders.workspace_state(workspace).with_name("scratch")
    parent.mkdir(mode=0o700, exist_ok=True)
    with locked(str(parent), fcntl.LOCK_EX):
        remove_abandoned(str(parent))
        lock = os.open(folder := tempfile.mkdtemp(dir=parent), os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        remove_tree(folder)
        os.close(lock)


@contextmanager
def locked(folder: str, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _take_back(folder: str) -> None:
    if os.path.exists(record := f"{folder}/{_LENT}"):
        lent_names.take_back(record)


def remove_abandoned(parent: str) -> None:
    for folder in (f"{parent}/{name}" for name in os.listdir(parent)):
        with suppress(BlockingIOError, FileNotFoundError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _take_back(folder)
            remove_tree(folder)
