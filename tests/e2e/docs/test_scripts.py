"""The README's two commands, in a copy of the scripts, on a PATH whose installers only take notes."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
REAL = ("bash", "cat", "chmod", "dirname", "ldconfig", "mkdir", "readlink", "sh", "sha256sum", "unshare")
NEEDED = (
    "cargo",
    "chromium",
    "curl",
    "gcc",
    "git",
    "gpg",
    "make",
    "node",
    "npm",
    "python3",
    "rg",
    "ssh-agent",
)
MAKES_A_VENV = """mkdir -p .venv/bin
for name in python pytest byleave; do
    printf '#!/bin/sh\\necho %s "$@"; exit 3' $name > .venv/bin/$name; chmod +x .venv/bin/$name
done"""


class Machine:
    def __init__(self, folder):
        self.programs, self.checkout, self.log = folder / "bin", folder / "a checkout", folder / "log"
        self.programs.mkdir()
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        for name in ("pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.checkout)
        for name in REAL:
            (self.programs / name).symlink_to(shutil.which(name, path="/usr/bin:/bin:/sbin"))
        for name in NEEDED:
            self.add(name)
        self.add("apt-get", f'echo apt-get "$@" >> {self.log}')
        self.add("uv", f"echo uv $1 >> {self.log}\n{MAKES_A_VENV}")

    def add(self, name, body=""):
        (self.programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.programs / name).chmod(0o755)

    def run(self, script, *args, user=0):
        self.log.write_text("")
        argv = ["unshare", f"--map-user={user}", self.checkout / "scripts" / script, *args]
        done = subprocess.run(argv, env={"PATH": str(self.programs)}, capture_output=True, text=True)
        return done, self.log.read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_only_what_is_missing_is_installed_and_arguments_go_on(machine):
    (machine.programs / "rg").unlink()
    done, log = machine.run("test", "-k", "a or b")
    assert (done.returncode, done.stdout) == (3, "pytest -n auto -k a or b\n")
    installs = "apt-get install -y -qq --no-install-recommends ripgrep"
    assert log == ["apt-get update -qq", installs, "uv venv", "uv pip"]
    machine.add("rg")
    assert machine.run("test", user=1000)[1] == []
    (machine.checkout / "constraints.txt").write_text("")
    assert machine.run("test")[1] == ["uv pip"]


def test_running_byleave_needs_none_of_the_tests_programs(machine):
    (machine.programs / "chromium").unlink()
    done, log = machine.run("byleave", "demo", user=1000)
    assert (done.stdout, log) == ("byleave demo\n", ["uv venv", "uv pip"])


def test_an_ordinary_user_goes_through_sudo_or_is_told_what_to_run(machine):
    (machine.programs / "rg").unlink()
    done, log = machine.run("test", user=1000)
    assert (done.returncode, done.stdout, log) == (1, "", [])
    assert "no sudo" in done.stderr and "apt-get install" in done.stderr and "ripgrep" in done.stderr
    machine.add("sudo", f'echo sudo >> {machine.log}; exec "$@"')
    assert machine.run("test", user=1000)[1][:2] == ["sudo", "apt-get update -qq"]
