"""Guesses when a command wanted a service on the host's loopback, and found the cell's own empty."""

import re
from contextlib import suppress
from pathlib import Path

from byleave_broker.running.command_notes import NOT_CONNECTED
from byleave_policies.model import Facet

_PORT = re.compile(r"""(?:localhost|127\.0\.0\.1|::1)[\]"'),]*(?::| port[ =]| )(\d{1,5})\b""")
_LISTENING = re.compile(r"^ *\d+: \w+:(\w{4}) \w+:0000 0A ", re.M)


def missed_services(command: str, output: str) -> list[Facet]:
    """The ports that either text names, if a connection failed and the host does listen there."""
    if not NOT_CONNECTED.search(output) or not (named := _PORT.findall(f"{command}\n{output}")):
        return []
    listening: set[int] = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            listening.update(
                int(port, 16) for port in _LISTENING.findall(Path("/proc/net", table).read_text())
            )
    return [Facet("network", f"localhost:{port}") for port in sorted(listening & set(map(int, named)))]
