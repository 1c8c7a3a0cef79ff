"""Lets a command write one exact file, and nothing beside it.

A missing file takes no mount, and a mounted one cannot be replaced by rename. So the command gets a
scratch folder at the parent's path, and only the granted names are copied out afterwards.

Other jobs may be changing the real folder meanwhile, so it is reached only through descriptors, and no
symlink in it is followed.
"""

import errno
import filecmp
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from byleave_broker.base.safe_files import named, open_folder, remove_tree
from byleave_broker.sandbox.paths import Paths, nearest_folder
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.protocol import Bind
from byleave_policies.model import Guard

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Outbox(Struct, frozen=True):
    folder: str
    """The real parent."""
    box: str
    names: tuple[str, ...]
    """The granted paths, relative to both."""
    existed: frozenset[str]
    owner: tuple[int, int]

    def deliver(self, spare_for: Callable[[str], str]) -> None:
        """Bring the granted names out. Nothing of the job is running any more."""
        with named(open_folder(self.folder)) as folder:
            for name in self.names:
                self._deliver(name, folder, spare_for)

    def _deliver(self, name: str, folder: str, spare_for: Callable[[str], str]) -> None:
        source, target = f"{self.box}/{name}", f"{folder}/{name}"
        if os.path.realpath(source) != source:
            raise OSError(f"{self.folder}/{name} was made a symlink, which is never copied out")
        if not os.path.exists(source):
            if name in self.existed:
                os.unlink(target)
            return
        if not (os.path.isfile(source) or os.path.isdir(source)):
            raise OSError(f"{self.folder}/{name} is neither a file nor a folder")
        if name in self.existed and _same(source, target):
            return
        for path in _parents_and_contents(self.box, name):
            if not os.path.islink(path):
                os.chmod(path, os.lstat(path).st_mode & 0o777)  # No setuid bit leaves a cell.
        self._place(source, name, folder, spare_for)

    def _place(self, source: str, name: str, folder: str, spare_for: Callable[[str], str]) -> None:
        """Move it in whole, with the folders that lead to it, in one rename."""
        steps, above = name.split("/"), self.folder
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                while steps[1:]:
                    folder = stack.enter_context(named(os.open(f"{folder}/{steps[0]}", _FOLDER)))
                    above = os.path.join(above, steps.pop(0))
            spare = f"{folder}/{spare_for(os.path.join(above, steps[0]))}"
            stack.callback(remove_tree, spare)
            landing = inner = stack.enter_context(self._new_folder(spare))
            for step in steps[:-1]:
                inner = stack.enter_context(self._new_folder(f"{inner}/{step}"))
            try:
                os.rename(source, f"{inner}/{steps[-1]}")
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self._copy(source, f"{inner}/{steps[-1]}")
            os.rename(f"{landing}/{steps[0]}", f"{folder}/{steps[0]}")

    @contextmanager
    def _new_folder(self, path: str) -> Iterator[str]:
        os.mkdir(path)
        with named(os.open(path, _FOLDER)) as folder:
            self._give(folder)
            yield folder

    def _copy(self, source: str, target: str) -> None:
        """shutil would follow a symlink that appears at `target`."""
        if os.path.islink(source):
            os.symlink(os.readlink(source), target)
        elif os.path.isdir(source):
            with self._new_folder(target) as folder:
                for name in os.listdir(source):
                    self._copy(f"{source}/{name}", f"{folder}/{name}")
                shutil.copystat(source, folder)
        else:
            with named(os.open(target, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)) as file:
                shutil.copy2(source, file)
                self._give(file)

    def _give(self, held: str) -> None:
        if os.geteuid() == 0:
            os.chown(held, *self.owner)


def for_one_job(profile: Profile, binds: list[Bind], stack: ExitStack) -> tuple[Profile, list[Outbox]]:
    """With `profile` as it makes room for them. Their folders and an empty home are added to `binds`.

    All go when `stack` closes.
    """
    guards: dict[str, Guard] = dict.fromkeys(profile.deny_write, "seal")
    guards.update(dict.fromkeys(profile.deny_read, "mask"))
    scratch, paths = profile.scratch, Paths(set(profile.read), set(profile.write), guards)
    folder = stack.enter_context(scratch.temporary())
    outboxes = open_outboxes(profile.write_files, paths, scratch, folder)
    binds += [Bind(each.box, each.folder, writable=True) for each in outboxes]
    if profile.home not in {*paths.read, *paths.write, *(each.folder for each in outboxes)}:
        binds.append(Bind(scratch.make(f"{folder}/home"), profile.home, writable=True))
    seals, masks = (
        tuple(sorted(p for p in paths.guards if paths.guards[p] == kind)) for kind in ("seal", "mask")
    )
    return replace(profile, read=tuple(sorted(paths.read)), deny_write=seals, deny_read=masks), outboxes


def open_outboxes(files: Iterable[str], paths: Paths, scratch: Scratch, job_folder: str) -> list[Outbox]:
    """An outbox for the folder of each of `files`. `paths` is changed to make room for them."""
    wanted = defaultdict(list)
    for path in files:
        folder = nearest_folder(os.path.dirname(path))
        wanted[folder].append(os.path.relpath(path, folder))
    outboxes = []
    for number, (folder, names) in enumerate(wanted.items()):
        box = scratch.make(f"{job_folder}/outbox-{number}")
        for lead in {os.path.dirname(name) for name in names if "/" in name}:
            for count in range(lead.count("/") + 1):
                scratch.make("/".join([box, *lead.split("/")[: count + 1]]))
        with named(open_folder(folder)) as real:
            existed = frozenset(name for name in names if _copy_in(real, name, box))
            _make_room(paths, folder, real, box, names)
        for name in existed:
            scratch.give(f"{box}/{name}")
        outboxes.append(Outbox(folder, box, tuple(names), existed, scratch.owner))
    return outboxes


def _copy_in(folder: str, name: str, box: str) -> bool:
    """Whether there was a regular file to copy. A name of several steps lies in a missing folder."""
    if "/" not in name:
        with (
            suppress(FileNotFoundError),
            named(os.open(f"{folder}/{name}", os.O_PATH | os.O_NOFOLLOW)) as file,
        ):
            if stat.S_ISREG(os.stat(file).st_mode):
                shutil.copy2(file, f"{box}/{name}")
                return True
    return False


def _make_room(paths: Paths, folder: str, real: str, box: str, names: list[str]) -> None:
    """`box` will be at `folder`, so what the job could see there is shown again, read-only."""
    for name in names:
        paths.guards.pop(f"{folder}/{name}", None)
        paths.read.discard(f"{folder}/{name}")
    if paths.shows(folder) and not paths.hides(folder):
        for entry in os.scandir(real):
            if entry.is_symlink() and entry.name not in names:
                os.symlink(os.readlink(entry), f"{box}/{entry.name}")
            elif entry.name not in names:
                paths.read.add(os.path.join(folder, entry.name))
    paths.guards.pop(folder, None)
    paths.read.discard(folder)


def _same(source: str, target: str) -> bool:
    return os.lstat(source).st_mode == os.lstat(target).st_mode and filecmp.cmp(source, target, shallow=False)


def _parents_and_contents(top: str, name: str) -> Iterator[str]:
    steps = name.split("/")
    yield from ("/".join([top, *steps[: count + 1]]) for count in range(len(steps)))
    for folder, folders, files in os.walk(f"{top}/{name}"):
        yield from (f"{folder}/{each}" for each in (*folders, *files))
