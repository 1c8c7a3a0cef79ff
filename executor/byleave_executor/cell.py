"""A cell. It confines itself, then runs one job at a time."""

import os
import select
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from byleave_executor import commands
from byleave_executor.link import Link
from byleave_executor.linux import kernel
from byleave_executor.linux.confine import Ruleset, confine
from byleave_executor.linux.mounts import held
from byleave_executor.linux.namespaces.creations import report_creations
from byleave_executor.linux.namespaces.enter import new_network
from byleave_executor.linux.namespaces.root import Root
from byleave_executor.linux.stand_ins import Mounted
from byleave_executor.linux.syscalls import Filters
from byleave_executor.protocol import CommandJob, FileJob, Profile

Requests = Iterator[tuple[dict[str, Any], list[int]]]

_IGNORE_MODES = 1 << 1  # CAP_DAC_OVERRIDE


def live(link: Link, owner: tuple[int, int], filters: Filters) -> None:
    """As PID 1 of new namespaces. It joins the network that comes with its profile, or gets its own."""
    ruleset = Ruleset()
    root = Root(owner, ruleset)
    request, networks = link.receive()
    if networks:
        with held(networks[0]) as network:
            kernel.enter(network)
    else:
        new_network()
    private = root.enter(profile := Profile.from_json(request))
    mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    reports = profile.secret_names and profile.write and not profile.overlays  # A stage tells by itself.
    confine(owner, ruleset, (filters.programs[name] for name in (profile.kind, "allowed")))
    kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    requests = _requests(link, os.open("/proc/self/mounts", os.O_RDONLY))
    link.send({}, [mounts])
    if profile.kind == "file":
        _run_file_jobs(link, requests)
    else:
        listeners = report_creations(link, filters, profile.secret_names) if reports else {}
        _run_commands(link, requests, profile, _Traces(private), listeners)


def live_on_host(link: Link, owner: tuple[int, int], filters: Filters) -> None:
    """For one job, with Landlock and seccomp alone. A command's cell must outlast it, to end it."""
    from byleave_executor.linux.landlock.rules import allow_profile
    from byleave_executor.linux.landlock.supervisor import Supervisor

    profile = Profile.from_json(link.receive()[0])
    os.setsid()
    kernel.prctl(kernel.SUBREAPER, 1)
    ruleset = Ruleset(host_sockets=bool(profile.network))
    allow_profile(profile, ruleset)
    names = (profile.kind, "shared host", *(() if profile.network else ("offline",)), "allowed")
    # No mount leads past root's own folders, so a file cell of another owner needs this to load our code.
    kept = _IGNORE_MODES if profile.kind == "file" and os.geteuid() == 0 != owner[0] else 0
    confine(owner, ruleset, (filters.programs[name] for name in names), kept)
    if profile.kind == "file":
        kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    link.send({})
    request, stdio = link.receive()
    if profile.kind == "file":
        _run_file_jobs(link, iter([(request, stdio)]))
    else:
        supervisor = Supervisor(filters, profile)
        ended = commands.run(link, CommandJob(**request), stdio, profile, {}, supervisor)
        link.send({"exit": vars(ended) | {"stand_ins": supervisor.stand_ins.take_opened()}, "clean": False})


def _requests(link: Link, mounts: int) -> Requests:
    """A mask goes when its file is replaced outside. A cell that has lost any mount takes no more jobs."""
    changes = select.poll()
    changes.register(mounts, select.POLLPRI)
    while True:
        request = link.receive()
        if changes.poll(0):
            link.send({"stale": True})
            return
        yield request


def _run_file_jobs(link: Link, requests: Requests) -> None:
    from byleave_executor.files import dispatch

    for request, _ in requests:
        request["hidden"] = tuple(request["hidden"])
        link.send(vars(dispatch.run(FileJob(**request))))


def _run_commands(
    link: Link, requests: Requests, profile: Profile, traces: "_Traces", listeners: commands.Listeners
) -> None:
    clean = traces.look()
    stand_ins = Mounted(path for path, _ in profile.stand_ins)
    for request, stdio in requests:
        ended = commands.run(link, CommandJob(**request), stdio, profile, listeners)
        facts = vars(ended) | {"stand_ins": stand_ins.take_opened()}
        link.send({"exit": facts, "clean": traces.look() == clean})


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
