"""Makes one git command read a placeholder in place of each withheld blob.

They are git's own replace refs. They lie in a temporary git folder that is linked to the repository as a
worktree's is, so the repository is not written and no other command sees them.
"""

import contextlib
import ctypes
import hashlib
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator

from byleave_executor.git_shim.repository import Repository
from byleave_executor.git_shim.versions import Version

REFS = "refs/bisect/withheld/"
"""Every version of git keeps the refs under refs/bisect apart for each worktree."""
# The NUL makes a diff binary. Git checks a binary patch against the real blob's id, so no patch can put the
# placeholder in a file or a commit.
_TEXT = "[Byleave withheld this content, since policy denies the file. Blob {}]\n\0"
_OWN = ("HEAD", "reftable", "refs/bisect", "refs/worktree", "refs/rewritten", "logs/HEAD")
_NOT_LINKED = ("HEAD", "reftable", "refs", "logs", "commondir", "gitdir", "index")
_IN_OPEN = 0x20


class Placeholders:
    def __init__(self, repository: Repository, folder: str) -> None:
        self._repository, self._folder, self._objects = repository, f"{folder}/git", f"{folder}/objects"
        self._paths: dict[str, set[str]] = {}
        self._events = -1
        self.options = [f"--git-dir={self._folder}", "-c", "core.useReplaceRefs=true"]
        if repository.top:
            self.options.append(f"--work-tree={repository.top}")
        others = os.environ.get("GIT_ALTERNATE_OBJECT_DIRECTORIES")
        self.env = {name: value for name, value in os.environ.items() if name != "GIT_NO_REPLACE_OBJECTS"} | {
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(filter(None, (self._objects, others))),
            "GIT_REPLACE_REF_BASE": REFS,
            "GIT_INDEX_FILE": os.environ.get("GIT_INDEX_FILE") or repository.index,
            "GIT_IMPLICIT_WORK_TREE": "0",
        }

    def make(self, withheld: set[Version], *, empty: bool, with_the_users: bool) -> None:
        self._link()
        replaced = {}
        if with_the_users:
            listed = self._repository.must(
                "for-each-ref", "--format=%(refname) %(objectname)", "refs/replace"
            )
            replaced = dict(line.removeprefix("refs/replace/").split() for line in listed.splitlines())
        for blob, path in withheld:
            replaced[blob] = self._store("" if empty else _TEXT.format(blob), sha256=len(blob) == 64)
            self._paths.setdefault(replaced[blob], set()).add(path)
        updates = "".join(f"update {REFS}{name} {new}\n" for name, new in replaced.items())
        quietly = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsync=none")
        self._repository.must(*self.options, *quietly, "update-ref", "--stdin", stdin=updates, env=self.env)
        self._watch()

    def read_by_git(self) -> set[str]:
        """The paths whose placeholder was opened. All of them, if that could not be watched."""
        if self._events < 0:
            return set[str]().union(*self._paths.values())
        events = b""
        with contextlib.suppress(BlockingIOError):
            while True:
                events += os.read(self._events, 1 << 20)
        opened = set(map(os.fsdecode, re.findall(rb"[0-9a-f]{38,62}", events)))
        return {path for name, paths in self._paths.items() if name[2:] in opened for path in paths}

    def _link(self) -> None:
        real, folder = self._repository.folder, self._folder
        for each in (f"{folder}/refs", f"{folder}/logs", self._objects):
            os.makedirs(each)
        with open(f"{folder}/commondir", "wb") as file:
            file.write(os.fsencode(self._repository.common))
        for name in os.listdir(real):
            if name not in _NOT_LINKED:
                os.symlink(f"{real}/{name}", f"{folder}/{name}")
        for name in _OWN:
            if os.path.isdir(f"{real}/{name}"):
                shutil.copytree(f"{real}/{name}", f"{folder}/{name}")
            elif os.path.lexists(f"{real}/{name}"):
                shutil.copyfile(f"{real}/{name}", f"{folder}/{name}", follow_symlinks=False)

    def _store(self, text: str, *, sha256: bool) -> str:
        data = f"blob {len(text)}\0{text}".encode()
        name = hashlib.new("sha256" if sha256 else "sha1", data).hexdigest()
        os.makedirs(f"{self._objects}/{name[:2]}", exist_ok=True)
        with open(f"{self._objects}/{name[:2]}/{name[2:]}", "wb") as file:
            file.write(zlib.compress(data))
        return name

    def _watch(self) -> None:
        libc = ctypes.CDLL(None)
        events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        folders = (os.fsencode(f"{self._objects}/{name}") for name in os.listdir(self._objects))
        if all(libc.inotify_add_watch(events, folder, _IN_OPEN) >= 0 for folder in folders):
            self._events = events


@contextlib.contextmanager
def open_placeholders(repository: Repository) -> Iterator[Placeholders]:
    with tempfile.TemporaryDirectory() as folder:
        yield Placeholders(repository, folder)
