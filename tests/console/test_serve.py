import os
import stat
import subprocess
from pathlib import Path

from byleave import address
from byleave.framing import encode, frame
from byleave_broker.base import folders
from support.processes import command_line, descendants, eventually
from support.serving import RawPeer, serving


def sleepers(server):
    return [pid for pid in descendants(server.pid) if command_line(pid).startswith("sleep")]


def test_a_bad_message_ends_that_peer_only(project):
    hello, call = {"type": "hello", "version": 1}, {"type": "call", "id": 1, "tool": "exec"}
    slow = call | {"args": {"command": "sleep", "args": ["600"]}}
    bad = {
        "not valid JSON": [hello, frame(b"{")],
        "32 MiB": [hello, b"\xff\xff\xff\xff"],
        "deeper": [hello, frame(b'{"a":' * 70 + b"1" + b"}" * 70)],
        "must be a hello": [call],
        "second hello": [hello, hello],
        "only version 1": [hello | {"version": 2, "new": 1}],
        "does not match": [hello, {"type": "grant"}],
        "call.approved": [hello, call | {"approved": True}],
        "call.id": [hello, call | {"id": "1"}],
        "never asked": [hello, {"type": "answer", "question": 1, "choice": "always"}],
        "already in flight": [hello, slow, slow],
    }
    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as bystander:
        for why, messages in bad.items():
            with RawPeer(server.path, hello=False) as peer:
                peer.socket.sendall(
                    b"".join(m if isinstance(m, bytes) else frame(encode(m)) for m in messages)
                )
                *_, last = iter(peer.receive, None)
            assert (last["id"], last["code"], why in last["message"]) == (None, "protocol", True), last
        bystander.call(1, "bash", comand="true")
        assert bystander.receive()["value"]["status"] == "invalid"
        bystander.call(1, "bash", command="echo alive")
        assert bystander.receive()["value"]["output"] == "alive\n"


def test_the_limit_of_requests_refuses_one_and_a_late_answer_runs_nothing(project):
    with serving(project, "--policy", "strict") as server, RawPeer(server.path, approver=True) as peer:
        peer.call(0, "bash", command="touch late")
        question = peer.receive()
        for id in range(1, 257):
            peer.call(id, "bash", command="touch late")
        refusal = peer.receive()
        assert (refusal["id"], refusal["code"], "256" in refusal["message"]) == (256, "limit", True)
        for id in reversed(range(256)):
            peer.send({"type": "cancel", "id": id})
        peer.send({"type": "answer", "question": question["question"], "choice": "once"})
        replies = [peer.receive() for _ in range(257)]
        assert {each["id"] for each in replies if each.get("code") == "cancelled"} == set(range(256))
        assert {"type": "settled", "question": 1} in replies
        peer.call(0, "ls")
        assert peer.receive()["value"]["status"] == "ok"
    assert not (project.root / "late").exists()


def test_a_slow_peer_holds_up_nobody_and_a_vanished_one_has_its_jobs_ended(project):
    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as other:
        with RawPeer(server.path) as deaf, RawPeer(server.path) as halting:
            deaf.call(0, "exec", command="sleep", args=["600"])
            deaf.call(1, "exec", command="sleep", args=["600"], background=True)
            eventually(lambda: len(sleepers(server)) == 2)
            for id in range(2, 40):  # Far more than the socket holds.
                deaf.send({"type": "tools", "id": id})
            halting.socket.sendall(b"\0\0\0\x10{")
            for _ in range(20):
                other.call(0, "bash", command="echo served")
                assert other.receive()["value"]["output"] == "served\n"
        eventually(lambda: not sleepers(server))
        other.call(0, "ls")
        assert other.receive()["value"]["status"] == "ok"


def test_the_socket_is_private_and_has_one_server(project):
    reach = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    with serving(project, "--policy", "dev") as first:
        assert stat.S_IMODE(os.stat(first.path).st_mode) == 0o600
        second = project.run("serve")
        assert (second.returncode, "already runs" in second.stderr) == (2, True)
        folder, name = os.path.split(first.path)
        script = f"cd {folder} && python3 -c '{reach}' {name}"
        assert subprocess.run(["bash", "-c", script], env=project.env).returncode == 0
        with RawPeer(first.path) as peer:
            peer.call(0, "bash", command=script)
            assert peer.receive()["value"]["status"] in ("denied", "failed")
        first.kill()
    with serving(project, "--policy", "dev") as again, RawPeer(again.path):
        pass
    assert (again.returncode, os.path.exists(again.path)) == (143, False)


def test_the_client_looks_where_the_broker_keeps_its_state(project, monkeypatch):
    (project.root / "deep").mkdir()
    monkeypatch.chdir(project.root / "deep")
    monkeypatch.setenv("HOME", str(project.home))
    for name in ("BYLEAVE_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in [("XDG_STATE_HOME", each) for each in ("", "relative", str(project.outside))] + [
        ("BYLEAVE_HOME", "~/moved")
    ]:
        monkeypatch.setenv(name, value)
        key = folders.workspace_key(folders.find_workspace(None))
        assert Path(address.socket_path(None)) == folders.state_folder() / "serve" / f"{key}.sock"


def test_kill_ends_one_session_of_a_server(project):
    with (
        serving(project, "--policy", "dev") as server,
        RawPeer(server.path) as one,
        RawPeer(server.path) as two,
    ):
        one.call(0, "exec", command="sleep", args=["600"])
        eventually(lambda: sleepers(server))
        assert project.run("kill", "s1").returncode == 0
        [last] = iter(one.receive, None)
        assert (last["code"], "byleave kill" in last["message"], sleepers(server)) == ("closed", True, [])
        two.call(0, "ls")
        assert two.receive()["value"]["status"] == "ok"
