"""A command with `<text>` in the place of its messages, for a grant that covers it with any."""

import re
from collections.abc import Iterator, Sequence

from byleave_policies.shell.model import Command, Word
from byleave_policies.shell.words import spell

_TEXT = Word("<text>", "unknown")
"""Stands for any text. A command's own `<text>` would be spelt with quotes."""
_TEXT_FLAGS = {
    r"git (commit|tag|stash|merge|notes)|(hg|jj) (commit|describe)": r"-[aqsn]*m|--message",
    r"gh (pr|issue|release)": r"-[tb]|--title|--body|--notes",
    r"((uv|poetry) run )?(\S*/)?python[0-9.]* -c": r"-c",
    r"(node|ruby|perl) (-[ep]|--eval)": r"-[ep]|--eval",
}
"""By a command's first words, the flags whose value is a message or a program's text."""


def with_any_text(command: Command) -> str:
    """The command with `<text>` for its messages and its input. Empty if it has neither."""
    words = list(_without_text(command.words))
    if not command.is_fed and _TEXT not in words:
        return ""
    return spell(words) + f" <<< {_TEXT.text}" * command.is_fed


def _without_text(words: Sequence[Word]) -> Iterator[Word]:
    head = " ".join(word.text for word in words[:4])
    flags = next((flags for start, flags in _TEXT_FLAGS.items() if re.match(rf"(?:{start}) ", head)), None)
    rest = iter(words)
    for word in rest:
        flag, equals, _ = word.text.partition("=")
        if flags is None or not re.fullmatch(flags, flag if flag.startswith("--") else word.text):
            yield word
            flags = None if word.text == "--" else flags
        elif (text := word if equals else next(rest, None)) and text.kind == "literal":
            yield from (Word(flag), _TEXT)
        else:
            yield from (word, text) if text and not equals else (word,)
