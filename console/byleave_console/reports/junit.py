"""A report as JUnit XML: a case for each call and check.

A case fails for a denial that fails `--check`, a failed check or a spent budget. A command that merely
failed does not: an agent runs failing tests on its way to mending them.
"""

from byleave_console.reports.markup import escape
from byleave_console.reports.summary import Summary
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, denial_title, outcome, shorten


class JUnit:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._tests = self._failures = 0
        self._seconds = 0.0

    def entry(self, entry: Entry) -> str:
        if entry.kind == "check":
            name = f"{entry.body.get('name')}: {entry.body.get('command')}"
            failure = ("check", "The check failed.", "") if entry.status == "failed" else None
        elif entry.kind == "budget":
            name, failure = f"{entry.session} budget", ("budget", entry.title, "")
        elif entry.is_call or entry.denials:
            name = f"{entry.call or entry.session} {entry.tool} {entry.title}"
            failing = [_explain(denial) for denial in entry.denials if self._summary.fails(denial)]
            failure = ("denial", failing[0].partition("\n")[0], "\n".join(failing)) if failing else None
        else:
            return ""
        self._tests += 1
        self._seconds += entry.seconds * (entry.kind == "call")
        inner = ""
        if failure:
            self._failures += 1
            sort, message, text = map(escape, failure)
            inner = f'<failure type="{sort}" message="{message}">{text}</failure>'
        if entry.kind == "check" or (entry.is_call and entry.status != "ok"):
            output = f"{outcome(entry.result)}\n{entry.result.get('output', '')}"
            inner += f"<system-out>{escape(output)}</system-out>"
        group = escape(f"byleave.{entry.session}.{entry.kind}")
        attributes = f'classname="{group}" name="{escape(name)}" time="{entry.seconds:.3f}"'
        return f"<testcase {attributes}>{inner}</testcase>\n"

    def around(self) -> tuple[str, str]:
        totals = f'tests="{self._tests}" failures="{self._failures}" errors="0" time="{self._seconds:.3f}"'
        facts = (
            f'<property name="{name}" value="{escape(value)}"/>' for name, value in self._summary.facts()
        )
        before = (
            '<?xml version="1.0" encoding="UTF-8"?>',
            f'<testsuites {totals}>\n<testsuite name="byleave" {totals} skipped="0">',
            f"<properties>{''.join(facts)}</properties>\n",
        )
        return "\n".join(before), "</testsuite>\n</testsuites>\n"


def _explain(denial: Body) -> str:
    what = shorten(f"{denial.get('nature')} {denial.get('resource')}")
    fix = f"\nTo allow it: {denial['fix']}" if denial.get("fix") else ""
    return f"{denial_title(denial)}: {what}\n{denial.get('reason')} ({denial.get('rule')}){fix}"
