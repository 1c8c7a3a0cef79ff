"""Runs one command in a cell, passes its output on, and ends whatever it leaves running."""

import errno
import fcntl
import os
import select
import signal
import termios
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from byleave_executor.link import Link
from byleave_executor.linux import processes
from byleave_executor.linux.limits import PAUSE_MS, Meter, set_limits
from byleave_executor.protocol import CommandJob, Exit, Layout, Limits

if TYPE_CHECKING:
    from byleave_executor.linux.landlock.supervisor import Supervisor

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_NO_LIMITS = Limits()
_REAP_MS = 200


Listeners = Mapping[int, Callable[[], None]]
"""Descriptors on which a job's held system calls arrive, each with what answers one."""


def run(
    link: Link,
    job: CommandJob,
    stdio: list[int],
    layout: Layout,
    listeners: Listeners,
    supervisor: "Supervisor | None" = None,
) -> Exit:
    """With no `stdio`, its stdin is empty and its output goes to the broker."""
    output, writing = os.pipe()
    streams = stdio or [0, writing, writing]
    limits = layout.limits
    meter = None if limits == _NO_LIMITS else Meter(limits, layout.temporary)
    try:
        try:
            os.chdir(job.cwd)
            plain = not (job.terminal or meter or supervisor)
            pid = _spawn(job, streams) if plain else _fork(job, streams, limits, supervisor)
        except OSError as error:
            return Exit(_complain(job, error, streams[2]))
        finally:
            for descriptor in (writing, *stdio):
                os.close(descriptor)
        status = _follow(link, pid, output, meter, supervisor.listeners() if supervisor else listeners)
    finally:
        leftovers = processes.end_all()
        while data := os.read(output, 1 << 16):
            link.send_output(data)
        os.close(output)
    code = os.waitstatus_to_exitcode(status)
    code = code if code >= 0 else 128 - code
    return Exit(code, leftovers, meter.blame(code) if meter else "")


def _spawn(job: CommandJob, streams: list[int]) -> int:
    os.putenv("PATH", job.env.get("PATH", os.defpath))  # The search uses ours.
    actions = [(os.POSIX_SPAWN_DUP2, source, number) for number, source in enumerate(streams) if source]
    return os.posix_spawnp(
        job.argv[0], job.argv, job.env, file_actions=actions, setsid=True, setsigdef=_IGNORED_BY_PYTHON
    )


def _fork(job: CommandJob, streams: list[int], limits: Limits, supervisor: "Supervisor | None") -> int:
    """Slower than a spawn, which can set no terminal, limit or filter."""
    if pid := os.fork():
        return pid
    code = 126
    try:
        os.setsid()
        for number, source in enumerate(streams):
            os.dup2(source, number)
        if job.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for ignored in _IGNORED_BY_PYTHON:
            signal.signal(ignored, signal.SIG_DFL)
        set_limits(limits)
        if supervisor:
            supervisor.submit()
        os.execvpe(job.argv[0], job.argv, job.env)
    except OSError as error:
        code = _complain(job, error, 2)
    finally:
        os._exit(code)


def _complain(job: CommandJob, error: OSError, stderr: int) -> int:
    """Say why the program did not start, with a shell's status."""
    in_folder = error.filename == job.cwd != job.argv[0]
    missing = error.errno == errno.ENOENT and not in_folder
    reason = "command not found" if missing and "/" not in job.argv[0] else error.strerror
    with suppress(OSError):
        os.write(stderr, os.fsencode(f"{(job.cwd if in_folder else job.argv[0])[:1000]}: {reason}\n"))
    return 127 if missing else 126


def _follow(link: Link, pid: int, output: int, meter: Meter | None, listeners: Listeners) -> int:
    """Pass output on until `pid` ends, and give its wait status. With no handler, we poll for orphans."""
    ended = os.pidfd_open(pid)
    events = select.poll()
    for descriptor in (output, ended, link.socket.fileno(), *listeners):
        events.register(descriptor, select.POLLIN)
    while True:
        for descriptor, event in events.poll(PAUSE_MS if meter else _REAP_MS):
            if descriptor == link.socket.fileno():
                raise ConnectionAbortedError  # The broker has gone, or has cancelled the job.
            if not event & select.POLLIN:
                events.unregister(descriptor)
            elif descriptor == output:
                link.send_output(os.read(output, 1 << 16))
            elif descriptor != ended:
                listeners[descriptor]()
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == pid:
                os.close(ended)
                return reaped[1]
        if meter and meter.exceeded():
            processes.kill_all()
