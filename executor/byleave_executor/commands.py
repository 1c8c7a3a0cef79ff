"""Runs one command in a cell, passes its output on, and ends whatever it leaves running."""

import errno
import fcntl
import os
import select
import signal
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from byleave_executor import pipeline
from byleave_executor.link import Link
from byleave_executor.linux import kernel, processes, spawning
from byleave_executor.linux.limits import PAUSE_MS, Meter, set_limits
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, as_int
from byleave_executor.linux.supervised.supervisor import Supervisor
from byleave_executor.protocol import REPORT, CommandJob, Exit, Layout, Limits

_IGNORED_HERE = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGIO)
_NO_LIMITS = Limits()
_REAP_MS = 200
_MAX_REPORT = 1 << 18
_BASHS_OWN = {"_", "SHLVL", "OLDPWD", "BASH_ENV", "BYLEAVE_BASH_ENV"}

# `os.execvpe` imports modules at its first use, but a job's process can open no file until it has run.
os.get_exec_path({})


Listeners = Mapping[int, Callable[[], None]]
"""The descriptors on which a job's held calls arrive, each with what answers one."""


class Started(NamedTuple):
    job: CommandJob
    process: int | Exit
    """Its id, or how it failed to start."""
    pipe: tuple[int, int]
    report: int | None
    waiting: Notice | None = None
    """A held call that has been received, and not answered."""


def start(
    job: CommandJob, stdio: list[int], limits: Limits, submit: Callable[[], None] | None = None
) -> Started:
    """With no `stdio`, its stdin is empty and its output goes to the broker. This makes no held call.

    The job has the calling thread's filter, and any that `submit` puts on its first process.
    """
    pipe = os.pipe()
    streams = dict(enumerate(stdio or [0, pipe[1], pipe[1]]))
    if job.reports:
        streams[REPORT] = kernel.memory_file("report")
    process: int | Exit
    try:
        os.chdir(job.cwd)
        # A spawn gets its terminal by opening it, and a lasting job's filter would hold that open.
        if job.pipe or submit or limits != _NO_LIMITS or (job.terminal and job.lasting):
            process = _fork(job, streams, limits, submit)
        else:
            process = spawning.spawn(job.argv, job.env, streams, terminal=job.terminal)
    except OSError as error:
        process = Exit(_complain(job.argv[0], job.cwd, error, streams[2]))
    for descriptor in stdio:
        os.close(descriptor)
    return Started(job, process, pipe, streams.get(REPORT))


def finish(
    link: Link, started: Started, layout: Layout, supervisor: Supervisor, listeners: Callable[[], Listeners]
) -> Exit:
    """Answer the job's held calls and pass its output on, until it has ended."""
    if isinstance(started.process, Exit):
        _clear_up(link, started)
        return started.process
    meter = None if layout.limits == _NO_LIMITS else Meter(layout.limits, layout.temporary)
    try:
        if started.waiting:
            started.waiting.answered_by(supervisor.answer)
        code = _follow(link, started.process, started.pipe[0], meter, supervisor, listeners())
    finally:
        leftovers, exported = _clear_up(link, started)
    hunks = supervisor.finish()
    return Exit(code, leftovers, meter.blame(code) if meter else "", exported=exported, hunks=hunks)


def finish_if_simple(
    link: Link, started: Started, limits: Limits, listener: int, names: Mapping[int, str]
) -> Exit | Started:
    """As `finish`, for a short job that needs no supervisor. This opens no file for writing.

    It gives the job back as soon as that turns out to need more. It then still runs, and `finish` takes over.
    """
    if isinstance(pid := started.process, Exit) or limits != _NO_LIMITS:
        return started
    output, events, last_moment = started.pipe[0], select.poll(), time.monotonic() + _REAP_MS / 1000
    with held(kernel.open_process(pid)) as ended:
        for descriptor in (output, ended, link.socket.fileno(), listener):
            events.register(descriptor, select.POLLIN)
        while (ended, select.POLLIN) not in (ready := events.poll(_REAP_MS)):
            if time.monotonic() > last_moment:
                return started
            if ready == [(output, select.POLLIN)]:
                link.send_output(os.read(output, 1 << 16))
            elif ready != [(listener, select.POLLIN)]:
                return started
            else:
                with suppress(FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
                    if not _seeks_a_terminal_in_vain(notice := Notice(listener, names)):
                        return started._replace(waiting=notice)
                    notice.finish(errno.ENXIO)
    code = _exit_code(os.waitpid(pid, 0)[1])
    leftovers, exported = _clear_up(link, started)
    return Exit(code, leftovers, exported=exported)


def _seeks_a_terminal_in_vain(notice: Notice) -> bool:
    """Bash does so at each start."""
    with suppress(OSError):
        if notice.name == "openat" and as_int(notice.args[2]) == os.O_RDWR | os.O_NONBLOCK:
            return notice.text(notice.args[1]) == b"/dev/tty" and processes.status_of(notice.pid)[4:5] == [
                b"0"
            ]
    return False


def _clear_up(link: Link, started: Started) -> tuple[int, tuple[str, ...]]:
    """Gives the number of processes that had to be ended, and the variables that the job reported."""
    output, writing = started.pipe
    os.close(writing)  # Only now, or the end of the output would wake us just before that of the job.
    leftovers = processes.end_all()
    while data := os.read(output, 1 << 16):
        link.send_output(data)
    os.close(output)
    return leftovers, () if started.report is None else _exported(started.report, started.job.env)


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _exported(report: int, before: Mapping[str, str]) -> tuple[str, ...]:
    """Nothing, unless the report is whole."""
    with open(report, "rb") as file:
        text = os.fsdecode(os.pread(file.fileno(), _MAX_REPORT, 0))
    if not text.endswith("\0\0"):
        return ()
    now = {each.partition("=")[0]: each.partition("=")[2] for each in text[:-2].split("\0")}
    changed = (name for name in sorted({*before, *now} - _BASHS_OWN) if before.get(name) != now.get(name))
    return tuple(f"{name}={now[name]}" if name in now else name for name in changed)


def _fork(job: CommandJob, streams: dict[int, int], limits: Limits, submit: Callable[[], None] | None) -> int:
    """Slower than a spawn, which can set no limit or filter."""
    if pid := spawning.fork():
        return pid
    code = 126
    try:
        os.setsid()
        for number, source in streams.items():
            os.dup2(source, number)
        if job.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for ignored in _IGNORED_HERE:
            signal.signal(ignored, signal.SIG_DFL)
        set_limits(limits)
        if submit:
            submit()
        if not job.pipe:
            _become(job, job.argv)
        code = pipeline.run([job.argv, *job.pipe], partial(_become, job))
    except OSError as error:
        code = _complain(job.argv[0], job.cwd, error, 2)
    finally:
        os._exit(code)


def _become(job: CommandJob, argv: Sequence[str]) -> NoReturn:
    code = 126
    try:
        os.execvpe(argv[0], list(argv), job.env)
    except OSError as error:
        code = _complain(argv[0], job.cwd, error, 2)
    finally:
        os._exit(code)


def _complain(program: str, cwd: str, error: OSError, stderr: int) -> int:
    """Say why the program did not start, with a shell's status."""
    in_folder = error.filename == cwd != program
    missing = error.errno == errno.ENOENT and not in_folder
    reason = "command not found" if missing and "/" not in program else error.strerror
    if missing and "/" in program and os.path.isfile(program):
        reason = "its interpreter was not found. Check its #! line, which must not end in CRLF"
    with suppress(OSError):
        os.write(stderr, os.fsencode(f"{(cwd if in_folder else program)[:1000]}: {reason}\n"))
    return 127 if missing else 126


def _follow(
    link: Link, pid: int, output: int, meter: Meter | None, supervisor: Supervisor, listeners: Listeners
) -> int:
    """Pass output on until `pid` ends, and give its exit status. With no handler, we poll for orphans."""
    ended, oversight = kernel.open_process(pid), supervisor.oversight
    events, signals, broker = select.poll(), None, link.socket.fileno()
    # The kernel prepares to wait on each descriptor until it finds one ready, so the busiest come first.
    for descriptor in (*listeners, broker, ended, output):
        events.register(descriptor, select.POLLIN)
    answers = {(listener, select.POLLIN): answer for listener, answer in listeners.items()}
    longest, next_look = PAUSE_MS if meter else _REAP_MS, 0.0
    while True:
        if signals != oversight.signal:
            if signals is not None:
                events.unregister(signals)
            if (signals := oversight.signal) is not None:
                events.register(signals, select.POLLIN)
        due = supervisor.tend()
        ready = events.poll(min(longest, 1000 * due) if due is not None else longest)
        if len(ready) == 1 and ready[0] in answers:  # A lone held call is the usual case, and skips the rest.
            answers[ready.pop()]()
        elif (signals, select.POLLIN) in ready:  # So that no change is made under rules that have gone.
            oversight.take_signal()
            continue
        while ready:
            descriptor, event = ready.pop()  # Last first, so that a cancelled job gets no further answer.
            if descriptor == broker:
                raise ConnectionAbortedError  # The broker has gone, or has cancelled the job.
            if descriptor == ended:
                next_look = 0
            elif not event & select.POLLIN:
                events.unregister(descriptor)
            elif descriptor == output:
                link.send_output(os.read(output, 1 << 16))
            else:
                listeners[descriptor]()
        if (now := time.monotonic()) < next_look:
            continue
        next_look = now + longest / 1000 / 4  # A look after each held call would slow a burst of them.
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == pid:
                os.close(ended)
                return _exit_code(reaped[1])
        if meter and meter.exceeded():
            processes.kill_all()
