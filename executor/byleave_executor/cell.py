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
from byleave_executor.protocol import CommandJob, FileJob, Layout

Requests = Iterator[tuple[dict[str, Any], list[int]]]

_IGNORE_MODES = 1 << 1  # CAP_DAC_OVERRIDE


def live(link: Link, owner: tuple[int, int], filters: Filters) -> None:
    """As PID 1 of new namespaces. It joins the network that comes with its layout, or gets its own."""
    ruleset = Ruleset()
    root = Root(owner, ruleset)
    request, networks = link.receive()
    if networks:
        with held(networks[0]) as network:
            kernel.enter(network)
    else:
        new_network()
    private = root.enter(layout := Layout.from_json(request))
    mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    reports = layout.secret_names and layout.write and not layout.overlays  # A stage tells by itself.
    confine(owner, ruleset, (filters.programs[name] for name in (layout.kind, "allowed")))
    kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    requests = _requests(link, os.open("/proc/self/mounts", os.O_RDONLY))
    link.send({}, [mounts])
    if layout.kind == "file":
        _run_file_jobs(link, requests)
    else:
        listeners = report_creations(link, filters, layout.secret_names) if reports else {}
        _run_commands(link, requests, layout, _Traces(private), listeners)


def live_on_host(link: Link, owner: tuple[int, int], filters: Filters) -> None:
    """For one job, with Landlock and seccomp alone. A command's cell must outlast it, to end it."""
    from byleave_executor.linux.landlock.rules import allow_layout
    from byleave_executor.linux.landlock.supervisor import Supervisor

    layout = Layout.from_json(link.receive()[0])
    os.setsid()
    kernel.prctl(kernel.SUBREAPER, 1)
    ruleset = Ruleset(host_sockets=bool(layout.network))
    allow_layout(layout, ruleset)
    names = (layout.kind, "shared host", *(() if layout.network else ("offline",)), "allowed")
    # No mount leads past root's own folders, so a file cell of another owner needs this to load our code.
    kept = _IGNORE_MODES if layout.kind == "file" and os.geteuid() == 0 != owner[0] else 0
    confine(owner, ruleset, (filters.programs[name] for name in names), kept)
    if layout.kind == "file":
        kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    link.send({})
    request, stdio = link.receive()
    if layout.kind == "file":
        _run_file_jobs(link, iter([(request, stdio)]))
    else:
        supervisor = Supervisor(filters, layout)
        ended = commands.run(link, CommandJob(**request), stdio, layout, {}, supervisor)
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
    link: Link, requests: Requests, layout: Layout, traces: "_Traces", listeners: commands.Listeners
) -> None:
    clean = traces.look()
    stand_ins = Mounted(path for path, _ in layout.stand_ins)
    for request, stdio in requests:
        ended = commands.run(link, CommandJob(**request), stdio, layout, listeners)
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
