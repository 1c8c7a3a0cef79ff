"""The four symbol tools. They go by syntax and names, and know nothing of types or scopes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tree_sitter import Node, QueryCursor

from byleave_executor.files import opening
from byleave_executor.files.grammars import grammar
from byleave_executor.files.languages import language_of
from byleave_executor.files.report import Refusal, as_text, shown
from byleave_executor.files.searching import results
from byleave_executor.files.walking import Walk
from byleave_executor.protocol import FileJob, FileOutcome

MAX_SOURCE = 2 << 20
SHOWN_OF_LINE = 200
CALLABLES = ("function", "method")


@dataclass(frozen=True)
class Symbol:
    kind: str
    names: tuple[str, ...]
    """Those of its owners, then its own."""
    first_line: int
    last_line: int
    end_byte: int


class Source:
    def __init__(self, name: str, data: bytes, language: str) -> None:
        self.name = name
        self.data = data.removeprefix(b"\xef\xbb\xbf")
        self.grammar = grammar(language)
        self.tree = self.grammar.parser.parse(self.data)

    def text(self, node: Node) -> str:
        return " ".join(as_text(self.data[node.start_byte : node.end_byte]).split())

    def line(self, number: int) -> str:
        return as_text(self._lines[number - 1][: 4 * SHOWN_OF_LINE]).strip()[:SHOWN_OF_LINE]

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.data.split(b"\n")

    def symbols(self) -> Iterator[Symbol]:
        around: list[Symbol] = []
        for start, symbol in self._definitions():
            while around and around[-1].end_byte <= start:
                around.pop()
            if around:
                outer = around[-1]
                if symbol.kind == "variable" and outer.kind in CALLABLES:
                    continue
                is_method = symbol.kind == "function" and outer.kind in ("class", "impl", "trait")
                symbol = replace(symbol, kind="method" if is_method else symbol.kind)
                symbol = replace(symbol, names=(*outer.names[-8:], *symbol.names))
            if symbol.kind != "variable":
                around.append(symbol)
            if symbol.kind != "impl":
                yield symbol

    def _definitions(self) -> list[tuple[int, Symbol]]:
        """Each with the offset of its name, in order."""
        found: dict[int, Symbol] = {}
        matches = QueryCursor(self.grammar.definitions).matches(self.tree.root_node)
        for _, captures in sorted(matches, key=lambda match: match[0]):
            name = captures.pop("name")[0]
            owners = [self.text(node).lstrip("*").partition("[")[0] for node in captures.pop("owner", [])]
            ((kind, (node,)),) = captures.items()
            lines = name.start_point[0] + 1, node.end_point[0] + 1
            found.setdefault(name.start_byte, Symbol(kind, (*owners, self.text(name)), *lines, node.end_byte))
        return sorted(found.items())

    def describe(self, symbol: Symbol) -> str:
        lines = "-".join(dict.fromkeys(map(str, (symbol.first_line, symbol.last_line))))
        return f"{self.name}:{lines}: {symbol.kind} {'.'.join(symbol.names)}"


def find_symbol(job: FileJob) -> FileOutcome:
    names = _names(job)

    def found(source: Source) -> Iterator[str]:
        for symbol in source.symbols():
            if symbol.names[-len(names) :] == names:
                yield f"{source.describe(symbol)}: {source.line(symbol.first_line)}"

    return _search(job, job.args["path"], found, "No definition was found.", names[-1])


def find_references(job: FileJob) -> FileOutcome:
    name = _names(job)[-1]

    def found(source: Source) -> Iterator[str]:
        last, root = 0, source.tree.root_node
        for match in re.finditer(re.escape(name.encode()), source.data):
            node = root.descendant_for_byte_range(*match.span())
            is_name = node and node.byte_range == match.span() and "identifier" in node.type
            if node and is_name and (number := node.start_point[0] + 1) != last:
                last = number
                yield f"{source.name}:{number}: {source.line(number)}"

    return _search(job, job.args["file"], found, "No references were found.", name)


def list_symbols(job: FileJob) -> FileOutcome:
    def found(source: Source) -> Iterator[str]:
        return (
            source.describe(each) for each in source.symbols() if job.args.get("kind") in (None, each.kind)
        )

    return _search(job, job.args["path"], found, "No symbols.")


def list_imports(job: FileJob) -> FileOutcome:
    def found(source: Source) -> Iterator[str]:
        nodes = QueryCursor(source.grammar.imports).captures(source.tree.root_node).get("import", [])
        for node in sorted(nodes, key=lambda node: node.start_byte):
            yield f"{source.name}:{node.start_point[0] + 1}: {source.text(node)}"

    return _search(job, job.args["file"], found, "No imports.")


def _names(job: FileJob) -> tuple[str, ...]:
    names = tuple(re.split(r"\.|::", job.args["name"].strip()))
    if not all(names):
        raise Refusal("Give a name such as weigh, or Scale.weigh.")
    return names


def _search(
    job: FileJob, start: str, find: Callable[[Source], Iterator[str]], nothing: str, word: str = ""
) -> FileOutcome:
    """Apply `find` to each source file at `start`. One that lacks `word` is not parsed."""
    walk = Walk(job)

    def lines() -> Iterator[str]:
        for path in walk.files(start, lambda relative: language_of(relative) is not None):
            try:
                data = opening.require_text(opening.load(path, MAX_SOURCE), path)
            except (OSError, Refusal):
                if path == start:
                    raise
                walk.unreadable += 1
                continue
            if (language := language_of(path)) is None:
                raise Refusal(
                    "Only Python, JavaScript, TypeScript, Rust and Go are understood. Use grep.", path
                )
            if word.encode() in data:
                yield from find(Source(shown(path, job), data, language))

    return results(job, lines(), walk, nothing)
