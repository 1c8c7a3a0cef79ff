"""Draws a question from the broker's record.

Text that a model chose stands behind a gutter or on one line, so it cannot pass for ours. What
decides the matter comes last, where no long command or diff can scroll it away.
"""

import os
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import click
from msgspec.structs import replace

from byleave._diff_cut import cut_diff
from byleave.results import Change
from byleave_broker.api.control import Answer, Choice, Question
from byleave_broker.api.sessions import authority_of_command
from byleave_broker.api.workspace import shown
from byleave_console.terminal.text import DIFF_COLOURS, one_line, visible
from byleave_console.terminal.width import fold
from byleave_policies.model import Facet, Scope

MAX_DIFF_LINES = 60
MAX_CHANGES = 20
MAX_REPEATED = 200
"""Of a command that the question has already shown in full."""

_CHOICES = "[y] once  [s] for the session  [a] always  [n] no, or n and a message"
_CHOICES_OF_A_REVIEW = "[y] apply  [only PATH...] just those files  [v] view all  [n] no, or n and a message"

_KEYS: dict[str, Choice] = {"y": "once", "yes": "once", "o": "once", "once": "once"}
_KEYS |= {"s": "session", "session": "session", "a": "always", "always": "always"}
_WIDER_KEYS = {"program": "p", "folder": "f", "git": "g", "edits": "e"}
_DOING = {"read": "reading", "write": "changing"}
WIDER_LIMIT = "Denies, protected paths and ask rules win."
_GUTTER, _FOLDED = "| ", ": "


class Row(NamedTuple):
    label: str
    text: str
    colour: str | None = None
    bold: bool = False
    dim: bool = False
    """Of the label."""


def choices(question: Question) -> str:
    return _CHOICES_OF_A_REVIEW if question.task else _CHOICES


def answered_elsewhere(answer: Answer) -> str:
    return f"\nAnswered elsewhere: {answer.choice}.\n"


def title(question: Question) -> str:
    about = f"applying the task {question.task}" if question.task else question.tool
    return f"Byleave asks about {one_line(about)} ({question.call})"


def parse_answer(line: str, question: Question) -> Answer | None:
    """The answer that a typed line gives, if it is one."""
    word, _, rest = line.strip().partition(" ")
    if word.lower().rstrip(",:") in ("n", "no"):
        return Answer("no", rest.strip())
    if question.task:
        return _answer_to_a_review(word.lower(), rest)
    choice = _KEYS.get(word.lower())
    if choice and not rest:
        return Answer(choice)
    keys = "".join((rest if choice else line).lower().split())
    kinds = tuple(kind for kind in wider_answers(question) if _WIDER_KEYS[kind] in keys)
    if choice == "once" or not kinds or len(kinds) != len(keys):
        return None
    return Answer(choice or "session", wider=kinds)


def _answer_to_a_review(word: str, rest: str) -> Answer | None:
    with suppress(ValueError):  # A quote is left open.
        if word == "only" and (paths := tuple(shlex.split(rest))) and all(paths):
            return Answer("once", only=paths)
    return Answer("once") if word in ("y", "yes", "apply") and not rest else None


def wider_answers(question: Question) -> dict[str, str]:
    """Each kind of wider answer that the question offers, with what it would grant."""
    return {
        kind: "; ".join(one_line(describe_scope(scope)) for scope in scopes)
        for kind, scopes in groupby(question.wider, lambda scope: scope.scope)
    }


def draw(question: Question, *, whole: bool = False, width: int = 0, keys: bool = True) -> str:
    """The question in colour, folded to `width` if that is given. Unless `whole`, a long diff is cut.

    Without `keys`, it is for another program's window: it names each wider answer, and unfolds nothing.
    """
    head = click.style(title(question), bold=True)
    rows = (*_rows(question, whole, keys), *_wider(question, keys))
    return "\n".join([head, *(line for row in rows for line in _lines(row, width))])


def _wider(question: Question, keys: bool) -> Iterator[Row]:
    if not (answers := wider_answers(question)):
        return
    for kind, text in answers.items():
        yield _row(f"[{_WIDER_KEYS[kind]}]" if keys else kind, text)
    first, *others = (_WIDER_KEYS[kind] for kind in answers)
    how = f"`{first}` is for the session, `a {first}` for always. " + "Letters combine. " * bool(others)
    yield Row(" " * 8, how * keys + WIDER_LIMIT)


def _rows(question: Question, whole: bool, keys: bool) -> Iterator[Row]:
    yield from (Row(_GUTTER, line) for line in visible(question.subject).split("\n") if question.subject)
    yield from _diff(question.diff, whole)
    yield from change_rows(question.changes, whole)
    yield from _folded(question, whole and keys)
    if question.folded.changes and keys and not whole:
        yield Row("... ", "v shows these file by file")
    yield from grounds(question)


def grounds(question: Question) -> Iterator[Row]:
    """What is asked and why, and what a yes gives: all that follows the command and its changes."""
    listed = {change.path for change in question.changes} if len(question.changes) <= MAX_CHANGES else ()
    groups = [(why, list(alike)) for why, alike in groupby(question.decision.deciding, lambda r: r.reasons)]
    for reasons, rulings in groups:
        # A stage's list has named the paths already, unless they must be told apart by their rules.
        if len(groups) > 1 or {shown(r.facet.resource, question.workspace) for r in rulings} != listed:
            yield from (_facet(ruling.facet, question) for ruling in rulings)
        yield from (_row("why", f"{reason.reason} ({reason.rule})") for reason in reasons)
    if question.subject and not (question.changes or question.folded.changes or question.task):
        yield _row("gets", describe_authority(question))
    yield from (_row("note", note) for note in question.notes)
    if question.task:
        return
    for scope in question.decision.scopes:
        short = replace(scope, resource=_brief(scope.resource, question))
        yield _row("session", describe_scope(short if scope.nature == "execute" else scope))


def _lines(row: Row, width: int) -> Iterator[str]:
    """A terminal would fold a long line itself, and so let a model's text start at the margin."""
    pieces, room = [row.text], width - len(row.label) - 2
    if room > 0:
        text = row.text.expandtabs(4)
        by_words = [text] if row.label == _GUTTER else textwrap.wrap(text, room, break_on_hyphens=False)
        pieces = [piece for line in by_words for piece in fold(line, room)] or [""]
    label = row.label
    for piece in pieces:
        styled = click.style(piece, fg=row.colour, bold=row.bold or None) if row.colour or row.bold else piece
        yield f"  {click.style(label, dim=True) if row.dim else label}{styled}"
        label = _FOLDED if row.label == _GUTTER else " " * len(label)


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
    if scope.scope == "edits":
        return "would allow all edits: changing or deleting any workspace file, also by sed -i, mv or rm"
    if scope.scope == "git":
        return (
            "would allow local git: add, commit, branch, tag, switch, stash, merge, rebase and the like, "
            "with their hooks; no push, and nothing forced"
        )
    if scope.scope == "folder":
        verbs = "reading" if scope.nature == "read" else "making, changing and deleting"
        return f"would allow {verbs} anything in {scope.resource}/"
    if scope.scope == "program":
        return f"would allow `{scope.resource}`, whatever the text" + (
            f", in {scope.cwd}" if scope.cwd else ""
        )
    if scope.scope == "template":
        return f"would allow `{scope.resource}`, with the flags that Byleave knows"
    if scope.nature == "device":
        return f"would give commands the device {scope.resource}"
    if scope.nature == "login":
        return f"would let jobs use your {scope.resource} login at its own hosts, without seeing it"
    if scope.scope == "exact":
        return f"would allow exactly `{scope.resource}`" + (f" in {scope.cwd}" if scope.cwd else "")
    if scope.scope == "path":
        tools = scope.tool.replace(",", ", ")
        return f"would allow {_DOING[scope.nature]} exactly {scope.resource}, by {tools or 'any tool'}"
    return f"would allow connections to {scope.resource}"


def _row(label: str, text: str) -> Row:
    return Row(label.ljust(8), one_line(text), dim=True)


def _brief(command: str, question: Question) -> str:
    start = command.partition("\n")[0][:MAX_REPEATED]
    return f"{start} ... (as above)" if start != command and question.subject else command


def _facet(facet: Facet, question: Question) -> Row:
    resource = _brief(facet.resource, question) if facet.nature == "execute" else facet.resource
    if facet.nature in ("read", "write"):
        resource = shown(resource, question.workspace)
    through = f" (through the symlink {shown(facet.via[0], question.workspace)})" if facet.via else ""
    return Row(facet.nature.ljust(8), one_line(resource + through), bold=True)


def _diff(diff: str, whole: bool) -> list[Row]:
    kept = diff if whole else cut_diff(diff, lines=MAX_DIFF_LINES)
    lines = visible(kept.replace("\r\n", "\n")).splitlines()
    rows = [Row(_GUTTER, line, DIFF_COLOURS.get(line[:1])) for line in lines]
    if kept != diff:
        rows.append(Row("... ", "v shows the rest"))
    return rows


def _folded(question: Question, unfold: bool) -> Iterator[Row]:
    folded = question.folded
    if unfold:
        yield from (*_diff(folded.diff, True), *change_rows(folded.changes, True))
    yield from (Row(label.ljust(9), one_line(text)) for label, text in folded.lines)


def change_rows(changes: Sequence[Change], whole: bool) -> list[Row]:
    if whole or len(changes) <= MAX_CHANGES:
        return [Row(change.kind.ljust(9), one_line(change.path)) for change in changes]
    folders = Counter((os.path.dirname(change.path) or ".", change.kind) for change in changes)
    return [
        Row(kind.ljust(9), f"{count} in {one_line(folder)}/") for (folder, kind), count in folders.items()
    ]
