"""Looks for a model's regular expression in a job's output, in a process that can be ended if it is slow."""

import re
import socket
import warnings

from byleave.framing import Channel
from byleave_agent.lockdown import lock_down

_LONGEST_LINE = 300


def main() -> None:
    """Answers each `pattern` and `text` with the first `line` that matches, if any, or with an `error`."""
    channel = Channel(socket.socket(fileno=0))
    warnings.simplefilter("ignore")
    lock_down(channel.socket)
    while (asked := channel.receive()) is not None:
        try:
            pattern = re.compile(asked["pattern"])
        except Exception as error:  # Too deep, too large, or with a name that needs an import.
            channel.send({"error": str(error)})
            continue
        line = next(filter(pattern.search, asked["text"].splitlines()), None)
        channel.send({} if line is None else {"line": line[:_LONGEST_LINE]})
