"""Command patterns, as written in a policy.

`allows` is strict: it matches only a command that is certainly the one described. `catches` is generous: it
matches the same command in any spelling that we know.
"""

import re
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from byleave_policies.model import PathMatches
from byleave_policies.shell.model import Command, Word
from byleave_policies.shell.names import absolute, program_name
from byleave_policies.shell.spellings import Reading, read_command

_PIECE = re.compile(
    r"""(?P<blank>\s+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)|(?P<star>\*+)"""
    r"""|(?P<path>\{path:[^\s]*\}(?=\s|$))|(?P<operator>[;&|<>()`])|(?P<unclosed>['"\\])|(?P<bare>.)""",
    re.DOTALL,
)
_PLACEHOLDER = re.compile(r"\{(?:paths?|files?|dir)\b", re.IGNORECASE)


class _Part(Struct, frozen=True):
    """One word of a pattern."""

    pieces: tuple[str, ...]
    """The literal text around each `*`."""
    path_glob: str = ""

    @property
    def text(self) -> str:
        return "*".join(self.pieces)

    @property
    def is_star(self) -> bool:
        return self.pieces == ("", "")

    def fits(self, text: str) -> bool:
        # Searching piece by piece stays linear, where a regular expression would backtrack.
        if len(self.pieces) == 1:
            return text == self.pieces[0]
        first, *middle, last = self.pieces
        at = len(first)
        for piece in middle:
            if (at := text.find(piece, at)) < 0:
                return False
            at += len(piece)
        return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)

    def fits_word(self, word: Word) -> bool:
        return self.fits(word.text) or (bool(word.tilde) and self.fits(word.tilde))

    def allows(self, word: Word, cwd: str | None, path_matches: PathMatches) -> bool:
        if word.kind == "glob":
            return len(self.pieces) > 1 and not self.is_star and word.text == self.text
        if not self.path_glob:
            return self.fits_word(word)
        # pytest reads its arguments from `@file`.
        if not word.text or word.text.startswith(("-", "@")):
            return False
        file, _, test = word.text.partition("::")
        path = absolute(file, cwd)
        return path is not None and ".." not in test.split("/") and path_matches(self.path_glob, path)


class Pattern(Struct, frozen=True):
    text: str
    program: str | None
    """The program's name without its folder, or None if the pattern may match any."""
    _parts: tuple[_Part, ...]
    _open: bool
    """It ends with `*`."""
    _flags: frozenset[str]
    _flag_shapes: tuple[_Part, ...]
    _operands: tuple[_Part, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError with a suggestion."""
        parts = _split(text)
        is_open = parts[-1].is_star
        if is_open and len(parts) > 1:
            parts.pop()
        first = parts[0] = _Part((program_name(parts[0].pieces[0]), *parts[0].pieces[1:]), parts[0].path_glob)
        program = first.text.rpartition("/")[2] if len(first.pieces) == 1 and not first.path_glob else None
        shapes = tuple(part for part in parts[1:] if len(part.pieces) > 1 and part.text.startswith("-"))
        others = [part for part in parts[1:] if part not in shapes]
        reading = read_command(program or "", [Word(part.text) for part in others])
        settings = {each.setting for each in reading.operands if each.setting and "*" not in each.setting}
        operands = tuple(
            _Part((operand.word.text,))
            if operand.word.text != others[operand.place].text
            else others[operand.place]
            for operand in reading.operands
            if operand.setting not in settings
        )
        return cls(text.strip(), program, tuple(parts), is_open, reading.flags | settings, shapes, operands)

    @property
    def keys(self) -> tuple[str, str]:
        """A word of each command that it allows, and an operand of each that it catches, if known."""
        words, operands = (
            [part.text for part in parts if len(part.pieces) == 1 and not part.path_glob] or [""]
            for parts in (self._parts[1:], self._operands)
        )
        return words[-1], operands[-1]

    @property
    def path_globs(self) -> tuple[str, ...]:
        return tuple(part.path_glob for part in self._parts if part.path_glob)

    @property
    def is_open(self) -> bool:
        return self._open

    def example(self, filler: str) -> list[str]:
        """The words of a command that it describes, with `filler` for each `*`."""
        words = [filler.join(part.pieces) for part in self._parts]
        return [*words, filler, filler] if self._open else words

    def allows(self, command: Command, path_matches: PathMatches) -> bool:
        """Whether an allow rule or a template with this pattern covers the command."""
        words, count = command.words, len(self._parts)
        if command.doubt or len(words) < count or (len(words) > count and not self._open):
            return False
        if "/" in words[0].text and not self._may_be_path(self._parts[0]):
            return False
        return all(word.kind != "unknown" for word in words) and all(
            part.allows(word, command.cwd, path_matches)
            for part, word in zip(self._parts, words, strict=False)
        )

    @staticmethod
    def _may_be_path(program: _Part) -> bool:
        """`python*` must not allow `python/../evil`."""
        return program.is_star or bool(program.path_glob) or "/" in program.text

    def catches(self, command: Command, path_matches: PathMatches, reading: Reading | None = None) -> bool:
        """Whether a deny or ask rule with this pattern fires. `reading` is the command's, if it is known."""
        if not command.words:
            return False
        first, program = self._parts[0], command.words[0]
        name = program.text.rpartition("/")[2]
        if not (name == self.program or first.path_glob or first.fits(name) or first.fits_word(program)):
            return False
        arguments = command.words[1:]
        reading = reading or read_command(name, arguments)
        return (
            all(reading.has(flag) for flag in self._flags)
            and all(any(shape.fits(word.text) for word in arguments) for shape in self._flag_shapes)
            and self._catches_operands(reading, command.cwd, path_matches)
        )

    def _catches_operands(self, reading: Reading, cwd: str | None, path_matches: PathMatches) -> bool:
        """Tracks how many of the pattern's operands may be met: a word after a flag may be its value."""
        parts, met = self._operands, {0}
        for operand in reading.operands:
            met = _past_stars(met, parts)
            passed = {count for count in met if count < len(parts) and parts[count].is_star}
            if self._open and len(parts) in met:
                return True
            matched = {
                count + 1
                for count in met
                if count < len(parts) and _catches_word(parts[count], operand.spellings, cwd, path_matches)
            }
            met = matched | (met if operand.optional else passed)
        return len(parts) in _past_stars(met, parts)


def _past_stars(met: set[int], parts: Sequence[_Part]) -> set[int]:
    reached = set(met)
    for count, part in enumerate(parts):
        if count in reached and part.is_star:
            reached.add(count + 1)
    return reached


def _catches_word(part: _Part, spellings: Sequence[str], cwd: str | None, matches: PathMatches) -> bool:
    if not part.path_glob:
        return any(part.fits(text) for text in spellings)
    path = absolute(spellings[0].partition("::")[0], cwd)
    return path is None or matches(part.path_glob, path)


def _split(text: str) -> list[_Part]:
    parts: list[_Part] = []
    pieces: list[str] = []
    for match in _PIECE.finditer(text + " "):
        kind = match.lastgroup or ""
        value = match[kind]
        _check_piece(text, match, inside_word=bool(pieces))
        if kind == "blank":
            if pieces:
                parts.append(_Part(tuple(pieces)))
            pieces = []
        elif kind == "path":
            parts.append(_Part((value,), value.removeprefix("{path:").removesuffix("}")))
        elif kind == "star":
            pieces = [*(pieces or [""]), ""]
        else:
            pieces = pieces or [""]
            pieces[-1] += re.sub(r'\\(["\\$`])', r"\1", value) if kind == "double" else value
    if not parts:
        raise ValueError('A command pattern is empty. Name a program, as in "make *".')
    if re.match(r"\s*[A-Za-z_]\w*=", text):
        raise ValueError(
            f'A pattern cannot set a variable. Write "{text.strip().partition(" ")[2] or "make *"}".'
        )
    if re.fullmatch(r"\s*(git \w+|[\w.-]+):\*\s*", text):
        raise ValueError(f'Further words are written " *", not ":*". Write "{text.strip()[:-2]} *".')
    return parts


def _check_piece(text: str, match: re.Match[str], inside_word: bool) -> None:
    kind = match.lastgroup
    if kind == "operator":
        raise ValueError(
            f"A pattern is one command, so it cannot hold {match[0]}. Write a rule for each, or quote it."
        )
    if kind == "unclosed" or (kind == "escaped" and match.end() > len(text)):
        raise ValueError(
            f"The pattern has an unfinished {match[0].strip()}. Close it, or put a backslash before it."
        )
    misplaced = kind == "path" and (inside_word or match[0] == "{path:}")
    if misplaced or (kind == "bare" and _PLACEHOLDER.match(text, match.start())):
        raise ValueError("A path is a word of its own with a glob and no spaces, as in {path:tests/**}.")
