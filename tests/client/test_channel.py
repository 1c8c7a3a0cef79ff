import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
import trio
from trio.testing import memory_stream_pair

from byleave._channel import Channel, DescriptorStream
from byleave.framing import PeerViolation, frame


async def test_messages_arrive_in_order_and_then_the_end():
    ours, theirs = memory_stream_pair()
    await Channel(theirs).send({"n": 1})
    await Channel(theirs).send_frame(b"raw")
    await theirs.aclose()
    channel = Channel(ours)
    assert await channel.receive() == {"n": 1}
    assert await channel.receive_frame() == b"raw"
    assert await channel.receive() is None


async def test_an_end_inside_a_frame_is_a_violation():
    ours, theirs = memory_stream_pair()
    await theirs.send_all(frame(b"whole")[:-1])
    await theirs.aclose()
    with pytest.raises(PeerViolation, match="inside a message"):
        await Channel(ours).receive_frame()


async def test_descriptors_come_once_with_a_frame_larger_than_the_sockets_buffer(tmp_path):
    ours, theirs = (DescriptorStream(end, max_descriptors=1) for end in socket.socketpair())
    with closing(ours), closing(theirs), open(tmp_path / "file", "wb") as file:
        theirs.attach([file.fileno()])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(Channel(theirs).send_frame, bytes(2 << 20))
            assert await Channel(ours).receive_frame() == bytes(2 << 20)
        [received] = ours.take_descriptors()
        assert os.path.sameopenfile(received, file.fileno())
        assert not os.get_inheritable(received)
        os.close(received)


def test_the_public_client_does_not_load_trio():
    check = "import sys; from byleave import *; print('trio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
