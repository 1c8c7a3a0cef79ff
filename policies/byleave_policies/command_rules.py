"""Finds the patterns that match each command of a call. It runs wherever the shell analysis does."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import astuple, replace

from byleave_policies.model import PathMatches, Request
from byleave_policies.patterns import Pattern
from byleave_policies.shell.analyse import analyse_argv, analyse_script
from byleave_policies.shell.model import Analysis, Command, CommandPatterns, Matched, Word
from byleave_policies.shell.spellings import read_command

_PLAIN_PROGRAM = re.compile(r"[\w.+-]+(?= |\Z)").match
_Table = dict[str, list[tuple[Pattern, int]]]


def examine(request: Request, cwd: str, home: str, patterns: CommandPatterns, paths: PathMatches) -> Analysis:
    """The analysis of a request's command, with each command once and with what matches it."""
    if request.script is not None:
        analysis = analyse_script(request.script, cwd, home)
    else:
        analysis = analyse_argv(request.argv or (), cwd, request.env, home, request.pipe)
    stops, risks, allows, templates = _indexes(patterns)

    def stopped(meanings: Sequence[Command]) -> Matched:
        return Matched(stops.find(meanings, paths), risks.find(meanings, paths))

    def as_wrapper(command: Command) -> Command:
        return replace(command, matched=stopped((command, *command.guesses)))

    def as_command(command: Command) -> Command:
        """A rule on any of a person's spellings holds for it. So does an allow on its own words."""
        spelt = [replace(command, words=tuple(map(Word, words))) for words in request.spellings]
        matched = stopped(spelt or (command, *command.guesses))
        if not analysis.opaque:
            allowed, templated = allows.find((command, *spelt), paths), templates.find([command], paths)
            matched = replace(matched, allows=allowed, templates=templated)
        return replace(command, matched=matched)

    return replace(
        analysis,
        commands=tuple(map(as_command, dict.fromkeys(analysis.commands))),
        wrappers=tuple(map(as_wrapper, dict.fromkeys(analysis.wrappers))),
    )


def stopping(commands: Iterable[Command], patterns: CommandPatterns, paths: PathMatches) -> tuple[int, ...]:
    """The places of the denies and asks that catch any of `commands`."""
    return _indexes(patterns)[0].find(commands, paths)


@lru_cache(maxsize=4)
def _indexes(patterns: CommandPatterns) -> list["_Index"]:
    return [_Index(texts, generous=place < 2) for place, texts in enumerate(astuple(patterns))]


class _Index:
    """A command meets only the patterns that could match it, and no other is even parsed."""

    def __init__(self, texts: Sequence[str], *, generous: bool) -> None:
        """`generous` patterns catch any spelling, as denies do. The others allow only what is certain."""
        self._texts, self._generous = texts, generous
        self._places: dict[str | None, list[int]] = {}
        self._tables: dict[str | None, _Table] = {}
        for place, text in enumerate(texts):
            program = plain[0] if (plain := _PLAIN_PROGRAM(text)) else Pattern.parse(text).program
            self._places.setdefault(program, []).append(place)

    def find(self, commands: Iterable[Command], paths: PathMatches) -> tuple[int, ...]:
        return tuple(dict.fromkeys(place for command in commands for place in self._find(command, paths)))

    def _find(self, command: Command, paths: PathMatches) -> list[int]:
        program = command.words[0].text.rpartition("/")[2]
        tables = [self._table(name) for name in (program, None) if name in self._places]
        if not tables:
            return []
        arguments = command.words[1:]
        if self._generous:
            reading = read_command(program, arguments)
            spellings = (text for each in reading.operands for text in each.spellings)
            return [
                at for each, at in _candidates(tables, spellings) if each.catches(command, paths, reading)
            ]
        texts = (text for word in arguments for text in (word.text, word.tilde))
        return [at for each, at in _candidates(tables, texts) if each.allows(command, paths)]

    def _table(self, program: str | None) -> _Table:
        if program not in self._tables:
            table: _Table = {}
            for place in self._places[program]:
                pattern = Pattern.parse(self._texts[place])
                table.setdefault(pattern.keys[self._generous], []).append((pattern, place))
            self._tables[program] = table
        return self._tables[program]


def _candidates(tables: Sequence[_Table], words: Iterable[str]) -> list[tuple[Pattern, int]]:
    return [each for word in dict.fromkeys(["", *words]) for table in tables for each in table.get(word, ())]
