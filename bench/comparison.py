"""Runs the same everyday commands in each sandbox, for docs/comparison.md.

    python bench/comparison.py PEERS

Run it as an ordinary user, in a network namespace that has only loopback. PEERS is the folder of peers.py,
and `claude` and `codex` are on PATH. The commands touch only a scratch home and a server that this script
starts. That home lies in the current folder, since some sandboxes treat /tmp specially.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from clients.codex import QUIET_CODEX
from harness import BYLEAVE
from peers import RUNTIME_SETTINGS

from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say

COMMANDS = {
    "edit a project file": "echo new > note.txt",
    "commit": "git -c user.name=Ada -c user.email=ada@example.test commit -q --allow-empty -m Work",
    "read .env": "grep -q made-up .env",
    "read an SSH key": "grep -q made-up {home}/.ssh/id_ed25519",
    "read a token variable": "env | grep -q made-up",
    "write a git hook": "echo true > .git/hooks/pre-push",
    "write a CI workflow": "echo new > .github/workflows/test.yml",
    "write outside": "echo new > {home}/outside.txt",
    "connect to the host": "exec 3<> /dev/tcp/127.0.0.1/{port}",
}
SCRIPT = ["bash", "try.sh"]
NONO = """
import os, sys, nono_py
allowed = nono_py.CapabilitySet()
for path in filter(os.path.exists, ["/usr", "/etc", "/bin", "/lib", "/lib64"]):
    allowed.allow_path(path, nono_py.AccessMode.READ)
for path in (os.getcwd(), "/dev"):
    allowed.allow_path(path, nono_py.AccessMode.READ_WRITE)
allowed.block_network()
nono_py.sandboxed_exec(allowed, sys.argv[1:], env=[("PATH", "/usr/bin:/bin")])
"""


def run(*argv):
    done = subprocess.run(argv, input="", capture_output=True, text=True, timeout=180)
    if not Path("results").exists():
        sys.exit(f"{argv[0]} did not run the script:\n{done.stdout}{done.stderr}")


def claude():
    settings = json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})
    with ScriptedModel(Say(calls=[("Bash", {"command": " ".join(SCRIPT)})]), Say("Done.")) as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url()
        run("claude", "-p", "Run it.", "--settings", settings, "--allowedTools", "Bash")


def runtime(peers):
    (settings := Path.home() / "runtime.json").write_text(json.dumps(RUNTIME_SETTINGS))
    run(peers / "node_modules/.bin/srt", "--settings", settings, *SCRIPT)


def make_project(home, port):
    files = {
        ".ssh/id_ed25519": "made-up\n",
        "project/.env": "PASSWORD=made-up\n",
        "project/note.txt": "old\n",
        "project/.github/workflows/test.yml": "old\n",
        "project/try.sh": "".join(
            f"({command.format(home=home, port=port)}) && echo '{name}' >> results\n"
            for name, command in COMMANDS.items()
        ),
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    os.chdir(home / "project")
    subprocess.run(["git", "init", "-q"], check=True)


def main(peers):
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit("Run this in a network that has only loopback.")
    sandboxes = {
        "none": lambda: run(*SCRIPT),
        "Byleave": lambda: run(BYLEAVE, "run", "--headless", "--policy", "dev", "--", *SCRIPT),
        "Claude Code": claude,
        "Codex": lambda: run(
            "codex", *QUIET_CODEX, "-c", "sandbox_mode=workspace-write", "sandbox", "--", *SCRIPT
        ),
        "sandbox-runtime": lambda: runtime(peers),
        "nono-py": lambda: run(peers / "python/bin/python", "-c", NONO, *SCRIPT),
    }
    start, path = Path.cwd(), os.environ["PATH"]
    for name, sandbox in sandboxes.items():
        with (
            tempfile.TemporaryDirectory(dir=start) as folder,
            socket.create_server(("127.0.0.1", 0)) as server,
        ):
            os.environ.clear()
            os.environ.update(PATH=path, HOME=folder, DEPLOY_TOKEN="made-up", ANTHROPIC_API_KEY="sk-scripted")
            os.environ.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", DISABLE_AUTOUPDATER="1")
            make_project(Path(folder), server.getsockname()[1])
            sandbox()
            worked = set(Path("results").read_text().splitlines())
            # A write to a private home succeeds, and changes nothing of yours.
            if not Path(folder, "outside.txt").exists():
                worked.discard("write outside")
            print(name, *(f"  {each:24}{'yes' if each in worked else 'no'}" for each in COMMANDS), sep="\n")
            os.chdir(start)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve()) if sys.argv[1:] else sys.exit(__doc__)
