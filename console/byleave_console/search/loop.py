"""The search itself, in rounds: agents work side by side, and then each candidate is scored alone.

So no agent disturbs a timing, and none is running while the holdout does.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import tomlkit
from msgspec import to_builtins
from msgspec.structs import replace

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.tasks import Task
from byleave_broker.api.workspace import Options
from byleave_console.chat.launch import Launch
from byleave_console.search import attempt, record
from byleave_console.search.bounds import Bounds
from byleave_console.search.files import Store
from byleave_console.search.record import Candidate, Search
from byleave_console.search.scores import Measured, measure
from byleave_console.search.sessions import Apart, uninterrupted
from byleave_policies.globs import escape
from byleave_policies.policy import Policy

_MOST_DISCARDED = 20
_WITHOUT_HIDDEN = "It runs without the hidden paths. If it needs one, name that in --score too."


class Loop:
    def __init__(
        self,
        search: Search,
        store: Store,
        options: Options,
        policy: Policy,
        launch: Launch,
        tell: Callable[[Candidate], None],
    ) -> None:
        self.search, self._store, self._launch, self._tell = search, store, launch, tell
        labels = dict(options.labels) | {"search": search.task}
        self._options = replace(options, headless=True, front="agent", labels=tuple(sorted(labels.items())))
        self.bounds = Bounds(search, policy.place, store.start.tree)
        self._left = {name: limit for name, limit in to_builtins(policy.budget).items() if limit is not None}
        self._started = time.monotonic()

    def measure_baseline(self) -> None:
        score = self._score(0)
        holdout = score if score.score is None else self._holdout(0)
        for name, measured in (("--score", score), ("--holdout", holdout)):
            if measured.score is None:
                said = f"{name} gives no score for the files as they are. {measured.problem}"
                hiding = [_WITHOUT_HIDDEN] if self.bounds.hidden and name == "--score" else []
                raise ByleaveError("\n".join([said, *hiding, *measured.warnings]))
        self.search.candidates = [
            Candidate(id=0, status="baseline", score=score.score, holdout=holdout.score)
        ]
        self._save()
        self._tell(self.search.candidates[0])

    def run(self, parallel: int) -> None:
        search = self.search
        search.status, search.out_of_budget = "running", False
        self._save()
        self._judge_waiting()
        while size := min(parallel, search.attempts + 1 - len(search.candidates)):
            shares = self._shares(size)
            if not all(shares.values()) or not self._round(size, shares):
                parallel = size - 1  # What is left may still do for fewer.
                search.out_of_budget = not parallel
            self._judge_waiting()

    def _shares(self, among: int) -> dict[str, float]:
        """The policy's budget is for the whole search."""
        shares = {name: left // among for name, left in self._left.items()}
        if "cost_usd" in shares:
            shares["cost_usd"] = self._left["cost_usd"] / among
        if "wall_secs" in shares:
            shares["wall_secs"] = int(self._left["wall_secs"] - (time.monotonic() - self._started))
        return {name: max(0, share) for name, share in shares.items()}

    def _round(self, size: int, shares: dict[str, float]) -> bool:
        """Says whether the budget was enough."""
        search, store, hidden = self.search, self._store, self.bounds.hidden
        parent, first, files = search.best, len(search.candidates), store.files(search.best)
        scorers = [escape(path) for path in (*self.bounds.score_reads, *self.bounds.holdout_reads)]
        ceiling = self._ceiling("agent", hidden, scorers, {"budget": shares})
        excepted = self.bounds.excepted
        enough, failure = True, ""
        with ExitStack() as stack:
            forks = [stack.enter_context(store.fork(first + each, files, hidden)) for each in range(size)]
            running = []
            for place, task in enumerate(forks, 1):
                told = attempt.briefing(search, excepted, place, size)
                work = partial(attempt.take_turn, self._launch, told, search.goal)
                running.append(stack.enter_context(Apart(self._in(task, ceiling), work)))
            for task, agent in zip(forks, running, strict=True):
                tried = agent.result()
                for name in self._left.keys() - {"wall_secs"}:
                    self._left[name] -= tried.spent[name]
                search.tokens += int(tried.spent["tokens"])
                search.cost_usd += tried.spent["cost_usd"]
                enough, failure = enough and not tried.out_of_budget, failure or tried.failure
                if not tried.failure:
                    self._add(task, parent, tried)
        if failure:
            raise ByleaveError(failure)
        return enough

    def _add(self, task: Task, parent: int, tried: attempt.Tried) -> None:
        search, store = self.search, self._store
        new = Candidate(id=len(search.candidates), parent=parent, idea=tried.idea, session=tried.session)
        try:
            files, discarded = store.harvest(task, self.bounds.counts, self.bounds.hidden)
            new.discarded = [each.encode(errors="replace").decode() for each in discarded[:_MOST_DISCARDED]]
        except ByleaveError as error:  # What one agent made of its fork must not end the search.
            files, new.status = store.files(parent), "failed"
            new.problem = str(error).encode(errors="replace").decode()
        if new.status == "trying" and files == store.files(parent):
            if tried.out_of_budget:
                return
            new.status = "unchanged"
        store.keep(new.id, files, parent)
        search.candidates.append(new)
        self._save()
        if new.status != "trying":
            self._tell(new)

    def _judge_waiting(self) -> None:
        search = self.search
        for candidate in (each for each in search.candidates if each.status == "trying"):
            measured = self._score(candidate.id)
            candidate.score, candidate.problem = measured.score, measured.problem
            if not search.beats(candidate.score, search.candidates[search.best].score):
                candidate.status = "failed" if candidate.score is None else "worse"
            else:
                measured = self._holdout(candidate.id)
                candidate.holdout, candidate.holdout_problem = measured.score, measured.problem
                if search.beats(candidate.holdout, search.candidates[0].holdout):
                    self._promote(candidate)
                else:
                    candidate.status = "overfit"
            self._save()
            self._tell(candidate)

    def _promote(self, candidate: Candidate) -> None:
        with uninterrupted():
            self._store.promote(self.search.best, candidate.id)
            candidate.status, self.search.best = "improved", candidate.id
            self._save()

    def _score(self, number: int) -> Measured:
        """The model hears what the scorer printed, so the scorer cannot see the holdout either."""
        return self._measure(number, self.search.score_command, self.bounds.score_reads, self.bounds.hidden)

    def _holdout(self, number: int) -> Measured:
        return self._measure(number, self.search.holdout_command, self.bounds.holdout_reads, [])

    def _measure(self, number: int, command: str, reads: list[str], hidden: list[str]) -> Measured:
        """It writes nothing that outlasts it, where a candidate could leave the holdout for a later agent."""
        ceiling = self._ceiling("scorer", hidden, [], {"ceiling": {"network": [], "waive": []}})
        with (
            self._store.fork(number, self._store.files(number), hidden) as task,
            Apart(
                replace(self._in(task, ceiling), front="search"), partial(measure, command, reads)
            ) as scorer,
        ):
            return scorer.result()

    def _ceiling(self, name: str, hidden: list[str], read_only: list[str], tables: dict[str, object]) -> str:
        """A ceiling only takes away, and no policy can loosen it."""
        outside = [escape(path) for path in hidden if path.startswith("/")]
        path = self._store.folder / f"{name}.toml"
        denied = {"read": outside, "write": read_only}
        record.save(path, tomlkit.dumps({"version": 1, "deny": denied, **tables}))
        return str(path)

    def _in(self, task: Task, ceiling: str) -> Options:
        return replace(self._options, task=task.name, ceilings=(*self._options.ceilings, ceiling))

    def _save(self) -> None:
        record.write(self._store.result.folder, self.search)
