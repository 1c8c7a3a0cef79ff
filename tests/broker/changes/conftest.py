import subprocess
import time
from contextlib import closing

import pytest

from byleave_broker.changes.undo import package_file
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.log import Record
from byleave_executor.change_log import CannotKeep
from byleave_executor.job_log import JobLog
from support.trees import tree


@pytest.fixture(autouse=True)
def _state_of_project(project, monkeypatch):
    """Code that a test calls directly shares its state folder with the `byleave` that it starts."""
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])


@pytest.fixture
def trusting(project):
    """A policy that stages every command and allows its writes."""
    return project.policy('[allow]\nwrite = ["**"]\n', extends="review")


@pytest.fixture
def store(project):
    with closing(History(str(project.root))) as store:
        yield store


@pytest.fixture
def logged(store):
    """Runs a script with no sandbox and logs it as a call. What cannot be kept counts as agreed to."""

    def paths():
        return {f"{store.workspace}/{name}" for name in tree(store.workspace, reads=False)}

    def run(script, id="c1"):
        writing, old = store.begin(Record(id, time.time(), "exact")), paths()
        writing.writer = JobLog(
            writing.descriptor, [store.workspace], begin_packages=lambda: package_file.begin(writing)
        )
        for path in sorted(old):
            try:
                writing.before([path])
            except CannotKeep:
                writing.writer.unkept.add(path)
                writing.before([path])
        subprocess.run(["sh", "-ec", script], cwd=store.workspace, check=True)
        writing.writer.added(sorted(paths() - old))
        writing.after(sorted(paths() | old))
        writing.end()
        return writing

    return run
