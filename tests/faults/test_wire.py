"""Damaged messages and calls, sent to a live broker."""

import json
import socket
from contextlib import suppress

from PIL import Image

from byleave.framing import encode, frame
from faults.calls import COMMAND_CALLS, FILE_CALLS
from faults.fuzzing import damaged_bytes, damaged_value, pieces, rounds
from support.serving import RawPeer, serving

MESSAGES = [
    {"type": "hello", "version": 1, "approver": True},
    {"type": "call", "id": 1, "tool": "write", "args": {"path": "a.txt", "content": "pear"}},
    {"type": "preflight", "id": 2, "operations": [{"tool": "bash", "args": {"command": "touch b"}}]},
    {"type": "cancel", "id": 1},
    {"type": "call", "id": 3, "tool": "bash", "args": {"command": "touch b"}},
    {"type": "answer", "question": 1, "choice": "no", "message": "Later."},
]


def test_damaged_messages_run_nothing_however_they_are_split(project, recorded):
    codes = set()
    with serving(project, "--policy", "strict") as server, RawPeer(server.path) as bystander:
        for chance in rounds(60):
            frames, at = [frame(encode(each)) for each in MESSAGES], chance.randrange(len(MESSAGES))
            changed = frame(encode(damaged_value(MESSAGES[at], chance)))
            frames[at] = changed if chance.random() < 0.6 else damaged_bytes(frames[at], chance)
            with RawPeer(server.path, hello=False) as peer, suppress(ConnectionError):
                for piece in pieces(b"".join(frames), chance):
                    peer.socket.sendall(piece)
                peer.socket.shutdown(socket.SHUT_WR)
                codes |= {each["code"] for each in iter(peer.receive, None) if each["type"] == "error"}
        bystander.call(1, "ls")
        assert bystander.receive()["value"]["output"] == "Nothing to list.\n"
    assert "protocol" in codes and codes <= {"protocol", "cancelled"}
    assert not [
        row for row in recorded() if row.kind == "answer" and row.body()["answer"] not in ("no", "nobody")
    ]


def test_each_damaged_call_gets_a_result_and_a_record(project, recorded):
    project.write("src/a.py", "import os\nclass Crate:\n    def weigh(self): pass\n")
    project.write("notes.txt", "pear\nplum\n")
    project.write("a.html", "<h1>Plums</h1>")
    project.write(".env", "PRESS_KEY=made-up-111\n")
    Image.new("RGB", (3, 3)).save(project.root / "a.png")
    results = []
    with project.batch("--policy", "ci") as batch:
        for chance in rounds(300):
            tool, args = chance.choice(FILE_CALLS if chance.random() < 0.8 else COMMAND_CALLS)
            call = json.dumps({"tool": tool, "args": damaged_value(args, chance)})
            print(call, file=batch.process.stdin, flush=True)
            results.append(result := batch.receive())
            assert not any(word in result["output"] for word in ("crashed", "Traceback", "made-up")), call
    assert "Traceback" not in batch.stderr
    assert {each["status"] for each in results} >= {"ok", "failed", "denied", "invalid"}
    assert [row.call for row in recorded() if row.kind == "call"] == [each["id"] for each in results]
