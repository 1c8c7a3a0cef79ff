"""Which entries answer a search, and which few go into a prompt."""

import json
import time

from byleave_agent.memory.store import Entry, Store, words_of

MOST_ENTRIES = 8
MOST_PASSAGES = 3
_CANDIDATES = 50
_COMMON = """
a about after all also an and any are as at be been before but by can could did do does for from get go had
has have how i if in into is it its just let make me more my no not now of on one or our out please s should
so some t than that the their them then there these they this to up us use was we were what when where which
who why will with would you your
"""


def _telling(text: str) -> list[str]:
    common = _COMMON.split()
    return [word for word in words_of(text) if word not in common]


def _matches(store: Store, words: list[str], most: int, withheld: list[str]) -> list[tuple[Entry, int]]:
    """Ranked apart, so that no flood of notes or passages can crowd out what the person typed."""
    passages = "kind = 'document' and origin not in (select value from json_each(?))"
    return [
        *store.search(words, most, "source = 'person'"),
        *store.search(words, most, "source in ('model', 'commands')"),
        *store.search(words, most, passages, json.dumps(withheld)),
    ]


def search(store: Store, text: str, most: int, withheld: list[str]) -> list[Entry]:
    """Those with the most of the words come first. `withheld` are the paths of files to leave out."""
    found = _matches(store, _telling(text) or words_of(text), max(most, _CANDIDATES), withheld)
    return [entry for entry, _ in sorted(found, key=lambda each: -each[1])[:most]]


def for_prompt(
    store: Store, prompt: str, withheld: list[str]
) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """Every correction; the entries that share words with `prompt`; and the newest, for the room left.

    A note such as "tests need -q" shares no word with most prompts, and still helps.
    """
    words = _telling(prompt)
    found = _matches(store, words, _CANDIDATES, withheld)
    short = [entry for entry, _ in found if entry.kind not in ("correction", "document")][:MOST_ENTRIES]
    # One word in common says little about a whole passage.
    passages = [entry for entry, count in found if entry.kind == "document" and count >= min(2, len(words))]
    relevant = short + passages[:MOST_PASSAGES]
    others = [each for each in store.entries("kind not in ('correction', 'document')") if each not in short]
    newest = sorted(others, key=lambda each: (each.made, each.id), reverse=True)[: MOST_ENTRIES - len(short)]
    for entry in relevant + newest:
        store.rows("update entries set used = ? where id = ?", time.time(), entry.id)
    return store.entries("kind = 'correction'"), relevant, newest
