"""A scratch repository with its own home, and the real `byleave` program to run in it."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from support import forking, measuring

BYLEAVE = str(Path(sys.executable).with_name("byleave"))
_READ_LATE = {"TERM", "NO_COLOR", "PROMPT_TOOLKIT_NO_CPR", "SSL_CERT_FILE", "CURL_CA_BUNDLE"}
"""Variables that are no secrets, and that no import looks at."""


class Project:
    def __init__(self, base):
        self.base = base
        self.root = base / "work"
        self.home = base / "home"
        self.outside = base / "outside"
        for folder in (self.root, self.home, self.outside):
            folder.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.test\n")
        self.env = {
            "HOME": str(self.home),
            "BYLEAVE_HOME": str(base / "byleave"),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin"]),
            **forking.ENVIRONMENT,
            **measuring.ENVIRONMENT,
        }
        self.program = [BYLEAVE]
        self.forks = not os.environ.get("BYLEAVE_TEST_COLD")
        self._usual = {*self.env, *_READ_LATE}
        self.git("init", "-q", "-b", "main")

    def on(self, host):
        """From now on, run as on a kind of host that hosts.py knows. "full" is this one."""
        if host != "full":
            self.program = [sys.executable, "-I", forking.HOSTS, host]
        return self

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def policy(self, rules="", extends="strict"):
        """Write a policy outside the workspace, and give the path for `--policy`."""
        path = self.base / "policy.toml"
        path.write_text(f'version = 1\nextends = "{extends}"\n{rules}')
        return str(path)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.root, env=self.env, text=True)

    def start(self, *args, terminal=None, **options):
        """Start `byleave` with pipes, and with no controlling terminal unless it is given one."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {"cwd": self.root, "env": self.env, "text": True, "start_new_session": True, **pipes}
        others = set(options)
        if terminal is not None:
            defaults["preexec_fn"] = partial(forking.take_terminal, terminal)
            others -= {name for name in pipes if options.get(name) == terminal}
        start = forking.Forked if self._may_fork(others) else subprocess.Popen
        return start([*self.program, *map(str, args)], **defaults | options)

    def _may_fork(self, options):
        """Another program, variable or kind of stream matters from the very start, so it gets a real one."""
        as_usual = self.env.keys() <= self._usual and self.env.items() >= forking.ENVIRONMENT.items()
        is_ours = self.program in ([BYLEAVE], [sys.executable, "-I", forking.HOSTS, "container"])
        return self.forks and as_usual and is_ours and options <= {"cwd"}

    def run(self, *args, input="", **options):
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=150)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def batch(self, *args):
        return Batch(self.start("call", "--batch", *args))

    def call(self, tool, policy="dev", **args):
        """One call in a session of its own. Several calls are quicker through `batch`."""
        with self.batch("--policy", policy) as batch:
            return batch.call(tool, **args)


class Batch:
    """One live `byleave call --batch`. After the `with`, it has `status` and `stderr`."""

    def __init__(self, process):
        self.process = process

    def send(self, tool, **args):
        self.process.stdin.write(json.dumps({"tool": tool, "args": args}) + "\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def call(self, tool, **args):
        self.send(tool, **args)
        return self.receive()

    def bash(self, command, **args):
        return self.call("bash", command=command, **args)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stderr = self.process.communicate(timeout=30)[1]
        finally:
            self.process.kill()
        self.status = self.process.returncode


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
