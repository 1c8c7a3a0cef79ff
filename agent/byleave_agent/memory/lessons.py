"""Lessons: an error that commands gave in several conversations, and never got past.

A test that fails and is then mended teaches nothing, so a command that succeeds takes its failures back.
"""

import re

from byleave_agent.memory.store import Store, one_line, words_of

RECURS = 2
MOST_FAILURES = 1000
_LONGEST_COMMAND = 200
_LONGEST_ERROR = 200
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NOISE = re.compile(
    r"\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|\d\d:\d\d:\d\d([.,]\d+)?|\b0x[0-9a-f]{8,}|/tmp/[^/\s]+"
)
_ERROR = re.compile(r"error|fatal|not found|no such|no module|cannot|denied|missing|unknown|no rule", re.I)
_POINTER = re.compile(r"complete log|for more information|to see a list|for details|--help", re.I)


def error_of(output: str) -> str:
    """The last line that names an error, without what differs from run to run. A failed `grep` has none."""
    lines = [each for each in _COLOUR.sub("", output).splitlines() if _ERROR.search(each)]
    # Some tools start each line with the word, so it must not be all that a line has to say.
    lines = [each for each in lines if not _POINTER.search(each)]
    telling = [each for each in lines if len(_ERROR.findall(each)) > 1] or lines
    return _NOISE.sub("…", one_line(telling[-1]))[:_LONGEST_ERROR] if telling else ""


def learn(store: Store, conversation: str, ran: list[tuple[str, int, str]]) -> None:
    """`ran` has a turn's commands in order, each with its exit status and the end of its output."""
    ran = [(one_line(text), status, output) for text, status, output in ran if len(text) <= _LONGEST_COMMAND]
    errors = set()
    for position, (command, status, output) in enumerate(ran):
        if status == 0:
            gone = store.rows("delete from failures where command = ? returning error", command)
            errors |= {error for (error,) in gone}
        elif error := error_of(output):
            worked = (other for other, status, _ in ran[position:] if status == 0)
            instead = next((other for other in worked if _is_like(command, other)), "")
            store.rows("replace into failures values (?, ?, ?, ?)", command, error, conversation, instead)
            errors.add(error)
    for error in errors:
        _write_lesson(store, error)
    store.rows("delete from failures where rowid <= (select max(rowid) from failures) - ?", MOST_FAILURES)


def _is_like(failed: str, other: str) -> bool:
    words = set(words_of(failed))
    return 2 * len(words & set(words_of(other))) > len(words)


def _write_lesson(store: Store, error: str) -> None:
    """An error has one lesson, or none if it has not recurred."""
    old = store.rows("delete from entries where kind = 'lesson' and origin = ? returning id", error)
    rows = store.rows(
        "select command, conversation, instead from failures where error = ? order by rowid", error
    )
    if (times := len({conversation for _, conversation, _ in rows})) >= RECURS:
        command, _, instead = next((row for row in reversed(rows) if row[2]), rows[-1])
        text = f"In {times} conversations, a command such as `{command}` failed with: {error}"
        text += f" | Afterwards `{instead}` worked." if instead else ""
        store.put("lesson", "commands", text, error, old[0][0] if old else None)
