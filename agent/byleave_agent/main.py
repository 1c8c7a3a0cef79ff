"""The agent process. Its one socket is its standard input, and it reads nothing until it is locked down."""

import os
import socket

from byleave.conversation import Hello, Unconfined, dump
from byleave.framing import Channel
from byleave_agent.lockdown import lock_down
from byleave_agent.loop import serve


def main() -> None:
    channel = Channel(socket.socket(fileno=0))
    try:
        lock_down(channel.socket)
    except Exception as error:
        channel.send(dump(Unconfined(str(error))))
        os._exit(1)
    channel.send(dump(Hello()))
    serve(channel)
