"""Makes a job's changes to the tree, each on the handle that was checked, and logs them.

Mounts and Landlock hold the cell as they hold the job, so it can do nothing that the job could not. Where
there are no mounts, `Walls` has their masks and seals.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from byleave_executor.change_log import CannotKeep, Spot
from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.linux.supervised.oversight import Oversight
from byleave_executor.linux.supervised.shared_files import SharedFiles, part
from byleave_executor.linux.supervised.walls import MASK, Walls

MAX_SHOWN = 1 << 16
"""Of a file that the broker judges by its content."""
MAX_COMPARED = 16 << 20


class Refused(OSError):
    """A rule is against it. The job sees what it would see at a sealed path."""

    number = errno.EROFS

    def __init__(self, path: str) -> None:
        super().__init__(self.number, os.strerror(self.number), path)


class Masked(Refused):
    number = errno.EACCES


class NeedsContent(Refused):
    """It is refused unless the broker finds its content harmless."""


class Changes:
    def __init__(self, oversight: Oversight, walls: Walls) -> None:
        self._oversight, self._walls = oversight, walls
        self._placed: set[int] = set()
        """The inodes of the protected files that we made, on which the job has no descriptor."""
        self._shared = SharedFiles(oversight.roots)

    def open(self, spot: Spot, flags: int, mode: int) -> int:
        flags |= os.O_NOFOLLOW | os.O_NOCTTY | os.O_NONBLOCK
        found = spot.status()
        if found and flags & os.O_CREAT and flags & os.O_EXCL:
            raise fail(errno.EEXIST)
        if not found and not flags & os.O_CREAT:
            raise fail(errno.ENOENT)
        changes = not found or (stat.S_ISREG(found.st_mode) and flags & (os.O_ACCMODE | os.O_TRUNC))
        if not (changes and self._oversight.covers(spot.path)):
            self.require_shown(spot)
            return os.open(spot.name, flags, mode, dir_fd=spot.folder)
        self._check(spot, "file")
        if found:
            return self._open_existing(spot, found, flags, mode)
        try:
            return self._oversight.log.create(spot, flags, mode)
        except FileExistsError:  # Somebody else has just made it.
            return self.open(spot, flags, mode)

    def make(self, spot: Spot, kind: str, act: Callable[[], object], target: str | None = None) -> None:
        """`target` is a symlink's."""
        if spot.status():
            raise fail(errno.EEXIST)
        self._change(spot, kind, act, target)

    def set_mode(self, spot: Spot, found: os.stat_result, act: Callable[[], object]) -> None:
        if not self._oversight.covers(spot.path):
            act()
            return
        self._check(spot, "nothing")
        is_shared = _has_several_names(found) and self._oversight.log.follows(spot.path)
        self._logged([*(self._other_names(spot, found) if is_shared else ()), spot], act)

    def set_mode_if_open(self, path: str, found: os.stat_result, act: Callable[[], object]) -> bool:
        """A file that the job is writing needs no line in the log, which tells of it once it is closed."""
        if self._oversight.log.open_files.get(path) != found.st_ino or found.st_nlink != 1:
            return False
        self._check(Spot(kernel.HERE, path, path), "nothing")
        act()
        return True

    def remove(self, spot: Spot, name: str, *, folder: bool) -> None:
        """`name` is that of `spot`, with the slash that the job put after it."""
        if not spot.status():
            raise fail(errno.ENOENT)
        self._change(spot, "nothing", lambda: (os.rmdir if folder else os.unlink)(name, dir_fd=spot.folder))

    def link(self, source: Spot, target: Spot) -> None:
        def act() -> None:
            name = source.name or f"/proc/self/fd/{source.folder}"
            folders = {"src_dir_fd": source.folder, "dst_dir_fd": target.folder}
            os.link(name, target.name, follow_symlinks=not source.name, **folders)

        found = source.status() if source.name else os.fstat(source.folder)
        if found is None:
            raise fail(errno.ENOENT)
        is_covered, log = self._oversight.covers(source.path), self._oversight.log
        self.require_shown(source)
        if is_covered != self._oversight.covers(target.path) and not target.status():
            raise fail(errno.EXDEV)  # As between two mounts.
        if found.st_nlink and is_covered:
            # Through the new name, a job could change the file unseen. Programs copy it instead.
            is_hidden = log.follows(source.path) and not log.follows(target.path) and not log.is_new(source)
            is_sealed = self._walls.at(source.path)
            if not source.name or is_hidden or is_sealed or self._oversight.permit(source, "file") != "yes":
                raise fail(errno.EXDEV)
            self._shared.note_names(found, source.path, target.path)
        self.make(target, _kind(found), act)
        if is_covered and (source.path in log.open_files or not source.name):
            log.opened(target.path, found.st_ino)

    def rename(self, source: Spot, target: Spot, flags: int) -> None:
        def act() -> None:
            kernel.rename(source.folder, source.name, target.folder, target.name, flags)

        if (found := source.status()) is None:
            raise fail(errno.ENOENT)
        covered = self._oversight.covers(source.path), self._oversight.covers(target.path)
        if not any(covered):
            return act()
        if not all(covered):
            raise fail(errno.EXDEV)
        if flags & ~kernel.NO_REPLACE:
            raise fail(errno.EINVAL)  # As on a filesystem that cannot swap two names.
        if (there := target.status()) and flags:
            raise fail(errno.EEXIST)
        if target.path.startswith(f"{source.path}/"):
            raise fail(errno.EINVAL)
        if source.path.startswith(f"{target.path}/"):
            raise fail(errno.ENOTEMPTY)
        if there and os.path.samestat(there, found):
            return None  # Two names of one file both stay.
        if there and stat.S_ISDIR(there.st_mode) != stat.S_ISDIR(found.st_mode):
            raise fail(errno.EISDIR if stat.S_ISDIR(there.st_mode) else errno.ENOTDIR)
        for spot in (source, target):
            self.require_shown(spot)
        if stat.S_ISREG(found.st_mode) and self._oversight.permit(target, "file") != "yes":
            return self._rename_onto_protected(source, target)
        return self._move(source, target, list(_tree(source, found)), act)

    def place(self, spot: Spot, content: bytes, mode: int) -> None:
        """Make a protected file, if the broker finds it harmless. The job never holds the file itself."""
        self._require_open(spot)
        if len(content) > MAX_SHOWN or self._oversight.permit(spot, "file", os.fsdecode(content)) != "yes":
            raise Refused(spot.path)

        def act() -> None:
            spare = self._oversight.log.spare_for(spot.path)
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(spare, flags, dir_fd=spot.folder), "wb") as file:
                    os.fchmod(file.fileno(), mode)
                    file.write(content)
                    self._placed.add(os.fstat(file.fileno()).st_ino)
                os.rename(spare, spot.name, src_dir_fd=spot.folder, dst_dir_fd=spot.folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(spare, dir_fd=spot.folder)

        self._logged([spot], act)

    def require_shown(self, spot: Spot) -> None:
        """Before anything that reads what is at `spot`."""
        self._guard(spot)

    def _require_open(self, spot: Spot) -> None:
        if self._guard(spot):
            raise Refused(spot.path)

    def _guard(self, spot: Spot) -> str:
        if (guard := self._walls.of_spot(spot)) == MASK:
            raise Masked(spot.path)
        return guard

    def _open_existing(self, spot: Spot, found: os.stat_result, flags: int, mode: int) -> int:
        """A write changes the file under each of its names, so all are logged."""
        log, others = self._oversight.log, self._other_names(spot, found) if found.st_nlink > 1 else []
        must_part = len(others) + 1 < found.st_nlink
        spots, begun = [spot] if must_part else [*others, spot], 0
        try:
            for each in spots:
                log.before(each)
                begun += 1
            if must_part:
                os.close(os.open(spot.name, flags & ~os.O_TRUNC, mode, dir_fd=spot.folder))
                part(spot, log.spare_for(spot.path), empty=bool(flags & os.O_TRUNC))
            descriptor = os.open(spot.name, flags, mode, dir_fd=spot.folder)
        except (OSError, CannotKeep):
            for each in spots[:begun]:
                self._leave(each)
            raise
        for each in spots:
            log.opened(each.path, os.fstat(descriptor).st_ino)
        return descriptor

    def _other_names(self, spot: Spot, found: os.stat_result) -> list[Spot]:
        """Those that the job may write too."""
        others = (
            each for each in self._shared.other_names(spot.path, found) if not self._walls.at(each.path)
        )
        return [each for each in others if self._oversight.permit(each, "file") == "yes"]

    def _rename_onto_protected(self, source: Spot, target: Spot) -> None:
        if (content := read(source)) is None:
            raise Refused(target.path)
        self._check(source, "nothing")
        if content != read(target):  # A formatter that changes nothing gets through.
            self.place(target, content, stat.S_IMODE(os.stat(source.name, dir_fd=source.folder).st_mode))
        self.remove(source, source.name, folder=False)

    def _move(
        self, source: Spot, target: Spot, tree: list[tuple[str, os.stat_result]], act: Callable[[], None]
    ) -> None:
        log = self._oversight.log
        for rest, found in tree:
            old, new = _below(source, rest), _below(target, rest)
            self._check(old, "nothing")
            try:
                self._check(new, _kind(found))
            except NeedsContent:
                # Of a file that the job made, it may still hold a descriptor.
                content = read(old) if found.st_ino in self._placed and log.is_new(old) else None
                if content is None or self._oversight.permit(new, "file", os.fsdecode(content)) != "yes":
                    raise
        still_open = [(rest, found) for rest, found in tree if source.path + rest in log.open_files]

        def move() -> None:
            act()
            for rest, found in still_open:
                log.drop_open(source.path + rest)
                log.opened(target.path + rest, found.st_ino)

        self._logged([_below(spot, rest) for spot in (source, target) for rest, _ in tree], move)
        for rest, found in tree:
            if _has_several_names(found):
                self._shared.note_names(found, target.path + rest)

    def _check(self, spot: Spot, kind: str, content: str | None = None) -> None:
        self._require_open(spot)
        if (answer := self._oversight.permit(spot, kind, content)) != "yes":
            raise (NeedsContent if answer == "show" else Refused)(spot.path)

    def _change(self, spot: Spot, kind: str, act: Callable[[], object], content: str | None = None) -> None:
        if self._oversight.covers(spot.path):
            self._check(spot, kind, content)
            self._logged([spot], act)
        else:
            act()

    def _logged(self, spots: list[Spot], act: Callable[[], object]) -> None:
        begun = 0
        try:
            for spot in spots:
                self._oversight.log.before(spot)
                begun += 1
            act()
        finally:
            for spot in spots[:begun]:
                self._leave(spot)

    def _leave(self, spot: Spot) -> None:
        """A file that the job still has open is noted once it is closed."""
        log = self._oversight.log
        if spot.path in log.open_files:
            with suppress(OSError):
                if (found := spot.status()) and found.st_ino == log.open_files[spot.path]:
                    return
        log.after(spot)


def read(spot: Spot) -> bytes | None:
    """The content of a regular file that is small enough to compare."""
    with suppress(OSError), open(spot.open(), "rb") as file:
        if stat.S_ISREG((found := os.fstat(file.fileno())).st_mode) and found.st_size <= MAX_COMPARED:
            return file.read(MAX_COMPARED)
    return None


def _has_several_names(found: os.stat_result) -> bool:
    return found.st_nlink > 1 and stat.S_ISREG(found.st_mode)


def _below(top: Spot, rest: str) -> Spot:
    return Spot(top.folder, top.name + rest, top.path + rest)


def _kind(found: os.stat_result) -> str:
    return "folder" if stat.S_ISDIR(found.st_mode) else "link" if stat.S_ISLNK(found.st_mode) else "file"


def _tree(top: Spot, found: os.stat_result) -> Iterator[tuple[str, os.stat_result]]:
    """All that moves with `top`, each as the rest of its path. What cannot be listed cannot be checked."""
    waiting = [("", found)]
    while waiting:
        rest, found = waiting.pop()
        yield rest, found
        if stat.S_ISDIR(found.st_mode):
            with held(_below(top, rest).open()) as folder, os.scandir(folder) as entries:
                waiting += [(f"{rest}/{each.name}", each.stat(follow_symlinks=False)) for each in entries]
