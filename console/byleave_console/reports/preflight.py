"""A preflight's report as a table that a person can scan."""

from typing import Any

import click

from byleave_console.terminal.text import DIFF_COLOURS, one_line, visible

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}

MAX_CHANGES = 40
LAST_LINES = 5
"""Of the output of an operation that failed."""


def print_report(report: dict[str, Any]) -> None:
    for number, operation in enumerate(report["operations"], 1):
        verdict = operation["current_decision"]
        label = click.style(verdict.upper().ljust(6), fg=_COLOURS.get(verdict), bold=True)
        what = one_line("; ".join(operation["descriptions"]))
        click.echo(f"{number:>3} {label} {one_line(operation['tool'])}: {what}")
        for name, text in _details(operation):
            click.echo(f"{'':11}{click.style(name.ljust(6), dim=True)} {one_line(text)}")
        for line in visible(operation.get("diff", "").replace("\r\n", "\n")).splitlines():
            click.echo(f"{'':11}| {click.style(line, fg=DIFF_COLOURS.get(line[:1]))}")
    click.echo(f"\n{report['summary']}")
    for note in report["notes"]:
        click.echo(f"Note: {one_line(note)}")


def _details(operation: dict[str, Any]) -> list[tuple[str, str]]:
    reasons = operation["reasons"]
    rows = [("rule", f"{each['rule']}  {each['reason']}") for each in reasons]
    rows += [("scope", f"{each['scope']}: {each['resource']}") for each in operation["always_scopes"]]
    gets = [f"{nature} {', '.join(names)}" for nature, names in operation["authority"].items() if names]
    if operation["staged"]:
        gets.append("changes are staged")
    if gets:
        rows.append(("gets", "; ".join(gets)))
    rows += [("fix", each["fix"]) for each in reasons if "fix" in each]
    rows = list(dict.fromkeys(rows))
    if "ran" in operation:
        rows += _effects(operation)
    return rows


def _weight(change: dict[str, str]) -> tuple[int, bool]:
    """The strictest first, and git's own files after the others."""
    return -list(_COLOURS).index(change["decision"]), change["path"].startswith(".git/")


def _effects(operation: dict[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if operation["ran"]:
        ended = operation["status"] if operation["exit_code"] is None else f"exit {operation['exit_code']}"
        rows.append(("ran", f"{ended}, {len(operation['changes']):,} change(s)"))
    if operation["status"] != "ok":
        rows += [("said", line) for line in operation["output"].splitlines()[-LAST_LINES:]]
    changes = sorted(operation["changes"], key=_weight)
    rows += [
        (each["decision"], f"{each['kind']} {each['path']}  ({each['rule']})")
        for each in changes[:MAX_CHANGES]
    ]
    if len(changes) > MAX_CHANGES:
        rows.append(("", f"and {len(changes) - MAX_CHANGES:,} more: --json lists them"))
    for each in operation["hosts"]:
        rows.append(
            (each["decision"], f"host {each['host']}  ({'let through' if each['reached'] else 'tried'})")
        )
    for each in operation.get("requests", ()):
        how = "let through" if each["reached"] else "tried"
        rows.append((each["decision"], f"{each['nature']} {each['resource']}  ({how})"))
    denials = (each for each in operation["denials"] if each["nature"] != "network")
    rows += [("denied", f"{each['nature']} {each['resource']}  ({each['rule']})") for each in denials]
    return rows + [("note", note) for note in operation["notes"]]
