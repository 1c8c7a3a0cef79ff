"""Finds entries that say the same. No entry's text or source is ever changed."""

from byleave_agent.memory.store import Entry, Store, words_of

_ALIKE = 0.6
_MOST_PAIRS = 50


def _wording(entry: Entry) -> tuple[str, ...]:
    """Without quotes, sentence marks and the case of plain words. `-q` and `-Q` stay apart."""
    words = (word.rstrip(".,;:!").strip("`'\"") or word for word in entry.text.split())
    return (str(entry.kind == "rejected"), *(word.lower() if word.isalpha() else word for word in words))


def repeats(store: Store) -> tuple[list[tuple[Entry, Entry]], list[tuple[Entry, Entry]]]:
    """Each entry that repeats another, with the one to keep; and pairs that are only alike.

    The person's entry is kept before a model's. "Use tabs" and "never use tabs" are alike, so those pairs
    are for the person to judge.
    """
    kept: dict[tuple[str, ...], Entry] = {}
    same = []
    for entry in sorted(
        store.entries("source in ('person', 'model')"), key=lambda each: each.source != "person"
    ):
        if (first := kept.setdefault(_wording(entry), entry)) is not entry:
            same.append((entry, first))
    left = [(entry, set(words_of(entry.text))) for entry in kept.values()]
    alike = [
        (one, other)
        for position, (one, ours) in enumerate(left)
        for other, theirs in left[position + 1 :]
        if (shared := len(ours & theirs)) > _ALIKE * (len(ours) + len(theirs) - shared)
    ]
    return same, alike[:_MOST_PAIRS]
