"""A model's Markdown, cut into blocks as it streams and drawn so that all of it shows and none of it acts."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table
from rich.text import Text

from byleave_console.terminal.text import visible

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
# With HTML on, rich would drop `Vec<T>` and whatever a model put between tags.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


class _WholeTable(TableElement):
    """Rich would cut a word that is wider than its column."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}


class SafeMarkdown:
    def __init__(self, text: str) -> None:
        self._markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
        self._markdown.parsed = _PARSER.parse(visible(text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [
            # An entity such as &#x202e; becomes a character only now.
            Text.assemble(*((visible(part.text), part.style or "") for part in line))
            for line in console.render_lines(self._markdown, options, pad=False)
        ]
        for line in lines:
            line.rstrip()
        filled = [number for number, line in enumerate(lines) if line.plain]
        if filled:
            yield from lines[filled[0] : filled[-1] + 1]


class Blocks:
    """A block is over at a blank line outside a fence, once the next line turns out not to be indented."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._open: list[str] = []
        self._fence = ""

    def feed(self, text: str) -> Iterator[str]:
        *ended, rest = text.split("\n")
        for end in ended:
            line, self._open = "".join([*self._open, end]).removesuffix("\r"), []
            if not self._fence and self._lines and not self._lines[-1].strip() and line[:1].strip():
                yield self.take()
            self._add(line)
        self._open.append(rest)

    def _add(self, line: str) -> None:
        self._lines.append(line)
        if fence := _FENCE.match(line):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""

    def tail(self, lines: int) -> list[str]:
        return [*self._lines[-lines:], "".join(self._open[-2000:])][-lines:]

    def take(self) -> str:
        """All that is held, whether or not it is a whole block."""
        text = "\n".join([*self._lines, "".join(self._open)])
        self._lines, self._open, self._fence = [], [], ""
        return text
