"""A report for a terminal: the summary alone, since `byleave log` lists the calls."""

from byleave_console.reports.summary import Summary, earlier_failures
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, denial_title, describe, shorten
from byleave_console.terminal.text import one_line

MAX_ITEMS = 20


class Plain:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def entry(self, entry: Entry) -> str:
        return ""

    def around(self) -> tuple[str, str]:
        summary = self._summary
        lines = [summary.verdict(), *(f"  {label:<10} {value}" for label, value in summary.facts())]
        sections = {
            "Denials": [denial_lines(denial) for denial in summary.worst_denials()],
            "Checks": [
                [describe("check", each) + earlier_failures(each)] for each in summary.checks.values()
            ],
            "Changes": [[f"{kind} {path}"] for path, kind in summary.changes.items()],
        }
        for title, items in sections.items():
            if items:
                lines += ["", title]
            lines += [f"  {line}" for item in items[:MAX_ITEMS] for line in item]
            if len(items) > MAX_ITEMS:
                lines.append("  and more: see `byleave log`")
        return "".join(f"{one_line(line)}\n" for line in lines), ""


def denial_lines(denial: Body) -> list[str]:
    times = f", {denial['count']:,} times" if denial["count"] > 1 else ""
    what = shorten(f"{denial.get('nature')} {denial.get('resource')}")
    lines = [
        f"{denial_title(denial)}: {what} ({denial['first_call'] or 'no call'}{times})",
        f"  {denial.get('reason')} ({denial.get('rule')})",
    ]
    if denial.get("fix"):
        lines.append(f"  To allow it: {denial['fix']}")
    return lines
