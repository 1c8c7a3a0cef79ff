"""A preflight's report as a table that a person can scan."""

from typing import Any

import click

from byleave_console.text import one_line

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def print_report(report: dict[str, Any]) -> None:
    for number, operation in enumerate(report["operations"], 1):
        verdict = operation["current_decision"]
        label = click.style(verdict.upper().ljust(6), fg=_COLOURS.get(verdict), bold=True)
        what = one_line("; ".join(operation["descriptions"]))
        click.echo(f"{number:>3} {label} {one_line(operation['tool'])}: {what}")
        for name, text in _details(operation):
            click.echo(f"{'':11}{click.style(name.ljust(6), dim=True)} {one_line(text)}")
    click.echo(f"\n{report['summary']}")
    for note in report["notes"]:
        click.echo(f"Note: {one_line(note)}")


def _details(operation: dict[str, Any]) -> list[tuple[str, str]]:
    reasons = operation["reasons"]
    rows = [("rule", f"{each['rule']}  {each['reason']}") for each in reasons]
    rows += [("scope", f"{each['scope']}: {each['resource']}") for each in operation["always_scopes"]]
    gets = [f"{nature} {', '.join(names)}" for nature, names in operation["authority"].items() if names]
    gets += ["changes are staged"] * operation["staged"]
    rows += [("gets", "; ".join(gets))] * bool(gets)
    rows += [("fix", each["fix"]) for each in reasons if "fix" in each]
    return list(dict.fromkeys(rows))
