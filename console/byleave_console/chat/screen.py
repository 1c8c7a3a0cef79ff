"""Draws a turn. What is over is printed once; what is going on is redrawn below it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from byleave._diff_cut import cut_diff
from byleave.results import Result
from byleave_broker.agent_host.events import CallEnded, CallStarted, Event, Notice
from byleave_broker.agent_host.model_calls import Connecting, Retrying, Spent
from byleave_broker.agent_host.providers.adapter import Delta
from byleave_console.chat import words
from byleave_console.chat.markdown import Blocks, SafeMarkdown
from byleave_console.terminal.text import one_line, visible

_GUTTER = "  | "
_TAIL_LINES = 6
_OUTPUT_LINES = 4
_DIFF_LINES = 24
_MOST_CHANGES = 8
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_ENDING_STYLES = {"denied": "red", "invalid": "yellow"}


def _line(*parts: tuple[str, str]) -> Text:
    """One row, whatever the text and the window."""
    styled = ((one_line(text[:1000]), style) for text, style in parts)
    return Text.assemble(*styled, no_wrap=True, overflow="ellipsis")


class Screen:
    def __init__(self, diff_of: Callable[[Result], str], draft: Callable[[], str]) -> None:
        self.console = Console(markup=False, emoji=False, highlight=False)
        self._diff_of, self._draft = diff_of, draft
        self._blocks = Blocks()
        self._doing = ""
        self._running: list[CallStarted] = []
        self._started = 0.0
        self._after_calls = False
        self._live: Live | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case Connecting():
                self._doing = f"waiting for {event.model}"
            case Delta(thinking=True):
                self._doing = "thinking"
            case Delta():
                self._doing = "writing"
                for block in self._blocks.feed(event.text):
                    self.markdown(block)
            case Spent():
                self.markdown(self._blocks.take())
                self._doing = "working"
            case Retrying():
                self.note(words.retrying(event), "yellow")
                self._doing = f"retry {event.attempt} of {event.of}"
            case CallStarted():
                self._running.append(event)
            case CallEnded():
                self._running = [each for each in self._running if each.args is not event.args]
                self._call(event)
            case Notice():
                self.note(event.text, "yellow")

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._started, self._doing, self._after_calls = time.monotonic(), "starting", True
        self._show()
        try:
            yield
        finally:
            self._hide()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is redrawn meanwhile."""
        shown = self._live is not None
        self._hide()
        try:
            yield
        finally:
            if shown:
                self._show()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def refresh(self) -> None:
        if self._live:
            self._live.refresh()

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

    def _call(self, event: CallEnded) -> None:
        result, ending = event.result, words.ending(event.result)
        head = _line(
            ("  worker " if event.worker else "  ", "dim"),
            (result.tool, "bold"),
            (f" [{ending}]" if ending else "", _ENDING_STYLES.get(ending, "yellow")),
            (f" {words.key_arguments(result.tool, event.args)}", ""),
        )
        self.console.print(head, no_wrap=True, overflow="ellipsis")
        self._indented(list(_details(result)))
        if result.changes:
            self.diff(self._diff_of(result), _DIFF_LINES)
        self._after_calls = True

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
        doing = self._doing
        if self._running:
            call = self._running[-1]
            doing = f"{call.tool} {words.key_arguments(call.tool, call.args)}"
        status = _line((f"{self.elapsed:.0f}s, Esc cancels: ", "dim"), (doing, "cyan"))
        draft = self._draft()[-max(1, self.console.width - 8) :]
        return Group(
            *(rows if pending else ()), status, *([_line(("you> ", "bold"), (draft, ""))] * bool(draft))
        )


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
