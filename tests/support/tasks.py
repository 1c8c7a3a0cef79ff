"""A task, driven through the real program. `edit` stands in for an agent where no cell is under test."""

import json
import subprocess
from pathlib import Path


class Task:
    def __init__(self, project, name="t", *options):
        self.project, self.name, self.options = project, name, options

    def session(self, *options):
        return self.project.batch("--task", self.name, *self.options, *options)

    def bash(self, command, *options):
        with self.session(*options) as session:
            result = session.bash(command)
        assert result["status"] == "ok", result
        return result["output"]

    def do(self, verb, *args):
        return self.project.run("task", verb, self.name, *args)

    def json(self, verb, *args):
        return json.loads(self.do(verb, *args, "--json").stdout)

    @property
    def tree(self):
        [found] = (self.project.base / "byleave/state").glob(f"*/tasks/{self.name}/tree/*")
        return found

    def edit(self, script):
        return shell(self.project, script, self.tree)


def shell(project, script, folder=None):
    return subprocess.check_output(
        ["bash", "-ec", script], cwd=folder or project.root, env=project.env, text=True
    )


def snapshot(folder):
    """Every file and link, with git's own."""
    paths = (path for path in Path(folder).rglob("*") if path.is_symlink() or not path.is_dir())
    return {str(p): p.readlink() if p.is_symlink() else (p.stat().st_mode, p.read_bytes()) for p in paths}


def started(project, script=""):
    """A task of a repository with one commit, and whatever `script` adds."""
    shell(project, f"seq 1 20 > a.txt; echo b > b.txt; git add .; git commit -qm first; {script or ':'}")
    task = Task(project)
    assert project.run("call", "--task", "t", "ls").returncode == 0
    return task
