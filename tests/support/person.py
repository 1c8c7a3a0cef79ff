"""A second writer in the workspace, who edits, switches branch and commits while jobs run."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from support.repository import branch, commit


class Person:
    """Works within the `with`. Each round checks that nobody has touched the work so far."""

    NAMES = (".git", "mine", ".github")
    """All that the person has at the workspace's top."""

    def __init__(self, project):
        self._project, self._pool = project, ThreadPoolExecutor(1)
        self._commits = {"main": 1, "other": 2}
        commit(project, {"mine/notes": "1"})
        branch(project, "other", {".github/workflows/ci.yml": "on: push\n", "mine/notes": "2"})
        self._on = "main"

    def check(self):
        git = self._project.git
        assert git("status", "--short", "--branch", "--", *self.NAMES[1:]) == f"## {self._on}\n"
        assert {name: int(git("rev-list", "--count", name)) for name in self._commits} == self._commits
        assert (self._project.root / "mine/notes").read_text() == str(self._commits[self._on])

    def _work(self):
        for name in itertools.cycle(["other", "main"]):
            self._project.git("switch", "-q", name)
            self._on = name
            self._commits[name] += 1
            count = self._commits[name]
            commit(self._project, {"mine/notes": str(count), f"mine/{count}/.envrc": name})
            self.check()
            if self._enough:
                return
            time.sleep(0.05)

    def __enter__(self):
        self._enough = False
        self._working = self._pool.submit(self._work)
        return self

    def __exit__(self, *_):
        self._enough = True
        self._working.result()
