"""Draws a question from the broker's record.

Text that a model chose stands behind a gutter or on one line, so it cannot pass for ours. What
decides the matter comes last, where no long command or diff can scroll it away.
"""

import os
from collections import Counter
from itertools import groupby

import click

from byleave_broker.paths import shown
from byleave_broker.preflight import authority_of_command
from byleave_broker.questions import Answer, Choice, Question
from byleave_console.text import one_line, visible
from byleave_policies.model import Facet, Scope

MAX_DIFF_LINES = 60
MAX_CHANGES = 20

CHOICES = "[y] once  [s] for the session  [a] always  [n] no, or n and a word back"

_KEYS: dict[str, Choice] = {"y": "once", "yes": "once", "o": "once", "once": "once"}
_KEYS |= {"s": "session", "session": "session", "a": "always", "always": "always"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def parse_answer(line: str) -> Answer | None:
    """The answer that a typed line gives, if it is one."""
    word, _, rest = line.strip().partition(" ")
    if word.lower().rstrip(",:") in ("n", "no"):
        return Answer("no", rest.strip())
    return Answer(_KEYS[word.lower()]) if word.lower() in _KEYS and not rest else None


def draw(question: Question, *, whole: bool = False) -> str:
    """The question in colour. Unless `whole`, a long diff is cut."""
    lines = [click.style(f"Byleave asks about {one_line(question.tool)} ({question.call})", bold=True)]
    lines += [f"  | {line}" for line in visible(question.subject).split("\n") if question.subject]
    lines += _diff(question.diff, whole)
    lines += _changes(question, whole)
    listed = {change.path for change in question.changes} if len(question.changes) <= MAX_CHANGES else ()
    groups = [(why, list(alike)) for why, alike in groupby(question.decision.deciding, lambda r: r.reasons)]
    for reasons, rulings in groups:
        # A stage's list has named the paths already, unless they must be told apart by their rules.
        if len(groups) > 1 or {shown(r.facet.resource, question.workspace) for r in rulings} != listed:
            lines += [_facet(ruling.facet, question.workspace) for ruling in rulings]
        lines += [_row("why", f"{reason.reason} ({reason.rule})") for reason in reasons]
    if question.subject and not question.changes:
        lines.append(_row("gets", describe_authority(question)))
    lines += [_row("note", note) for note in question.notes]
    lines += [_row("session", describe_scope(scope)) for scope in question.decision.scopes]
    return "\n".join(lines)


def describe_authority(question: Question) -> str:
    authority = question.decision.authority
    touched = authority_of_command(authority, question.workspace)
    parts = [
        f"{nature} {', '.join('the workspace' if each == '.' else each for each in resources)}"
        for nature, resources in touched.items()
        if resources
    ]
    if authority.workspace == "stage":
        parts.append("changes are staged")
    if not authority.network:
        parts.append("connections go by policy" if authority.online else "no network")
    return "; ".join(parts)


def describe_scope(scope: Scope) -> str:
    if scope.scope == "template":
        return f"would allow any `{scope.resource}` that is audited"
    if scope.scope == "exact":
        return f"would allow exactly `{scope.resource}`" + (f" in {scope.cwd}" if scope.cwd else "")
    if scope.scope == "path":
        return f"would let {scope.tool or 'any tool'} {scope.nature} exactly {scope.resource}"
    return f"would allow connections to {scope.resource}"


def _row(label: str, text: str) -> str:
    return f"  {click.style(label.ljust(8), dim=True)}{one_line(text)}"


def _facet(facet: Facet, workspace: str) -> str:
    is_path = facet.nature in ("read", "write")
    resource = shown(facet.resource, workspace) if is_path else facet.resource
    through = f" (through the symlink {shown(facet.via[0], workspace)})" if facet.via else ""
    return f"  {facet.nature.ljust(8)}{click.style(one_line(resource + through), bold=True)}"


def _diff(diff: str, whole: bool) -> list[str]:
    lines = visible(diff.replace("\r\n", "\n")).splitlines()
    kept = lines if whole else lines[:MAX_DIFF_LINES]
    drawn = ["  | " + click.style(line, fg=_DIFF_COLOURS.get(line[:1])) for line in kept]
    return drawn + [f"  ... {len(lines) - len(kept)} more lines: v shows all"] * (len(kept) < len(lines))


def _changes(question: Question, whole: bool) -> list[str]:
    if whole or len(question.changes) <= MAX_CHANGES:
        return [f"  {change.kind.ljust(9)}{one_line(change.path)}" for change in question.changes]
    folders = Counter((os.path.dirname(change.path) or ".", change.kind) for change in question.changes)
    return [f"  {kind.ljust(9)}{count} in {one_line(folder)}/" for (folder, kind), count in folders.items()]
