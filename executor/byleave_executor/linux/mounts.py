"""Masks, seals and pins in a cell's tree. Every step goes by handle, and follows no symlink."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from byleave_executor.linux import kernel

HIDDEN = "/dev/.byleave"
"""A folder of mode 000 on a read-only mount, so no job can enter it."""

PLAIN = kernel.NO_SETUID | kernel.NO_DEVICES
SEALED = PLAIN | kernel.READ_ONLY
GONE = (FileNotFoundError, NotADirectoryError)


class held(int):
    """A descriptor that its `with` closes. A cell's set-up has hundreds, and `contextmanager` is slow."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


def is_folder(handle: int) -> bool:
    return stat.S_ISDIR(os.fstat(handle).st_mode)


def folders_between(top: str, path: str) -> Iterator[str]:
    """The ancestors of `path` that lie in `top`, outermost first."""
    end = len(top)
    while (end := path.find("/", end + 1)) > 0:
        yield path[:end]


def file_mount(folder: int, name: str, text: str, mode: int) -> int:
    """Make a file in an attached folder of our own. Gives a read-only mount of it, not yet attached."""
    with open(os.open(name, os.O_WRONLY | os.O_CREAT, mode, dir_fd=folder), "wb") as file:
        file.write(os.fsencode(text))
        os.fchmod(file.fileno(), mode)
    with held(kernel.open_exact(name, folder)) as handle:
        return kernel.copy_mount(handle, SEALED)


class Tree:
    """A cell's mounts. Paths are as the cell sees them."""

    def __init__(self, root: int) -> None:
        self.root = root

    def open(self, path: str) -> int:
        return kernel.open_exact(path[1:] or ".", self.root)

    def attach(self, mount: int, path: str) -> None:
        with held(self.open(path)) as target:
            kernel.attach(mount, target)

    def bind(self, source: str, path: str, attributes: int) -> None:
        with held(self.open(source)) as handle, held(kernel.copy_mount(handle, attributes)) as mount:
            self.attach(mount, path)

    def mask(self, path: str) -> None:
        with held(self.open(path)) as target:
            blank = f"{HIDDEN}/folder" if is_folder(target) else f"{HIDDEN}/file"
            with held(self.open(blank)) as handle, held(kernel.copy_mount(handle, SEALED)) as mount:
                kernel.attach(mount, target)

    def stand_in(self, path: str, text: str) -> None:
        """For a live cell, whose own folders can no longer be written."""
        with held(kernel.new_mount("tmpfs", PLAIN, mode="0")) as folder:
            self.attach(folder, f"{HIDDEN}/pins")
            with held(file_mount(folder, "text", text, 0o444)) as mount:
                self.attach(mount, path)

    def seal(self, path: str) -> None:
        self.bind(path, path, SEALED)

    def pin(self, folders: Iterable[str]) -> None:
        """Make renaming or removing these fail with EBUSY.

        The kernel refuses that for a mount point anywhere in the namespace. So a bind of each is
        stacked out of sight, and is the mount point of the next. The visible tree gets no new boundary.
        """
        for folder in (*folders, f"{HIDDEN}/folder"):
            with suppress(*GONE):
                self.bind(folder, f"{HIDDEN}/pins", SEALED)


def remask(masks: list[str], seals: list[str], stand_ins: dict[str, str], under: str) -> None:
    """From inside a live cell's namespace, guard paths that are new or were replaced outside."""
    tree = Tree(os.open("/", os.O_PATH))
    blank = os.stat(HIDDEN).st_dev
    for path in sorted({*masks, *seals}):
        with suppress(*GONE), held(tree.open(path)) as handle:
            read_only = os.fstatvfs(handle).f_flag & os.ST_RDONLY
            if os.fstat(handle).st_dev == blank or (read_only and path not in masks):
                continue
            if not read_only:
                tree.pin(folders_between(under, path))
            if path in stand_ins and not is_folder(handle):
                tree.stand_in(path, stand_ins[path])
            else:
                (tree.mask if path in masks else tree.seal)(path)
