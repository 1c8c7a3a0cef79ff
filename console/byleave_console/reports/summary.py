"""The totals at the top of a report, and the verdict of `--check`. Counts are exact; lists are bounded."""

from collections import Counter

from msgspec import Struct, field

from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, records, shorten, stamp

MAX_LISTED = 1000

_OF_THE_RUN = ("ceilings", "labels", "repository", "commit", "run")
_USAGE = ("input_tokens", "output_tokens", "cost_usd")


class Summary(Struct):
    count_inferred: bool = False
    calls: Counter[str] = field(default_factory=Counter)
    denial_counts: Counter[str] = field(default_factory=Counter)
    check_counts: Counter[str] = field(default_factory=Counter)
    session_counts: Counter[str] = field(default_factory=Counter)
    usage: dict[str, float] = field(default_factory=dict)
    sessions: dict[str, Body] = field(default_factory=dict)
    denials: dict[tuple[str, ...], Body] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)
    checks: dict[tuple[str, str], Body] = field(default_factory=dict)
    """The last run of each: an agent runs failing checks on its way to mending them."""
    budgets: Counter[str] = field(default_factory=Counter)
    """What each budget that ran out said."""
    undone: list[str] = field(default_factory=list)
    """The calls that were taken back. Their changes are still listed."""
    change_count: int = 0
    failing: int = 0
    """How many denials fail the check."""
    head: str = ""
    """The hash of the last row that the report covers."""

    def fails(self, denial: Body) -> bool:
        return not denial.get("expected") and bool(denial.get("observed", True) or self.count_inferred)

    def add(self, entry: Entry) -> None:
        if entry.kind == "call":
            self.calls[entry.status] += 1
        if not entry.is_call:
            self._add_event(entry)
        elif changes := records(entry.result, "changes"):
            self.change_count += len(changes)
            for change in changes:
                if (path := str(change.get("path"))) in self.changes or len(self.changes) < MAX_LISTED:
                    self.changes[path] = _net_change(self.changes.get(path), str(change.get("kind")))
        for denial in entry.denials:
            self._add_denial(denial, entry.call)

    def _add_event(self, entry: Entry) -> None:
        body = entry.body
        match entry.kind:
            case "session":
                self.session_counts["started"] += 1
                if len(self.sessions) < MAX_LISTED:
                    self.sessions[entry.session] = body | {"id": entry.session, "started": stamp(entry.time)}
            case "end":
                self.session_counts["ended"] += 1
                if entry.session in self.sessions:
                    self.sessions[entry.session] |= {"ended": stamp(entry.time), "status": body.get("status")}
            case "check":
                self._add_check(body, entry.call)
            case "undo" if len(self.undone) < MAX_LISTED:
                self.undone.append(str(body.get("of")))
            case "budget":
                if (said := entry.title) in self.budgets or len(self.budgets) < MAX_LISTED:
                    self.budgets[said] += 1
            case "model":
                for name in _USAGE:
                    if isinstance(spent := body.get(name), int | float):
                        self.usage[name] = self.usage.get(name, 0) + spent

    def _add_check(self, body: Body, call: str | None) -> None:
        self.check_counts[_check_state(body)] += 1
        if earlier := self.checks.get(key := check_key(body)):
            self.check_counts -= Counter([_check_state(earlier)])
        if earlier or len(self.checks) < MAX_LISTED:
            failed = earlier["failed_before"] + (not earlier.get("passed")) if earlier else 0
            self.checks[key] = body | {"call": call, "failed_before": failed}

    def _add_denial(self, denial: Body, call: str | None) -> None:
        sort = (
            "expected"
            if denial.get("expected")
            else "observed"
            if denial.get("observed", True)
            else "inferred"
        )
        self.denial_counts[sort] += 1
        fails = self.fails(denial)
        self.failing += fails
        key = (sort, *(shorten(str(denial.get(name)), 1000) for name in ("nature", "resource", "rule")))
        if key in self.denials:
            self.denials[key]["count"] += 1
        elif len(self.denials) < MAX_LISTED * (
            1 + fails
        ):  # Those that fail the check have room of their own.
            kept = {name: shorten(v, 2000) if isinstance(v, str) else v for name, v in denial.items()}
            self.denials[key] = kept | {"count": 1, "first_call": call, "fails_check": fails}

    def worst_denials(self) -> list[Body]:
        return sorted(self.denials.values(), key=lambda denial: not denial["fails_check"])

    def troubles(self) -> list[str]:
        found = {
            "unexpected denial": self.failing,
            "failed check": self.check_counts["failed"],
            "spent budget": self.budgets.total(),
        }
        return [count(number, noun) for noun, number in found.items() if number]

    def verdict(self) -> str:
        return " and ".join(self.troubles()) or "No unexpected denials"

    def facts(self) -> list[tuple[str, str]]:
        """Labels and values, for a person."""
        usage, started = self.usage, self.session_counts["started"]
        running = started - self.session_counts["ended"]
        tokens = f"{usage.get('input_tokens', 0):,} tokens in, {usage.get('output_tokens', 0):,} out"
        exits = (f"{each['status']} ({id})" for id, each in self.sessions.items() if each.get("status"))
        first = next((each["started"] for each in self.sessions.values()), "")
        facts = {
            "Started": first and f"{first[:10]} {first[11:19]} UTC",
            "Sessions": f"{started:,}" + (f" ({running:,} running or cut short)" if running else ""),
            "Exited": shorten(", ".join(exits), 500),
            "Budget": shorten(" ".join(self.budgets), 500),
            "Calls": _parts(self.calls) or "none",
            "Denials": _parts(self.denial_counts) or "none",
            "Changes": f"{self.change_count:,}",
            "Undone": shorten(", ".join(self.undone), 500),
            "Checks": _parts(self.check_counts),
            "Model": tokens + (f", ${usage['cost_usd']:.4f}" if "cost_usd" in usage else "") if usage else "",
        }
        for name in ("workspace", "task", "preset", "tier", "waived", "pass", "from_ref", *_OF_THE_RUN):
            sessions = (each for each in self.sessions.values() if name in each)
            if name in ("preset", "tier"):  # An undo runs no job, and its "none" would read as no sandbox.
                sessions = (each for each in sessions if each.get("front") != "undo")
            given = (each[name] for each in sessions)
            lists = map(_listed, given)
            values = dict.fromkeys(str(value) for each in lists for value in each)
            facts[name.capitalize().replace("_", " ")] = shorten(", ".join(values), 500)
        return [(label, value) for label, value in (facts | {"Head": self.head}).items() if value]

    def to_json(self) -> Body:
        return {
            "ok": not self.failing,
            "head": self.head,
            "counts": {
                "sessions": {name: self.session_counts[name] for name in ("started", "ended")},
                "calls": {"total": self.calls.total(), **self.calls},
                "denials": {
                    "total": self.denial_counts.total(),
                    "failing": self.failing,
                    **self.denial_counts,
                },
                "checks": {"total": self.check_counts.total(), **self.check_counts},
                "changes": self.change_count,
            },
            "usage": self.usage,
            "budgets": list(self.budgets),
            "sessions": list(self.sessions.values()),
            "denials": self.worst_denials(),
            "changes": [{"path": path, "kind": kind} for path, kind in self.changes.items()],
            "checks": list(self.checks.values()),
        }


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def check_key(check: Body) -> tuple[str, str]:
    return str(check.get("name")), str(check.get("command"))


def earlier_failures(check: Body) -> str:
    return f", after {count(failed, 'failed run')}" if (failed := check["failed_before"]) else ""


def _check_state(check: Body) -> str:
    return "passed" if check.get("passed") else "failed"


def _listed(fact: object) -> list[object]:
    if isinstance(fact, dict):
        return [f"{key}={value}" for key, value in fact.items()]
    return fact if isinstance(fact, list) else [fact]


def _parts(counts: Counter[str]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.most_common())


def _net_change(before: str | None, now: str) -> str:
    return {("added", "modified"): "added", ("deleted", "added"): "modified"}.get((before or "", now), now)
