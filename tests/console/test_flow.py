"""What a client that sends much and reads nothing can cost the broker and the other clients."""

from contextlib import ExitStack

import trio
from trio.testing import memory_stream_one_way_pair, wait_all_tasks_blocked

from byleave._channel import Channel
from byleave.framing import PeerViolation, encode, frame
from byleave_broker.sandbox.turns import AT_ONCE, Turns
from byleave_console.flow import MIB, Shared, size_of
from byleave_console.serve.peer import receive_frame
from support.mcp import Wire
from support.processes import command_line, descendants, eventually
from support.serving import RawPeer, serving

FILLERS = 50


def taking(mib):
    """Text that takes this much memory. One wide character makes it four times what has to be sent."""
    return "\U0001f350" + "x" * (mib * MIB // 4)


LARGE = taking(30)


def stop_reading(peer):
    """Ask for far more than the socket holds, so that later requests wait."""
    for id in range(FILLERS):
        peer.send({"type": "tools", "id": 1000 + id})


def until_received(peer):
    """This is more than the socket holds, so once it is sent the broker has taken all that came before."""
    peer.socket.sendall(frame(encode({"type": "cancel", "id": 999}).ljust(2 * MIB)))


def test_reads_wait_while_their_replies_are_not_taken_and_none_is_lost(project):
    project.write("large.txt", ("x" * 99 + "\n") * 300)
    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as deaf:
        for id in range(256):
            deaf.call(id, "read", path="large.txt")
        until_received(deaf)
        with RawPeer(server.path) as other:
            for _ in range(100):
                other.call(0, "ls")
                assert other.receive()["value"]["status"] == "ok"
        assert 0 < project.run("log", "--all").stdout.count("allow: read large.txt") < 64
        replies = [deaf.receive() for _ in range(256)]
    assert {each["id"] for each in replies if each["value"]["status"] == "ok"} == set(range(256))


def test_long_commands_still_run_side_by_side(project):
    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as peer:
        for id in range(3 * AT_ONCE):
            peer.call(id, "exec", command="sleep", args=["600"])
        eventually(
            lambda: (
                sum(command_line(pid).startswith("sleep") for pid in descendants(server.pid)) == 3 * AT_ONCE
            )
        )
        peer.call(100, "ls")
        assert peer.receive()["id"] == 100


def test_one_clients_bytes_are_bounded_and_come_back(project):
    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as peer:
        stop_reading(peer)
        peer.call(0, "ls", junk=LARGE)
        peer.call(1, "ls", junk=LARGE)
        peer.call(2, "ls", junk=taking(5))
        replies = {each["id"]: each for each in (peer.receive() for _ in range(FILLERS + 3))}
        assert [replies[id].get("code") for id in range(3)] == [None, None, "limit"]
        assert "64 MiB" in replies[2]["message"]
        peer.call(0, "ls", junk=LARGE)
        assert peer.receive()["type"] == "reply"


def test_all_clients_bytes_are_bounded_and_small_calls_go_on(project):
    def code_of(peer, **args):
        peer.call(0, "ls", **args)
        return peer.receive().get("code")

    with serving(project, "--policy", "dev") as server, RawPeer(server.path) as other:
        with ExitStack() as stack:
            for _ in range(4):
                stop_reading(deaf := stack.enter_context(RawPeer(server.path)))
                deaf.call(0, "ls", junk=LARGE)
                deaf.call(1, "ls", junk=LARGE)
                until_received(deaf)
            assert (code_of(other, junk=LARGE), code_of(other)) == ("limit", None)
        eventually(lambda: code_of(other, junk=LARGE) is None)


def test_many_small_values_count_for_more_than_their_text():
    assert size_of({"args": [[]] * 100_000}) > 5 * MIB


async def test_few_large_messages_arrive_at_once_and_a_stalled_one_gives_way(autojump_clock):
    shared, ends = Shared(), []

    async def send(data):
        sender, receiver = memory_stream_one_way_pair()
        await sender.send_all(data)
        try:
            ends.append(len(await receive_frame(Channel(Sips(receiver)), shared)))
        except PeerViolation:
            ends.append("stalled")

    whole = frame(bytes(4 * MIB))
    async with trio.open_nursery() as nursery:
        for data in (whole[:-1], whole[:-1], whole, frame(b"small")):
            nursery.start_soon(send, data)
            await wait_all_tasks_blocked()
    assert ends == [5, "stalled", "stalled", 4 * MIB]


class Sips:
    def __init__(self, stream):
        self.receive_some = lambda: stream.receive_some(1 << 16)


async def test_a_session_waits_only_behind_its_own_jobs():
    turns, had_turn = Turns(), []

    async def job(session, has_cell):
        async with turns.take(session):
            had_turn.append(session)
            await has_cell.wait()
            turns.end()
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        cells = trio.Event()
        for session in ["busy"] * 50 + ["other"]:
            nursery.start_soon(job, session, cells)
        await wait_all_tasks_blocked()
        assert sorted(had_turn) == ["busy"] * AT_ONCE + ["other"]
        cells.set()
        await wait_all_tasks_blocked()
        assert len(had_turn) == 51
        nursery.cancel_scope.cancel()


def test_an_mcp_clients_bytes_are_bounded_and_come_back(project):
    with Wire(project, "--policy", "dev") as wire:
        for _ in range(FILLERS):
            wire.send("tools/list")
        ids = [wire.begin("ls", junk=LARGE) for _ in range(3)]
        replies = {each["id"]: each["result"] for each in (wire.receive() for _ in range(FILLERS + 3))}
        assert ["64 MiB" in replies[id]["structuredContent"]["output"] for id in ids] == [False, False, True]
        assert wire.call("ls", junk=LARGE)["status"] == "invalid"
