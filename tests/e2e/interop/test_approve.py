"""`byleave approve`, `ps` and `kill`, against live sessions."""

import json
import os
import stat

import trio

from byleave_broker.base import local_socket
from byleave_broker.base.local_listener import listen
from support.mcp import Wire
from support.processes import command_line, descendants, eventually
from support.terminal import Screen


def test_a_second_terminal_answers_lists_and_revokes(project):
    with Wire(project, "--policy", "default") as wire:
        assert "byleave approve" in wire.call("write", path="a", content="1\n")["output"]
        with Screen(project, "approve") as screen:
            screen.expect("Waiting for questions")
            wire.begin("write", path="a", content="\x1b[2J\u202e\n")
            question = screen.answer("s")
            assert "+\\x1b[2J\\u202e" in question and str(project.root) in question
            assert wire.result()["status"] == "ok"
            assert wire.call("write", path="a", content="2\n", overwrite=True)["status"] == "ok"

            screen.expect("Waiting for questions")
            screen.type("grants\n")
            grant = screen.expect("  write a").split()[-3]
            screen.type(f"revoke {grant}\n")
            screen.expect("Revoked")
            wire.begin("write", path="a", content="3\n", overwrite=True)
            screen.answer("n not that")
            assert "not that" in wire.result()["output"]

            wire.begin("write", path="d/a", content="")
            assert "anything in d/" in screen.answer("f")
            assert wire.result()["status"] == wire.call("write", path="d/b", content="")["status"] == "ok"

            late = wire.begin("bash", command="touch late")
            screen.expect("n and a message\n> ")
            wire.cancel(late)
            screen.expect("has expired")
            screen.expect("Waiting for questions")
            screen.type("y\n")
            screen.expect("Waiting for questions")

            short = project.start("run", "--policy", "default", "--", "touch", "short")
            assert "touch short" in screen.answer("y")
            assert short.communicate() == ("", "") and short.returncode == 0
            assert project.run("run", "--headless", "--", "touch", "headless").returncode == 77
            with Screen(project, "approve") as second:
                assert second.wait() == 2 and "already runs" in second.text

            wire.begin("bash", command="touch orphan")
            screen.expect("n and a message\n> ")
        assert "gave no answer" in wire.result()["output"]
        assert "byleave approve" in wire.call("bash", command="touch stale")["output"]
    assert sorted(os.listdir(project.root)) == [".git", "a", "d", "short"]
    assert (project.root / "a").read_text() == "2\n"


def test_a_program_cannot_be_the_approver(project):
    refused = project.run("approve", input="y\n")
    assert refused.returncode == 2 and "needs a terminal" in refused.stderr


def test_ps_and_kill(project):
    with project.batch("--policy", "dev") as batch:
        job = batch.bash("sleep 94", background=True)["job"]
        batch.bash("sleep 95", background=True)
        [session] = json.loads(project.run("ps", "--json").stdout)["sessions"]
        assert [each["command"] for each in session["jobs"]] == ["sleep 94", "sleep 95"]
        assert (session["pid"], session["workspace"]) == (batch.process.pid, str(project.root))

        [control] = project.base.glob("byleave/state/scratch/*/control")
        assert stat.S_IMODE(control.stat().st_mode) == 0o600
        (project.root / "seen").touch()
        probe = "import os, sys; print([os.path.exists(bytes.fromhex(p)) for p in sys.argv[1:]])"
        hidden = [bytes(path).hex() for path in (project.root / "seen", control)]
        assert (
            batch.call("exec", command="python", args=["-c", probe, *hidden])["output"] == "[True, False]\n"
        )

        assert project.run("kill", job).returncode == 0
        assert batch.call("job_output", job=job)["data"]["running"] is False
        assert "No live session or job" in project.run("kill", job).stderr
        left = eventually(
            lambda: [p for p in descendants(batch.process.pid) if "sleep 95" in command_line(p)]
        )
        assert project.run("kill", session["id"]).returncode == 0
        batch.process.wait(30)
    assert batch.status == 143 and "byleave kill" in batch.stderr
    eventually(lambda: not any(map(command_line, left)))
    assert project.run("ps").stdout == "No session is live.\n"


async def test_each_end_checks_the_other_user(tmp_path, monkeypatch, nursery):
    path = tmp_path / ("long" * 40) / "socket"
    path.parent.mkdir()
    heard = []

    async def echo(peer):
        heard.append(await peer.receive())
        await peer.send(heard[-1])

    nursery.start_soon(local_socket.serve, listen(str(path)), echo)
    with await local_socket.connect(str(path)) as ours:
        await ours.send({"n": 1})
        assert await ours.receive() == {"n": 1}

    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert await local_socket.connect(str(path)) is None
    monkeypatch.chdir(path.parent)
    async with await trio.open_unix_socket("socket") as stranger:
        assert await stranger.receive_some() == b""
    assert heard == [{"n": 1}]
