"""A report for a CI job's summary, well under GitHub's limit of 1 MiB.

Recorded text stands only in code spans, where no link, mention or tag takes effect, and never in a
table, whose cells end at a bar even inside a span.
"""

import re

from byleave_console.reports.summary import Summary, earlier_failures
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, denial_title, left_out, outcome, shorten
from byleave_console.terminal.text import one_line

MAX_ITEMS = 50
MAX_CALLS = 200


def code(value: object) -> str:
    text = shorten(one_line(shorten(str(value), 400)), 400)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if not text or "`" in text else ""
    return f"{fence}{space}{text}{space}{fence}"


class Markdown:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._calls = 0

    def entry(self, entry: Entry) -> str:
        self._calls += entry.kind == "call"
        if entry.kind != "call" or self._calls > MAX_CALLS:
            return ""
        return f"- {code(entry.call)} {code(f'{entry.tool} {entry.title}')}: {code(outcome(entry.result))}\n"

    def around(self) -> tuple[str, str]:
        summary = self._summary
        lines = [f"## Byleave: {summary.verdict().lower()}", ""]
        lines += [f"- {label}: {code(value)}" for label, value in summary.facts()]
        sections = {
            "Denials": [_denial(denial) for denial in summary.worst_denials()],
            "Checks": [_check(check) for check in summary.checks.values()],
            "Changes": [f"- {code(kind)} {code(path)}" for path, kind in summary.changes.items()],
        }
        for title, items in sections.items():
            if items:
                lines += ["", f"### {title}", "", *items[:MAX_ITEMS]]
            if len(items) > MAX_ITEMS:
                lines.append("- More are in the JSON and HTML reports.")
        if not self._calls:
            return "\n".join([*lines, ""]), ""
        more = f"- {self._calls - MAX_CALLS:,} more are not listed.\n" if self._calls > MAX_CALLS else ""
        return "\n".join([*lines, "", "<details><summary>Calls</summary>\n\n"]), f"{more}\n</details>\n"


def _denial(denial: Body) -> str:
    times = f", {denial['count']:,} times" if denial["count"] > 1 else ""
    what = code(f"{denial.get('nature')} {denial.get('resource')}")
    call = code(denial["first_call"] or "no call")
    lines = [
        f"- **{denial_title(denial).capitalize()}** {what} in {call}{times}",
        f"  - Rule {code(denial.get('rule'))}: {code(denial.get('reason'))}",
    ]
    return "\n".join(lines + ([f"  - To allow it: {code(denial['fix'])}"] if denial.get("fix") else []))


def _check(check: Body) -> str:
    verdict = "Passed" if check.get("passed") else "**Failed**"
    what = f"{code(check.get('name'))}: {code(check.get('command'))}"
    return f"- {verdict} {what}{left_out(check, code)}{earlier_failures(check)}"
