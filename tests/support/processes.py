"""Looks at the processes that a test started."""

import os
import time
from contextlib import suppress
from pathlib import Path


def descendants(pid):
    found = []
    try:
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                found += [child, *descendants(child)]
    except (FileNotFoundError, ProcessLookupError):
        pass
    return found


def command_line(pid):
    """Empty for a process that has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def open_files(pid):
    """What a live process's descriptors lead to. It may close one between the listing and the look."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append(os.readlink(link))
    return found


def listening_ports(pid):
    """The TCP ports on which a process listens over IPv4."""
    own = open_files(pid)
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return {int(row[1][-4:], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def eventually(condition):
    """The first true value of `condition`. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
