"""One repository as the workspace and a task each have it."""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from byleave_broker.base.paths import lineage
from byleave_broker.tasks import git_folder
from byleave_broker.tasks.git_folder import Head
from byleave_broker.tasks.task import Task
from byleave_broker.tasks.workbench import GitError, Workbench, new_bench

_NONE = Head("HEAD", "")


class Repository:
    def __init__(self, task: Task, path: str, shared: str, room: str) -> None:
        """`path` is its work tree's, in the workspace. `shared` is the last commit that both sides had."""
        self.path, self._shared, self._room = path, shared, room
        self.in_origin = git_folder.of_workspace(f"{task.origin}/{path}".rstrip("/"))
        self.in_task = git_folder.of_task(f"{task.tree}/{path}", task.tree, task.origin)
        self.origin_head = self.in_origin.head() if self.in_origin else _NONE
        self.task_head = self.in_task.head() if self.in_task else _NONE

    @cached_property
    def bench(self) -> Workbench:
        """It has the commits of both sides."""
        bench = new_bench(self._room, self.in_origin, self.task_head.commit)
        if self.in_task:
            try:
                bench.take(self.in_task, [self.task_head.commit])
            except GitError as error:
                raise GitError(f"The task's commits cannot be read. {error}") from None
            if self._shared and not bench.having([self._shared]):
                with suppress(GitError):
                    bench.take(self.in_task, [self._shared])
        return bench

    @cached_property
    def shared(self) -> str:
        """Nothing if both sides have rewritten it away."""
        is_a_head = self._shared in ("", self.origin_head.commit, self.task_head.commit)
        return self._shared if is_a_head or self.bench.having([self._shared]) else ""

    @cached_property
    def tracked(self) -> set[str]:
        """The files that either side tracks, and their folders."""
        paths = set(self.bench.staged(self.bench.copy_index(self.in_origin)) if self.in_origin else ())
        for commit in {self.shared, self.task_head.commit} - {""}:
            paths.update(
                os.fsdecode(self.bench.git("ls-tree", "-r", "-z", "--name-only", commit)).split("\0")
            )
        return {each for path in paths for each in lineage(path)}

    def ignored(self, work_tree: str, names: Collection[str], users_own: str) -> set[str]:
        """Those of `names` that git ignores and does not track. A folder's name ends in a slash.

        Git sees copies of the folders and their `.gitignore`, since a job's own could be a FIFO or a symlink.
        """
        if self.in_origin:
            own = git_folder.read(f"{self.in_origin.common}/info/exclude")
            (self.bench.folder / "info/exclude").write_bytes(own)
        copy = Path(tempfile.mkdtemp(dir=self.bench.folder))
        for folder in sorted({"", *(each for name in names for each in lineage(os.path.dirname(name)))}):
            with suppress(FileExistsError, NotADirectoryError):  # A folder may be called `.gitignore`.
                (copy / folder).mkdir(exist_ok=True)
                if rules := git_folder.read(os.path.join(work_tree, folder, ".gitignore")):
                    (copy / folder / ".gitignore").write_bytes(rules)
        listed = self.bench.git(
            *("-c", f"core.excludesFile={users_own}", "check-ignore", "--no-index", "-z", "--stdin"),
            given=b"".join(os.fsencode(f"./{name.rstrip('/')}\0") for name in names),
            fine=(0, 1),
            GIT_WORK_TREE=str(copy),
        )
        found = {name[2:] for name in os.fsdecode(listed).split("\0")[:-1]}
        return found and found - self.tracked
