"""Draws a turn. What is over is printed once; what is going on is redrawn below it."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from byleave._diff_cut import cut_diff
from byleave.results import Change, Result
from byleave_console.screen import words
from byleave_console.screen.commands import COMMANDS, KEYS
from byleave_console.screen.markdown import Blocks, SafeMarkdown
from byleave_console.terminal.text import one_line, visible

_GUTTER = "  | "
_TAIL_LINES = 6
_OUTPUT_LINES = 4
_DIFF_LINES = 24
_MOST_CHANGES = 8
_MOST_SUBJECT = 1000
_NARROW = 50
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_ENDING_STYLES = {"denied": "red", "invalid": "yellow"}


def _line(*parts: tuple[str, str]) -> Text:
    """One row, whatever the text and the window."""
    styled = ((one_line(text[:1000]), style) for text, style in parts)
    return Text.assemble(*styled, no_wrap=True, overflow="ellipsis")


def _subject(tool: str, args: dict[str, Any]) -> str:
    return words.key_arguments(tool, args)[:_MOST_SUBJECT]


class Screen:
    def __init__(self) -> None:
        self.console = Console(markup=False, emoji=False, highlight=False, legacy_windows=False)
        self._blocks = Blocks()
        self._doing = ""
        self._draft = ""
        self._running: dict[int, str] = {}
        self._started = 0.0
        self.in_turn = False
        self._after_calls = False
        self._live: Live | None = None
        self._changes: list[tuple[str, tuple[Change, ...], str]] = []
        """Each call that changed something, with its diff as the ledger has it."""

    def entered(self, task: str) -> None:
        self.note(f"In the task {task}, a private copy. Your files change only when you apply it.")

    def turn_started(self) -> None:
        self._started, self._doing, self._draft = time.monotonic(), "starting", ""
        self.in_turn = self._after_calls = True
        self._show()

    def turn_ended(self) -> None:
        self.in_turn = False
        self._hide()

    def pause(self) -> None:
        self._hide()

    def resume(self) -> None:
        if self.in_turn:
            self._show()

    def refresh(self, draft: str) -> None:
        self._draft = draft
        if self._live:
            self._live.refresh()

    def event(self, name: str, fields: dict[str, Any], diff: str = "", is_seen: bool = False) -> None:
        """One of a conversation's events. A call's `diff` is seen if a question has shown it."""
        match name:
            case "Connecting":
                self._doing = f"waiting for {fields['model']}"
            case "Piece" if fields["thinking"]:
                self._doing = "thinking"
            case "Piece":
                self._doing = "writing"
                for block in self._blocks.feed(fields["text"]):
                    self.markdown(block)
            case "Spent":
                self.markdown(self._blocks.take())
                self._doing = "working"
            case "Retry":
                attempt, of = fields["attempt"], fields["of"]
                self.note(words.retrying(fields["reason"], attempt, of, fields["wait_secs"]), "yellow")
                self._doing = f"retry {attempt} of {of}"
            case "CallStarted":
                self._running[fields["key"]] = f"{fields['tool']} {_subject(fields['tool'], fields['args'])}"
            case "CallEnded":
                self._running.pop(fields["key"], None)
                result = Result.from_json(fields["result"])
                if result.changes and result.status != "denied":
                    self._changes.append((result.id, result.changes, diff))
                self._call_ended(result, fields["args"], fields["worker"], "" if is_seen else diff)
            case "Notice":
                self.note(fields["text"], "yellow")

    def answered(self, stop: str, has_text: bool) -> None:
        if cut := words.CUT_SHORT.get(stop):
            self.note(cut, "yellow")
        elif not has_text:
            self.note("The model ended its turn without a reply.", "yellow")

    def spent(self, seconds: float, usage: dict[str, int], cost: float | None) -> None:
        self.note(f"{seconds:.1f}s; so far {words.spending(usage, cost)}")

    def changes(self) -> None:
        for call, changes, diff in self._changes:
            self.note(f"{call}: {one_line(', '.join(f'{c.kind} {c.path}' for c in changes[:20]))}", "bold")
            self.diff(diff)
        if not self._changes:
            self.say("Nothing has changed.")

    def _call_ended(self, result: Result, args: dict[str, Any], worker: str, diff: str) -> None:
        subject, ending = _subject(result.tool, args), words.ending(result)
        head = _line(
            (f"  {worker}: " if worker else "  ", "dim"),
            (result.tool, "bold"),
            (f" [{ending}]" if ending else "", _ENDING_STYLES.get(ending, "yellow")),
            (f" {subject}", ""),
        )
        self.console.print(head, no_wrap=True, overflow="ellipsis")
        self._indented(list(_details(result)))
        self.diff(diff if result.changes else "", _DIFF_LINES)
        self._after_calls = True

    def help(self) -> None:
        for name, command in COMMANDS.items():
            usage = f"{name} {command.takes}"
            if self.console.width < _NARROW:
                self.rows([usage, f"  {command.summary}"], 2)
            else:
                self.rows([f"{usage:20}{command.summary}"], 20)
        self.note(KEYS, "")

    def say(self, text: str) -> None:
        """As it is: the terminal folds it."""
        self.console.print(Text(visible(text)), soft_wrap=True)

    def note(self, text: str, style: str = "dim") -> None:
        self.console.print(Text(visible(text), style))

    def rows(self, lines: Iterable[str], hang: int = 11) -> None:
        for line in lines:
            self._hanging(Text(visible(line)), " " * hang)

    def question(self, drawn: str) -> None:
        """A line that is too long goes on behind its gutter, so that no part of it can pass for ours."""
        for line in Text.from_ansi(f"\n{drawn}").split(allow_blank=True):
            self._hanging(line, _GUTTER if line.plain.startswith(_GUTTER) else " " * 10)

    def _hanging(self, line: Text, lead: str) -> None:
        if line.cell_len <= self.console.width or self.console.width < 2 * len(lead):
            self.console.print(line, overflow="fold")
            return
        first, *rest = line[len(lead) :].wrap(self.console, self.console.width - len(lead), overflow="fold")
        for row in (line[: len(lead)] + first, *(Text(lead) + each for each in rest)):
            self.console.print(row, overflow="fold")

    def markdown(self, text: str) -> None:
        if text.strip():
            self.console.line(int(self._after_calls))
            self.console.print(SafeMarkdown(text))
            self.console.line()
            self._after_calls = False

    def diff(self, diff: str, most: float = math.inf) -> None:
        lines = visible(cut_diff(diff, lines=most).replace("\r\n", "\n")).splitlines()
        self._indented([Text(line, _DIFF_STYLES.get(line[:1], "")) for line in lines])

    def _indented(self, lines: list[Text]) -> None:
        for line in lines:
            if line.no_wrap:
                self.console.print(Text("    ") + line, no_wrap=True, overflow="ellipsis")
            else:
                self._hanging(Text("    ") + line, "    ")

    def _show(self) -> None:
        self._live = Live(
            console=self.console,
            get_renderable=self._below,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._bracket_pastes("h")

    def _hide(self) -> None:
        live, self._live = self._live, None
        if live:
            self._bracket_pastes("l")
            live.stop()

    def _bracket_pastes(self, switch: str) -> None:
        if not self.console.is_dumb_terminal:
            print(f"\x1b[?2004{switch}", end="", file=self.console.file, flush=True)

    def _below(self) -> RenderableType:
        pending = "\n".join(line[-1000:] for line in self._blocks.tail(_TAIL_LINES)).strip("\n")
        rows = list(Text(visible(pending)).wrap(self.console, self.console.width))[-_TAIL_LINES:]
        doing = next(reversed(self._running.values()), self._doing)
        status = _line((f"{time.monotonic() - self._started:.0f}s, Esc cancels: ", "dim"), (doing, "cyan"))
        draft = self._draft[-max(1, self.console.width - 8) :]
        parts = [*rows, status] if pending else [status]
        if draft:
            parts.append(_line(("you> ", "bold"), (draft, "")))
        return Group(*parts)


def _details(result: Result) -> Iterator[Text]:
    shows_output = result.exit_code is not None or result.status in ("failed", "invalid", "timeout")
    lines = result.output.replace("\r\n", "\n").strip("\n").split("\n") if result.output else []
    if result.tool != "todo":
        lines = lines[-_OUTPUT_LINES:] if shows_output else []
    for line in lines:
        yield _line((line.expandtabs(4), "dim"))
    for denial in result.denials:
        lead = "denied" if denial.observed else "probably denied"
        yield Text(one_line(f"{lead}: {denial.nature} {denial.resource[:200]}. {denial.reason}"), "red")
    for change in result.changes[:_MOST_CHANGES]:
        yield _line((f"{change.kind} {change.path}", "dim"))
    if len(result.changes) > _MOST_CHANGES:
        yield _line((f"and {len(result.changes) - _MOST_CHANGES} more", "dim"))
