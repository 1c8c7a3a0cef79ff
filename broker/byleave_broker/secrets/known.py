"""The secret values that a broker knows, and where each is masked.

A value that is plainly a credential is masked in all that leaves the broker. Any other, such as the
password `postgres`, is masked only in the output of a job that was given it, since innocent text holds it
too. Nothing is forgotten when a file changes. A program that encodes a secret gets it through, so this is
a second line behind the hidden files of cells.
"""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from byleave_broker.base.safe_files import read_regular
from byleave_broker.base.task_view import source_of
from byleave_broker.secrets import credential_files
from byleave_broker.secrets import credential_shapes as shapes
from byleave_broker.secrets.credential_values import Found, in_variable
from byleave_broker.secrets.masking import MASK, Masker

NOTE = f"Secret values are masked: each is shown as {MASK}, which is not the real text."

_MAX_HIDDEN_FILE = 1 << 18
_MAX_KEPT = 1000


class Secrets:
    def __init__(self) -> None:
        self._certain: set[str] = set()
        self._by_source: dict[str, set[str]] = {}
        """All the values of each source: a file's path, or another name for what a job can be given."""
        self._versions: dict[str, int] = {}
        self._maskers: dict[tuple[frozenset[str], bool, bool], Masker] = {}
        self._in_arguments: dict[str, None] = {}
        self._arguments_masker = Masker()
        self._shown: dict[str, None] = {}
        self.given: set[str] = set()
        """The sources that any job has been given."""

    def add(self, value: str) -> None:
        """Add a key that the broker itself holds, unless it is a dummy such as `not-needed`."""
        if shapes.looks_generated(value) or (len(value) >= 8 and not re.fullmatch(r"[A-Za-z _-]+", value)):
            self._keep("", [Found(line, True) for line in value.splitlines() if len(line) >= 8])

    def learn(self, name: str, value: str, source: str = "") -> None:
        """Learn a variable's value if it is a secret, not a setting such as `development`."""
        self._keep(source, in_variable(name, value))

    def learn_environment(self) -> None:
        for name, value in os.environ.items():
            if shapes.is_secret_name(name) or "@" in value:
                self.learn(name, value)

    def learn_file(self, path: str, limit: int = _MAX_HIDDEN_FILE) -> None:
        """Learn the credentials in a file, unless it is as it was the last time."""
        data = read_regular(source_of(path), limit)
        if data and b"\0" not in data and self._versions.get(path) != hash(data):
            self._versions[path] = hash(data)
            self._keep(path, credential_files.in_file(path, data.decode("utf-8-sig", "surrogateescape")))

    def _keep(self, source: str, found: Iterable[Found]) -> None:
        for value, certain in found:
            known = self._by_source.setdefault(source, set())
            if value not in known or (certain and value not in self._certain):
                known.add(value)
                if certain:
                    self._certain.add(value)
                self._maskers.clear()

    def masker(self, sources: Iterable[str] = (), *, certain: bool = True, words: bool = True) -> Masker:
        """For all the values of `sources` and, with `certain`, for every plain credential too.

        Without `words`, a source's values that have only letters or only digits are left out.
        """
        key = frozenset(source for source in sources if source in self._by_source), certain, words
        if key not in self._maskers:
            values = {value for source in key[0] for value in self._by_source[source]}
            if not words:
                values = {value for value in values if not value.isalpha() and not value.isdigit()}
            self._maskers[key] = Masker(values | self._certain if certain else values)
        return self._maskers[key]

    @property
    def knows_any(self) -> bool:
        """Whether `redact` has anything to mask."""
        return bool(self._certain)

    def redact(self, text: str) -> str:
        return self.masker().mask(text) if self._certain else text

    def redact_and_say(self, text: str) -> str:
        """For text that has no notes beside it, such as a prompt."""
        masked = self.redact(text)
        return text if masked == text else f"{masked}\n\n[{NOTE}]"

    def redact_all(self, value: Any) -> Any:
        """A JSON value with each of its strings redacted, or the same object if none needs it."""
        return _map_if_needed(value, self.redact) if self._certain else value

    def note_shown(self, output: str) -> None:
        """Remember the lines that were shown with a masked value, so that none is saved as it was shown."""
        for line in [line for line in output.split("\n") if MASK in line][:_MAX_KEPT]:
            if (text := re.sub(r"^[0-9]+\t", "", line).strip()) != MASK:
                _keep_latest(self._shown, text)

    def was_shown(self, line: str) -> bool:
        return line in self._shown

    def learn_argument(self, value: str) -> None:
        """Keep a credential that a call came with out of the ledger, should a job print it."""
        if 6 <= len(value) <= 4096 and not value.isalpha() and value not in self._in_arguments:
            _keep_latest(self._in_arguments, value)
            self._arguments_masker = Masker()

    def for_ledger(self, value: Any) -> Any:
        """As `redact_all`, and without the credentials in URLs and headers, which the caller may see."""
        if self._in_arguments and not self._arguments_masker:
            self._arguments_masker = Masker(self._in_arguments)
        return _map_if_needed(value, self._text_for_ledger)

    def _text_for_ledger(self, text: str) -> str:
        text = self.redact(text)
        return shapes.without_embedded(self._arguments_masker.mask(text) if self._in_arguments else text)


def _keep_latest(kept: dict[str, None], text: str) -> None:
    kept[text] = None
    if len(kept) > _MAX_KEPT:
        del kept[next(iter(kept))]


def text_of(value: Any) -> str:
    """The strings of a JSON value, each on a line of its own."""
    strings, left = [], [value]
    for item in left:
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict):
            strings += map(str, item)
            left += item.values()
        elif isinstance(item, (list, tuple)):
            left += item
    return "\n".join(strings)


def _map_if_needed(value: Any, change: Callable[[str], str]) -> Any:
    """Most values hold no secret, and one look at all their text is much quicker than one at each string."""
    text = text_of(value)
    return value if change(text) == text else _map_strings(value, change)


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its strings changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_map_strings(key, change): _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return value
