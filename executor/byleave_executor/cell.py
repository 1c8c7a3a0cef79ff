"""A cell: PID 1 of its namespaces. It confines itself, then runs one job at a time."""

import os
import select
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from byleave_executor import commands
from byleave_executor.confine import Ruleset, confine
from byleave_executor.jobs import CommandJob, FileJob, Profile
from byleave_executor.link import Link
from byleave_executor.root import enter_root
from byleave_executor.syscalls import Filters

Requests = Iterator[tuple[dict[str, Any], list[int]]]


def live(link: Link, profile: Profile, owner: tuple[int, int], filters: Filters) -> None:
    ruleset = Ruleset()
    private = enter_root(profile, owner, ruleset)
    mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    confine(owner, ruleset, filters, profile.kind)
    changes = select.poll()
    changes.register(os.open("/proc/self/mounts", os.O_RDONLY), select.POLLPRI)
    link.send({}, [mounts])
    if profile.kind == "file":
        _run_file_jobs(link, _requests(link, changes))
    else:
        _run_commands(link, _requests(link, changes), profile, _Traces(private))


def _requests(link: Link, changes: "select.poll") -> Requests:
    """A mask goes when its file is replaced outside. A cell that has lost any mount takes no more jobs."""
    while True:
        request = link.receive()
        if changes.poll(0):
            link.send({"stale": True})
            return
        yield request


def _run_file_jobs(link: Link, requests: Requests) -> None:
    from byleave_executor.files import dispatch

    for request, _ in requests:
        link.send(vars(dispatch.run(FileJob(**request | {"hidden": tuple(request["hidden"])}))))


def _run_commands(link: Link, requests: Requests, profile: Profile, traces: "_Traces") -> None:
    clean = traces.look()
    for request, stdio in requests:
        ended = commands.run(link, CommandJob(**request), stdio, profile)
        link.send({"exit": vars(ended), "clean": traces.look() == clean})


class _Traces:
    """Where a job can leave something for the next one: private folders and System V objects."""

    def __init__(self, private: list[int]) -> None:
        self._private = private
        self._tables = []
        for name in ("shm", "sem", "msg"):
            with suppress(FileNotFoundError):
                self._tables.append(os.open(f"/proc/sysvipc/{name}", os.O_RDONLY))

    def look(self) -> object:
        folders = [os.fstat(handle).st_ctime_ns for handle in self._private]
        return os.fstatvfs(self._private[0]).f_ffree, folders, [os.pread(t, 512, 0) for t in self._tables]
