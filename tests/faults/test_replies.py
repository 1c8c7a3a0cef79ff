"""Damaged replies from a cell and from a model's provider, as bytes on real sockets."""

import socket
from contextlib import closing, suppress

import pytest

from byleave.conversation import Text, User, calls_of
from byleave.framing import encode, frame
from byleave.results import Result
from byleave_agent.providers.adapter import Request
from byleave_agent.providers.errors import ModelError
from byleave_agent.results import tool_result
from byleave_broker.backends.linux.cell_link import Broken, Link, Refused
from byleave_broker.backends.linux.replies import parse_exit, parse_outcome
from byleave_broker.sandbox.api import Io
from byleave_broker.settings.model_endpoint import Endpoint
from byleave_console.scripted.streams import as_sse
from byleave_executor.protocol import MESSAGE, OUTPUT, Exit, FileOutcome
from faults.fuzzing import damaged_bytes, damaged_value, pieces, rounds
from support.model import EVENTS, PROVIDERS, Raw, Say, ScriptedModel
from support.relayed import relayed

DATA = {"snapshot_id": "0123456789ab", "end_line": 3, "image": {"media_type": "image/png", "base64": "AAAA"}}
OUTCOME = {"outcome": list(FileOutcome(True, "pear", ["Cut."], DATA, "added", "+pear", "absent"))}
EXIT = {"exit": list(Exit(3, 1, "memory_mb")), "last": False}


async def from_cell(message, chance):
    """What the broker makes of a cell that sends `message`, or damaged bytes, and ends."""
    sent = frame(OUTPUT + b"pear") + frame(MESSAGE + encode(damaged_value(message, chance)))
    ours, theirs = socket.socketpair()
    with closing(Link(ours)) as link:
        with theirs:
            theirs.sendall(damaged_bytes(sent, chance) if chance.random() < 0.3 else sent)
        return await link.receive(Io(lambda _: None, (), None))


def test_a_reply_that_lacks_a_field_is_refused():
    assert (parse_exit(EXIT)[0].code, parse_outcome(OUTCOME).output) == (3, "pear")
    with pytest.raises(Broken, match="lacks a field"):
        parse_exit(EXIT | {"exit": EXIT["exit"][:-1]})
    with pytest.raises(Broken, match="lacks a field"):
        parse_outcome({"outcome": OUTCOME["outcome"][:-1]})


async def test_a_damaged_reply_of_a_cell_is_refused_or_can_be_used():
    used = 0
    for chance in rounds(1500):
        with suppress(Broken, Refused):
            assert parse_exit(await from_cell(EXIT, chance))[0].code in range(256)
        with suppress(Broken, Refused):
            outcome = parse_outcome(await from_cell(OUTCOME, chance))
            result = Result("c1", "read", "ok", outcome.output, notes=outcome.notes, data=outcome.data)
            assert encode(result.to_json())
            assert all(each.media_type == "image/png" for each in tool_result("1", result).images)
            used += 1
    assert used > 100


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_damaged_stream_gives_a_reply_or_a_model_error(provider):
    say = Say("Naïve 漢字.", [("read", {"path": "a"}), ("ls", {})], thinking="Look first.")
    events, outcomes = list(EVENTS[provider](say)), set()
    with ScriptedModel() as server:
        endpoint = Endpoint(provider, server.url(provider), "scripted", "made-up")
        for chance in rounds(100):
            by_value = chance.random() < 0.5
            sent = "".join(map(as_sse, events))
            if by_value:
                at = chance.randrange(len(events))
                head, _, _ = as_sse(events[at]).partition("data: ")
                odd = f"{head}data: {encode(damaged_value(events[at], chance)).decode()}\n\n"
                sent = sent.replace(as_sse(events[at]), odd)
            else:
                sent = damaged_bytes(sent.encode(), chance).decode(errors="replace")
            server.steps.append(Raw(pieces(sent, chance), chance.choice([200] * 9 + [400, 429, 500])))
            usages = []
            try:
                adapter, _ = await relayed(endpoint, Request("", [User((Text("Hello"),))]), usages.append)
                message, stop = adapter.finish()
            except ModelError:
                stop = "error"
            else:
                assert (stop == "calls") == bool(calls_of(message))
            assert all(0 <= float(each or 0) < 1e300 for each in vars(usages[0]).values())
            outcomes.add(stop)
    assert outcomes >= {"calls", "error"}
