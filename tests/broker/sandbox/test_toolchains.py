"""Real toolchains in cells, under the dev preset and with no other setting."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.repository import commit, ok, refused

POOL = """
import asyncio, multiprocessing, time
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-4, 9]))
    asyncio.run(asyncio.to_thread(time.sleep, 0.01))
    print("awake")
"""


@pytest.fixture
def dev(project):
    return lambda: project.batch("--policy", "dev")


def put_on_path(project, name):
    found = shutil.which(name)
    assert found, f"This test needs {name} on PATH."
    project.env["PATH"] += f":{Path(found).parent}"


def wheel(project):
    with zipfile.ZipFile(project.root / "plum-1-py3-none-any.whl", "w") as archive:
        archive.writestr("plum.py", "WEIGHT = 42\n")
        archive.writestr("plum-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: plum\nVersion: 1\n")
        archive.writestr(
            "plum-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("plum-1.dist-info/RECORD", "")
    return "plum-1-py3-none-any.whl"


def test_python(project, dev):
    project.write("pool.py", POOL)
    project.write("test_plum.py", "def test_it(tmp_path, capfd):\n    (tmp_path / 'f').touch()\n")
    with dev() as batch:
        assert ok(batch.bash("python3 pool.py")) == "[4, 9]\n" * 3 + "awake\n"
        # pytest's usual temporary folder leads to this very workspace, and so is read-only.
        assert "1 passed" in ok(batch.bash("pytest -q --basetemp $(mktemp -d)"))
        install = f"v/bin/pip install -q --no-index --disable-pip-version-check {wheel(project)}"
        ok(batch.bash(f"python3 -m venv v && {install}"))
        assert ok(batch.bash("v/bin/python -c 'import plum; print(plum.WEIGHT)'")) == "42\n"


def test_uv_and_lasting_caches(project, dev):
    project.write("pyproject.toml", '[project]\nname = "orchard"\nversion = "1"\nrequires-python = ">=3.8"\n')
    with dev() as batch:
        assert ok(batch.bash("uv run -q --offline python -c 'print(6*7)'")) == "42\n"
        ok(batch.bash(f"uv pip install -q --offline {wheel(project)} && .venv/bin/python -c 'import plum'"))
    with dev() as batch:
        assert "CACHEDIR.TAG" in ok(batch.bash("ls $(uv cache dir)"))
    assert not (project.home / ".cache").exists()


def test_scratch_space_is_the_sessions_own(project, dev):
    name = f"crate-count-{os.getpid()}"
    with dev() as batch:
        ok(batch.bash(f"mktemp -d && echo 5 > /tmp/{name} && echo 6 > $HOME/.note && touch /dev/shm/{name}"))
        assert ok(batch.bash(f"cat /tmp/{name} ~/.note")) == "5\n6\n"
    assert not any(map(os.path.exists, (f"/tmp/{name}", f"/dev/shm/{name}", project.home / ".note")))


def test_npm_and_make(project, dev):
    put_on_path(project, "npm")
    project.write(
        "package.json", json.dumps({"name": "orchard", "scripts": {"test": "node --test a.test.js"}})
    )
    project.write(".npmrc", "offline=true\n")
    project.write("a.test.js", "require('node:test')('ripe', () => {})")
    project.write("plum.c", '#include <stdio.h>\nint main(void) { puts("42"); }\n')
    project.write("Makefile", "CC = gcc\nrun: plum\n\t@./plum\n")
    with dev() as batch:
        assert "pass 1" in ok(batch.bash("npm test"))
        assert ok(batch.bash("npm config get update-notifier")) == "false\n"
        assert ok(batch.bash("make -s -j2")) == "42\n"


def test_cargo(project, dev):
    put_on_path(project, "cargo")
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    project.env |= {"RUSTUP_HOME": rustup} if os.path.isdir(rustup) else {}
    project.write("Cargo.toml", '[package]\nname = "orchard"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/lib.rs", "#[test]\nfn ripe() {}\n")
    with dev() as batch:
        assert "1 passed" in ok(batch.bash("cargo test --offline --lib"))


def test_a_commit_runs_pre_commit_hooks_inside(project, dev):
    hook = {"id": "ripe", "name": "ripe", "language": "system", "entry": "sh check.sh", "files": "txt$"}
    config = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    check = '[ -n "$BYLEAVE_CELL" ] && grep -q ripe "$@"\n'
    commit(project, {".pre-commit-config.yaml": config, "check.sh": check, "a.txt": "", ".env": "A=1\n"})
    subprocess.run(
        [sys.executable, "-m", "pre_commit", "install"], cwd=project.root, env=project.env, check=True
    )
    project.write(".env", "A=22\n")
    with dev() as batch:
        assert "Failed" in batch.bash("echo green > a.txt && git commit -am Green")["output"]
        script = "echo ripe > a.txt && git add a.txt && echo later >> a.txt && git commit -m Ripe"
        assert "Passed" in ok(batch.bash(script))
    assert project.git("show", "HEAD:a.txt") == "ripe\n"
    assert project.git("status", "--short") == " M .env\n M a.txt\n"


def test_version_managers_are_found_read_only_and_without_credentials(project, dev):
    programs = {
        ".pyenv/shims/pear": "exec ~/.pyenv/versions/3/bin/pear",
        ".pyenv/versions/3/bin/pear": "echo pyenv",
        ".nvm/versions/node/v1/lib/cli": "echo nvm",
        "conda/envs/a/bin/quince": 'cat "${0%/bin/*}/conda-meta/name"',
        ".cargo/bin/sloe": "echo cargo",
        ".asdf/shims/medlar": "cat ~/.tool-versions",
    }
    texts = {
        "conda/envs/a/conda-meta/name": "conda\n",
        ".nvm/.npmrc": "made-up",
        ".cargo/credentials.toml": "made-up",
        ".tool-versions": "asdf\n",
    }
    for name, text in ({name: f"#!/bin/sh\n{line}\n" for name, line in programs.items()} | texts).items():
        project.write(project.home / name, text).chmod(0o755)
    (project.home / ".local/bin").mkdir(parents=True)
    (project.home / ".local/bin/fig").symlink_to(project.home / ".nvm/versions/node/v1/lib/cli")
    for folder in (".pyenv/shims", ".local/bin", "conda/envs/a/bin", ".cargo/bin", ".asdf/shims"):
        project.env["PATH"] += f":{project.home / folder}"
    with dev() as batch:
        assert ok(batch.bash("pear; fig; quince; sloe; medlar")) == "pyenv\nnvm\nconda\ncargo\nasdf\n"
        assert "made-up" not in batch.bash("cd; for f in .nvm/.npmrc .cargo/cred*; do cat $f; done")["output"]
        assert refused(batch.bash("f=~/.pyenv/shims/new; touch $f")) == [f"{project.home}/.pyenv/shims/new"]


def test_the_environment_is_an_allow_list(project):
    project.env |= {"ORCHARD_ROW": "9", "ORCHARD_TOKEN": "made-up", "CFLAGS": "-O1"}
    policy = project.policy(
        '[environment]\npass = ["ORCHARD_R*"]\nset = { SEASON = "autumn" }', extends="dev"
    )
    result = project.call("bash", policy, command="echo $ORCHARD_ROW/$ORCHARD_TOKEN/$CFLAGS/$SEASON")
    assert ok(result) == "9//-O1/autumn\n"


def test_ssh_starts_whoever_owns_the_systems_settings(project):
    settings = ok(project.call("bash", command="ssh -TG a.example.test"))
    assert "globalknownhostsfile /run/byleave/known_hosts /etc/ssh/ssh_known_hosts\n" in settings


@pytest.mark.parametrize(("host", "preset"), [("full", "dev"), ("full", "review"), ("container", "dev")])
def test_pytest_passes_a_denied_folder_that_stays_unreadable(project, host, preset):
    project.write("the team's keys/conftest.py", "raise SystemExit('read')")
    project.write("tests/test_a.py", "def test_kept(): assert 1\ndef test_left_out(): assert 0\n")
    policy = project.policy('[deny]\nread = ["the team\'s keys/**"]\n', extends=preset)
    with project.on(host).batch("--policy", policy) as batch:
        done = batch.call("exec", command="pytest", args=["-q"], env={"PYTEST_ADDOPTS": "-k kept"})
        assert (done["status"], "1 passed, 1 deselected" in done["output"]) == ("ok", True), done
        assert "SystemExit" not in batch.bash("grep -r . --include=conftest.py .")["output"]
