"""Each documented limit, from both sides, with the broker's address space capped."""

import json

import pytest

from byleave.framing import MAX_FRAME, MAX_VALUES, encode, frame
from support.serving import RawPeer, serving

MIB = 1 << 20
CAP = 512 * MIB


@pytest.fixture
def capped(project):
    project.program = ["prlimit", f"--as={CAP}", *project.program]
    return project


def nested(depth):
    """A call whose line nests `depth` deep."""
    return '{"tool": "ls", "args": {"path": ' + "[" * (depth - 2) + "]" * (depth - 2) + "}}"


def line(batch, *parts):
    batch.process.stdin.writelines([*parts, "\n"])
    batch.process.stdin.flush()
    return batch.receive()


def test_the_limits_of_a_call(capped):
    with capped.batch("--policy", "dev") as batch:
        assert "32 MiB" in line(batch, *["x" * MIB] * (CAP // MIB + 1))["output"]
        assert batch.call("write", path="big", content="x" * (31 * MIB))["status"] == "ok"
        assert "`path`" in line(batch, nested(64))["output"]
        for depth in (65, 200_000):
            assert "limit of 64" in line(batch, nested(depth))["output"]
        assert batch.bash("true #".ljust(128 * 1024 - 1, "x"))["status"] == "ok"
        for command in ("x" * 128 * 1024, "é" * 64 * 1024, "x" * 31 * MIB):
            assert "128 KiB" in batch.bash(command)["output"]
        assert "128 KiB" in batch.call("exec", command="true", args=["x" * 1024] * 128)["output"]
        assert batch.bash("wc -c < big")["output"] == f"{31 * MIB}\n"
    assert "Traceback" not in batch.stderr


def test_a_message_of_many_small_values_fits_in_memory_or_is_refused(capped):
    with capped.batch("--policy", "dev") as batch:
        for item in ("{},", '"",'):
            result = line(batch, '{"tool": "exec", "args": {"args": [', item * 10 * MIB, "0]}}")
            assert "250,000 values" in result["output"]
        assert batch.call("exec", command="true", args=[0] * (MAX_VALUES - 9))["status"] == "invalid"
        assert batch.bash("true")["status"] == "ok"


def test_output_larger_than_memory_is_counted_and_spooled_up_to_its_limit(capped):
    total, width = CAP + 8 * MIB, 1024
    with capped.batch("--policy", "dev") as batch:
        result = batch.bash(f"echo first; yes {'x' * (width - 1)} | head -c {total - 11}; echo last")
        kept, lost = (
            batch.call("job_output", job=result["job"], offset=256 * MIB // width + beyond, limit=1)
            for beyond in (-1, 1)
        )
    assert result["output"].startswith("first\n") and result["output"].endswith("last\n")
    assert f"of {total:,} bytes" in result["output"]
    assert (kept["output"], lost["output"]) == ("x" * (width - 1) + "\n", "")
    assert "256 MiB" in json.dumps(lost)


def test_the_limit_of_a_policy(capped):
    with open(path := capped.policy(extends="dev"), "a") as policy:
        policy.write("#" * (MIB - policy.tell()))
        policy.flush()
        assert capped.call("ls", policy=path)["status"] == "ok"
        policy.truncate(4 * CAP)
    ended = capped.run("call", "--policy", path, "ls")
    assert (ended.returncode, "1 MiB" in ended.stderr) == (2, True)


def test_the_limits_of_a_peer(capped):
    with serving(capped, "--policy", "strict") as server, RawPeer(server.path, approver=True) as peer:
        with RawPeer(server.path) as large:
            large.socket.sendall(frame(encode({"type": "call", "id": 1, "tool": "ls"}).ljust(MAX_FRAME)))
            assert large.receive()["value"]["status"] == "ok"
            large.socket.sendall((MAX_FRAME + 1).to_bytes(4, "big"))
            assert "32 MiB" in large.receive()["message"]
        for id in range(257):
            peer.call(id, "exec", command="touch", args=["x" * 200] * 20)
        refusal = next(each for each in iter(peer.receive, None) if each["type"] != "question")
        assert (refusal["id"], "256" in refusal["message"]) == (256, True)
