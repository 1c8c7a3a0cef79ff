"""A session's jobs: commands in the background, and finished ones whose output can still be paged."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import trio
from msgspec import Struct

from byleave.results import Change, Result
from byleave_broker.calls.call import Call
from byleave_broker.calls.output import Output

MAX_FINISHED = 16


class Overseen(Struct, eq=False, dict=True):
    """A program that runs for a call, and that is ended if the policy stops allowing it."""

    call: Call

    @cached_property  # Most jobs end by themselves, and need neither of these.
    def scope(self) -> trio.CancelScope:
        return trio.CancelScope()

    @cached_property
    def ended(self) -> trio.Event:
        return trio.Event()


class Job(Overseen):
    output: Output
    result: Result | None = None
    """None while it runs."""
    changes: tuple[Change, ...] = ()
    """What it changed in place, once it has ended."""
    lines_read: int = 0
    bytes_read: int = 0

    @property
    def id(self) -> str:
        return "j" + self.call.id[1:]


class Jobs:
    def __init__(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery
        self._jobs: dict[str, Job] = {}
        self.untold: list[Job] = []
        """Those that ended by themselves, until a result has said so."""
        self._others: set[Overseen] = set()

    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if not job.ended.is_set()]

    @property
    def names(self) -> list[str]:
        return list(self._jobs)

    def find(self, name: str) -> Job | None:
        return self._jobs.get(name)

    def overseen(self) -> list[Overseen]:
        return [*self.running(), *self._others]

    @contextmanager
    def overseeing(self, call: Call) -> Iterator[None]:
        """Around a program that is no background job. The block is cancelled if the policy ends it."""
        self._others.add(program := Overseen(call))
        try:
            with program.scope:
                yield
        finally:
            self._others.remove(program)
            program.ended.set()

    def keep(self, job: Job) -> None:
        """Add a job, and forget the oldest finished ones."""
        self._jobs[job.id] = job
        for old in [each for each in self._jobs.values() if each.ended.is_set()][:-MAX_FINISHED]:
            self._jobs.pop(old.id).output.close()

    def close(self) -> None:
        for job in self._jobs.values():
            job.output.close()


def time_limit(call: Call, seconds: float) -> trio.CancelScope:
    """A timer for the job of `call`, which also ends when the session's time does."""
    return trio.move_on_after(max(0, min(seconds, call.budget.left("wall_secs"))))
