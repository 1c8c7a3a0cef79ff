"""Runs one command in a cell, passes its output on, and ends whatever it leaves running."""

import errno
import fcntl
import os
import select
import signal
import termios
from contextlib import suppress

from byleave_executor.jobs import CommandJob, Exit, Limits, Profile
from byleave_executor.limits import PAUSE_MS, Meter, set_limits
from byleave_executor.link import Link

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_NO_LIMITS = Limits()
_REAP_MS = 200


def run(link: Link, job: CommandJob, stdio: list[int], profile: Profile) -> Exit:
    """With no `stdio`, its stdin is empty and its output goes to the broker."""
    output, writing = os.pipe()
    streams = stdio or [0, writing, writing]
    meter = None if profile.limits == _NO_LIMITS else Meter(profile.limits, ("/tmp", profile.home))
    try:
        try:
            pid = _start(job, streams, profile.limits)
        except OSError as error:
            return Exit(_complain(job, error, streams[2]))
        finally:
            for descriptor in (writing, *stdio):
                os.close(descriptor)
        status, leftovers = _follow(link, pid, output, meter), _end_all()
    finally:
        while data := os.read(output, 1 << 16):
            link.send_output(data)
        os.close(output)
    code = os.waitstatus_to_exitcode(status)
    code = code if code >= 0 else 128 - code
    return Exit(code, leftovers, meter.blame(code) if meter else "")


def _start(job: CommandJob, streams: list[int], limits: Limits) -> int:
    os.chdir(job.cwd)
    if job.terminal or limits != _NO_LIMITS:
        return _fork(job, streams, limits)
    os.putenv("PATH", job.env.get("PATH", os.defpath))  # The search uses ours.
    actions = [(os.POSIX_SPAWN_DUP2, source, number) for number, source in enumerate(streams) if source]
    return os.posix_spawnp(
        job.argv[0], job.argv, job.env, file_actions=actions, setsid=True, setsigdef=_IGNORED_BY_PYTHON
    )


def _fork(job: CommandJob, streams: list[int], limits: Limits) -> int:
    """Slower than a spawn, which can set neither a terminal nor limits."""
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


def _follow(link: Link, pid: int, output: int, meter: Meter | None) -> int:
    """Pass output on until `pid` ends, and give its wait status. We have no handler, so we poll for orphans."""
    ended = os.pidfd_open(pid)
    events = select.poll()
    for descriptor in (output, ended, link.socket.fileno()):
        events.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in events.poll(PAUSE_MS if meter else _REAP_MS):
            if descriptor == link.socket.fileno():
                _end_all()
                os._exit(0)  # The broker has gone, or has cancelled the job.
            elif descriptor == output and (data := os.read(output, 1 << 16)):
                link.send_output(data)
            elif descriptor == output:
                events.unregister(output)
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == pid:
                os.close(ended)
                return reaped[1]
        if meter and meter.exceeded():
            _kill_all()


def _end_all() -> int:
    """End every other process of the cell, and count those that were running."""
    count = 0
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        while True:
            _kill_all()
            count += os.WIFSIGNALED(os.wait()[1])
    return count


def _kill_all() -> None:
    if os.getpid() != 1:
        raise RuntimeError("Only PID 1 of a cell may signal every process.")
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
