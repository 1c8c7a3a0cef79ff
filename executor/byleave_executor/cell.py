"""A cell. It confines itself, then runs one job at a time."""

import itertools
import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from byleave_executor import commands
from byleave_executor.hashing import on_new_thread
from byleave_executor.link import Link
from byleave_executor.linux import kernel, own_pages, processes
from byleave_executor.linux.confine import WRITE, Ruleset, confine
from byleave_executor.linux.mounts import held
from byleave_executor.linux.namespaces.enter import new_network
from byleave_executor.linux.namespaces.root import Root
from byleave_executor.linux.notices import answering
from byleave_executor.linux.stand_ins import Mounted
from byleave_executor.linux.supervised.launcher import Launcher
from byleave_executor.linux.supervised.supervisor import Supervisor
from byleave_executor.linux.supervised.walls import Walls
from byleave_executor.linux.syscalls import Filters
from byleave_executor.protocol import HOST_NETWORK, CommandJob, Exit, FileJob, Layout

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
    lock = _open_lock(layout := Layout.from_json(request))
    private = root.enter(layout)
    mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    confine(owner, ruleset, (filters.programs[name] for name in (layout.kind, "allowed")))
    kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    # A mask goes when its file is replaced outside. A cell that has lost any mount takes no more jobs.
    changes = select.poll()
    changes.register(os.open("/proc/self/mounts", os.O_RDONLY), select.POLLPRI)
    requests = _requests(link, lambda: bool(changes.poll(0)))
    if layout.kind == "file":
        link.send({}, [mounts])
        _run_file_jobs(link, requests)
    else:
        launcher = None if filters.unsupervised else Launcher(filters.programs["supervised"])
        if layout.supervised and not launcher:
            raise OSError(f"no command can write in place, since {filters.unsupervised}")
        link.send({}, [mounts])
        if layout.ahead:
            own_pages.take()
        _run_commands(link, requests, layout, _Traces(private), filters, launcher, lock)


def live_on_host(link: Link, owner: tuple[int, int], filters: Filters) -> None:
    """With Landlock and seccomp alone. A command's cell is for that one job, and outlasts it to end it."""
    from byleave_executor.linux.landlock.host_tmp import Borrowed, ChangesWithTmp
    from byleave_executor.linux.landlock.network.sockets import Sockets
    from byleave_executor.linux.landlock.rules import allow_layout, named_files
    from byleave_executor.linux.landlock.supervisor import HostSupervisor
    from byleave_executor.ports import Ports

    layout = Layout.from_json(link.receive()[0])
    lock = _open_lock(layout)
    news = os.open(layout.news, os.O_RDONLY) if layout.news else None
    os.setsid()
    kernel.prctl(kernel.SUBREAPER, 1)
    own_network = layout.kind == "command" and layout.network != HOST_NETWORK
    ports = Ports() if own_network else None  # The filters will refuse the socket that this needs.
    ruleset = Ruleset(connects_for_job=own_network)
    files = named_files(layout) if layout.kind == "file" or layout.ahead else []
    allow_layout(layout, ruleset)
    borrowed = Borrowed(layout.borrowed)
    for handle in borrowed.handles:
        ruleset.allow(handle, WRITE)
    names = (layout.kind, "shared host", *(("own network",) if own_network else ()), "allowed")
    # No mount leads past root's own folders, so a file cell of another owner needs this to load our code.
    kept = _IGNORE_MODES if layout.kind == "file" and os.geteuid() == 0 != owner[0] else 0
    confine(owner, ruleset, (filters.programs[name] for name in names), kept)
    if layout.kind == "file":
        kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    link.send({})
    request, stdio = link.receive()
    if layout.kind == "file":
        later = _requests(link, lambda: named_files(layout) != files)
        _run_file_jobs(link, itertools.chain([(request, stdio)], later))
    elif layout.ahead and named_files(layout) != files:
        link.send({"stale": True})
    else:
        link.before_exit = processes.end_all
        walls = Walls(layout, news)
        changing = partial(ChangesWithTmp, link, borrowed, layout.temporary[0])
        writes = Supervisor(link, layout, lock, on_new_thread, walls, changing)
        sockets = Sockets(link, layout, writes, ports) if ports else None
        host = HostSupervisor(filters, layout, link, writes, walls, sockets, borrowed)
        measured = (*layout.temporary, *(f"/proc/self/fd/{handle}" for handle in borrowed.handles))
        started = commands.start(CommandJob(**request), stdio, layout.limits, host.submit)
        ended = commands.finish(link, started, layout._replace(temporary=measured), writes, host.listeners)
        _reply(link, ended, host.stand_ins.take_opened(), is_last=True)


def _reply(link: Link, ended: Exit, stand_ins: tuple[str, ...], *, is_last: bool) -> None:
    link.send({"exit": ended._replace(stand_ins=stand_ins) if stand_ins else ended, "last": is_last})


def _open_lock(layout: Layout) -> int:
    signal.signal(
        signal.SIGIO, signal.SIG_IGN
    )  # It comes when somebody opens a file that we have a lease on.
    return os.open(layout.lock or os.devnull, os.O_RDONLY)


def _requests(link: Link, is_stale: Callable[[], bool]) -> Requests:
    while True:
        request = link.receive()
        if is_stale():
            link.send({"stale": True})
            return
        yield request


def _run_file_jobs(link: Link, requests: Requests) -> None:
    from byleave_executor.files import dispatch

    for request, _ in requests:
        request["hidden"] = tuple(request["hidden"])
        link.send({"outcome": dispatch.run(FileJob(**request))})


def _run_commands(
    link: Link,
    requests: Requests,
    layout: Layout,
    traces: "_Traces",
    filters: Filters,
    usual: Launcher | None,
    lock: int,
) -> None:
    clean = traces.look()
    stand_ins = Mounted(path for path, _ in layout.stand_ins)
    jobs = _command_jobs(requests)

    def reply(ended: Exit, *, is_last: bool) -> None:
        _reply(link, ended, stand_ins.take_opened(), is_last=is_last)
        if not is_last and traces.look() != clean:  # The broker reads this in answer to its next job.
            link.send({"stale": True})
            os._exit(0)

    def run_simple_jobs() -> commands.Started | tuple[CommandJob, list[int]] | None:
        """On the launcher's thread, which wakes the cell's own only for a job that needs a supervisor."""
        for job, stdio in jobs:
            if usual and job.lasting:
                return job, stdio
            started = commands.start(job, stdio, layout.limits)
            if not usual:
                return started
            ended = commands.finish_if_simple(link, started, layout.limits, usual.listener, filters.names)
            if not isinstance(ended, Exit):
                return ended
            reply(ended, is_last=False)
        return None

    while started := usual.call(run_simple_jobs) if usual else run_simple_jobs():
        launcher = usual
        if not isinstance(started, commands.Started):  # A lasting job needs another filter.
            launcher = Launcher(filters.programs["supervised with reads"])
            job, stdio = started
            started = launcher.call(partial(commands.start, job, stdio, layout.limits))
        supervisor, listeners = Supervisor(link, layout, lock, usual.lend if usual else on_new_thread), {}
        if launcher:
            listeners[launcher.listener] = answering(launcher.listener, filters.names, supervisor.answer)
        reply(
            commands.finish(link, started, layout, supervisor, listeners.copy), is_last=launcher is not usual
        )


def _command_jobs(requests: Requests) -> Iterator[tuple[CommandJob, list[int]]]:
    """The broker sends None for the variables if they are those of the job before."""
    env: dict[str, str] = {}
    for request, stdio in requests:
        env = request["env"] = env if request["env"] is None else request["env"]
        yield CommandJob(**request), stdio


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
