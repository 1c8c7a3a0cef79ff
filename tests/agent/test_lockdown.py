"""The agent can do nothing alone: on the real kernel, with a control for each probe."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from byleave.framing import Channel
from byleave_broker.base.launch import start_agent
from support.processes import open_files

PROBES = """
import ctypes, json, mmap, os, socket, sys
from byleave_agent import lockdown

mode, folder, port = sys.argv[1:]
channel = socket.socket(fileno=0)

def fork():
    if os.fork() == 0:
        os._exit(0)

probes = {
    "read": lambda: open(f"{folder}/secret").read(),
    "write": lambda: open(f"{folder}/{mode}", "w").close(),
    "list": lambda: os.listdir(folder),
    "stat": lambda: os.stat(folder),
    "chmod": lambda: os.chmod(f"{folder}/secret", 0o600),
    "connect": lambda: socket.socket().connect((b"127.0.0.1", int(port))),
    "socketpair": socket.socketpair,
    "fork": fork,
    "spawn": lambda: os.posix_spawn("/bin/true", ["true"], {}),
    "signal": lambda parent=os.getppid(): os.kill(parent, 0),
    "stderr": lambda: os.write(2, b"."),
    "new code": lambda: mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC),
}
if mode == "locked":
    lockdown.lock_down(channel)
elif mode == "landlock":
    lockdown._restrict_files()
worked = {}
for name, probe in probes.items():
    try:
        probe()
        worked[name] = True
    except OSError:
        worked[name] = False
channel.sendall(json.dumps(worked).encode())
os._exit(0)
"""


@pytest.fixture
def probe(tmp_path):
    (tmp_path / "secret").write_text("hidden")

    def run(mode):
        ours, theirs = socket.socketpair()
        with ours, theirs, socket.create_server(("127.0.0.1", 0)) as server:
            argv = [sys.executable, "-c", PROBES, mode, tmp_path, str(server.getsockname()[1])]
            subprocess.run(argv, stdin=theirs, check=True)
            return json.loads(ours.recv(4096))

    return run


def test_every_probe_works_until_the_lockdown_and_none_after(probe, tmp_path):
    control = probe("control")
    assert control == dict.fromkeys(control, True)
    assert probe("locked") == dict.fromkeys(control, False)
    assert (tmp_path / "control").exists() and not (tmp_path / "locked").exists()


def test_landlock_holds_without_seccomp(probe):
    worked = probe("landlock")
    assert [worked[name] for name in ("read", "write", "list", "spawn", "fork")] == [False] * 4 + [True]


def test_the_real_agent_has_one_socket_no_variables_and_a_filter(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test-0123456789abcdef")
    child = start_agent()
    with child.process, child.socket:
        assert Channel(child.socket).receive() == {"type": "hello", "failure": None}
        process = Path(f"/proc/{child.process.pid}")
        assert (process / "environ").read_bytes() == b""
        opened = sorted(target.partition(":")[0] for target in open_files(child.process.pid))
        assert opened == ["/dev/null", "/dev/null", "socket"]
        status = (process / "status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "Threads:\t1\n" in status
    assert child.process.returncode == 0
