"""Begins or resumes a search, and tells the person how it goes."""

import ctypes
import fcntl
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from byleave_broker.api import errors, tasks
from byleave_broker.api.config import ProviderName
from byleave_broker.api.policy import load
from byleave_broker.api.workspace import Options, find_workspace
from byleave_console.chat.launch import Launch
from byleave_console.search import record
from byleave_console.search.attempt import number
from byleave_console.search.bounds import check_globs
from byleave_console.search.files import Store
from byleave_console.search.loop import Loop
from byleave_console.search.record import Candidate, Search
from byleave_console.search.report import page, verdict
from byleave_console.search.sessions import STOPPING, Apart, uninterrupted
from byleave_console.terminal.text import one_line, print_json, say, warn

_ATTEMPTS = 10
_LONGEST_NAME = 54
_BEFORE_THE_IDEA = 48
_NEEDED = {"goal": "GOAL", "score_command": "--score", "holdout_command": "--holdout", "edit": "--edit"}
_SPELT = _NEEDED | {"holdout_files": "--holdout-file", "minimise": "--minimise"}
_COLOURS = {"improved": "green", "overfit": "yellow", "failed": "red"}


class _Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


def run(
    options: Options,
    name: str,
    *,
    attempts: int | None,
    parallel: int,
    resume: bool,
    report: str | None,
    provider: ProviderName | None,
    model: str | None,
    base_url: str | None,
    debug: bool,
    as_json: bool,
    **asked: Any,
) -> int:
    task = tasks.named(find_workspace(options.workspace), name)
    _retitle(f"byleave task search {task.name}")
    asked |= {
        "edit": list(asked["edit"]),
        "holdout_files": list(map(os.path.abspath, asked["holdout_files"])),
    }
    search = _stored(task, asked) if resume else _new(task, asked)
    search.attempts = max(attempts or search.attempts, len(search.candidates) - 1)
    if report and not os.access(os.path.dirname(os.path.abspath(report)), os.W_OK):
        raise errors.UsageError(f"--report {report}: its folder is missing or cannot be written.")
    launch = Launch.of("", None, provider=provider, model=model, base_url=base_url, debug=debug)
    status = carry_out(task, search, options, launch, parallel, report, err=as_json)
    if as_json:
        print_json(
            msgspec.to_builtins(search) | {"report": os.path.abspath(report or task.folder / "search.html")}
        )
        return status
    say(f"\n{verdict(search)}\nReport: {report or task.folder / 'search.html'}")
    if search.best:
        say(f"Review it with `byleave task diff {task.name}`, then `byleave task apply {task.name}`.")
    elif search.status == "exhausted":
        say(f"--resume with more --attempts goes on, and `byleave task drop {task.name}` frees its space.")
    if search.status == "stopped":
        say("To go on, give the same command with --resume.")
    return status


def carry_out(
    task: tasks.Task,
    search: Search,
    options: Options,
    launch: Launch,
    parallel: int = 1,
    report: str | None = None,
    *,
    err: bool = False,
) -> int:
    """Gives the exit status. Progress goes to stderr with `err`."""
    setup, store = load(options), Store(task)
    check_globs(search.edit, setup.policy.place)
    for warning in setup.warnings:
        warn(warning)

    def tell(candidate: Candidate) -> None:
        click.echo(_row(candidate), err=err)

    with _stopping_by_signals(), _holding(store, search, options):
        loop = Loop(search, store, options, setup.policy, launch, tell)
        click.echo(
            one_line(f"Hidden from the model: {', '.join(['--holdout', *loop.bounds.hidden])}"), err=err
        )
        if excepted := loop.bounds.excepted:
            said = f"Changes to {', '.join(excepted)} do not count, since a command names that."
            click.echo(one_line(f"{said} To let a file's count, name it exactly in --edit."), err=err)
        click.echo(f"{'#':>4} {'FROM':>4}  {'STATUS':9} {'SCORE':>12} {'HOLDOUT':>12}  IDEA", err=err)
        if not search.candidates:
            loop.measure_baseline()
        try:
            loop.run(parallel)
            search.status = "won" if search.best else "exhausted"
            if search.out_of_budget:
                warn("The policy's budget is used up. --resume goes on with a new one.")
            return 0 if search.best else errors.BUDGET if search.out_of_budget else 1
        except (_Stopped, errors.ByleaveError) as stop:
            if isinstance(stop, errors.ByleaveError):
                warn(str(stop))
            return stop.status
        finally:
            with uninterrupted():
                search.status = "stopped" if search.status == "running" else search.status
                record.write(task.folder, search)
                record.save(task.folder / "search.html", text := page(search, store))
                if report:
                    Path(report).write_text(text, encoding="utf-8")


def _retitle(title: str) -> None:
    """In the landlock tier a job can read every process's command line, and ours has the holdout's."""
    after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    start, end = map(int, after_name[45:47])  # arg_start and arg_end in proc_pid_stat(5).
    ctypes.memmove(start, title.encode()[: end - start - 1].ljust(end - start, b"\0"), end - start)


def _new(task: tasks.Task, asked: dict[str, Any]) -> Search:
    if missing := [spelt for name, spelt in _NEEDED.items() if not "".join(asked[name] or "").strip()]:
        raise click.UsageError(f"A search needs {', '.join(missing)}.")
    if len(task.name) > _LONGEST_NAME:
        raise errors.UsageError(f"The name of a search has at most {_LONGEST_NAME} characters.")
    if record.read(task.folder):
        raise errors.UsageError(
            f"There is a search {task.name} already. Add --resume, or choose another name."
        )
    for taken in (each for each in (task, *Store(task).forks()) if each.folder.exists()):
        raise errors.UsageError(f"There is a task {taken.name} already. Drop it, or choose another name.")
    for path in (each for each in asked["holdout_files"] if not os.path.exists(each)):
        raise errors.UsageError(f"--holdout-file {path} does not exist.")
    try:
        known = {"version": record.VERSION, "task": task.name, "attempts": _ATTEMPTS}
        search = msgspec.convert(known | asked | {"minimise": bool(asked["minimise"])}, Search)
        msgspec.json.encode(search)
    except ValueError:
        raise errors.UsageError("The goal, the commands and the paths must be valid UTF-8.") from None
    return search


def _stored(task: tasks.Task, asked: dict[str, Any]) -> Search:
    if (search := record.read(tasks.existing(task.origin, task.name).folder)) is None:
        raise errors.UsageError(f"The task {task.name} was not made by a search.")
    if not task.start.folder.exists():
        raise errors.ByleaveError(
            f"The search cannot go on: {task.start.folder}, which it began with, is gone."
        )
    for name, value in asked.items():
        if value and value != getattr(search, name):
            raise errors.UsageError(
                f"{_SPELT[name]} has changed since the search began, so its scores would not compare. "
                "Leave it out, or begin a new search."
            )
    return search


@contextmanager
def _holding(store: Store, search: Search, options: Options) -> Iterator[None]:
    """Make the task if the search is new, and keep other searches and `drop` from it."""
    task, is_new = store.result, not search.candidates
    with ExitStack() as stack:
        if is_new:
            with Apart[None](replace(options, task=task.name), None) as making:
                making.result()
        lock = stack.enter_context(open(task.folder / "search.lock", "wb"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise errors.UsageError(f"The search {task.name} is running.") from None
        stack.callback(_drop_without_baseline, task, search)
        stack.enter_context(task.join())
        if is_new:
            store.begin()
        for left in store.forks():
            tasks.drop(left, None)
        yield


def _drop_without_baseline(task: tasks.Task, search: Search) -> None:
    """So that the same command can be given again, with a mended scorer."""
    if not search.candidates:
        tasks.drop(task, [])


@contextmanager
def _stopping_by_signals() -> Iterator[None]:
    def stop(number: int, _frame: object) -> None:
        for each in STOPPING:
            signal.signal(each, lambda *_: None)
        raise _Stopped(number)

    before = {each: signal.signal(each, stop) for each in STOPPING}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _row(candidate: Candidate) -> str:
    status = click.style(f"{candidate.status:9}", fg=_COLOURS.get(candidate.status))
    parent = "" if candidate.parent is None else candidate.parent
    scores = f"{number(candidate.score):>12} {number(candidate.holdout):>12}"
    idea, room = one_line(candidate.idea), max(20, shutil.get_terminal_size().columns - _BEFORE_THE_IDEA)
    idea = idea if len(idea) <= room else f"{idea[: room - 3]}..."
    return f"{candidate.id:>4} {parent:>4}  {status} {scores}  {idea}".rstrip()
