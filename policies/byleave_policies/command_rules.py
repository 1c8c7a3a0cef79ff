"""Command patterns, indexed so that a command meets only those that could match it."""

from collections.abc import Iterable
from typing import Generic, TypeVar

from byleave_policies.patterns import PathMatches, Pattern
from byleave_policies.shell.model import Command
from byleave_policies.shell.spellings import read_command

T = TypeVar("T")


class Patterns(Generic[T]):
    def __init__(self, entries: Iterable[tuple[Pattern, T]], *, generous: bool) -> None:
        """`generous` patterns catch any spelling, as denies do. The others allow only what is certain."""
        self._generous = generous
        self._index: dict[str | None, dict[str, list[tuple[Pattern, T]]]] = {}
        for pattern, value in entries:
            by_word = self._index.setdefault(pattern.program, {})
            by_word.setdefault(pattern.keys[generous], []).append((pattern, value))

    def find(self, command: Command, matches: PathMatches) -> list[T]:
        program = command.words[0].text.rpartition("/")[2]
        tables = [self._index[name] for name in (program, None) if name in self._index]
        if not tables:
            return []
        words = dict.fromkeys(["", *self._words(program, command)])
        candidates = [each for word in words for table in tables for each in table.get(word, ())]
        test = Pattern.catches if self._generous else Pattern.allows
        return [value for pattern, value in candidates if test(pattern, command, matches)]

    def _words(self, program: str, command: Command) -> list[str]:
        arguments = command.words[1:]
        if self._generous:
            return [text for each in read_command(program, arguments).operands for text in each.spellings]
        return [text for word in arguments for text in (word.text, word.tilde)]
