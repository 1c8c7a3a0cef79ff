"""What the broker may ask of the memory. Each method is one request, and runs in one transaction."""

import json
from collections import Counter
from typing import Any

from byleave_agent.memory import choosing, consolidating, documents, lessons
from byleave_agent.memory.store import Entry, Refused, Store, storable

Json = dict[str, Any]


def _shown(entries: list[Entry], changed: list[str]) -> list[Json]:
    stale = ", since when the file has changed or gone"
    return [
        each.to_json(stale if each.kind == "document" and each.origin in changed else "") for each in entries
    ]


class Requests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_deleted = False

    def answer(self, name: str, arguments: Json) -> Any:
        self._has_deleted = False
        with self._store.db:
            answer = getattr(self, name)(**arguments)
        if self._has_deleted:
            self._store.shrink()
        return answer

    def migrate(self, notes: list[tuple[int, str]]) -> None:
        """Take in the notes of the conversations' file. Each keeps its number, unless that is taken."""
        for id, text in notes:
            self._store.put("note", "model", text, id=None if self._store.entries("id = ?", id) else id)

    def add(self, kind: str, source: str, text: str) -> Json:
        return self._store.add(kind, source, text).to_json()

    def listing(self, sources: list[str]) -> list[Json]:
        return _shown(
            self._store.entries("source in (select value from json_each(?))", json.dumps(sources)), []
        )

    def search(self, text: str, most: int, withheld: list[str], changed: list[str]) -> list[Json]:
        return _shown(choosing.search(self._store, text, most, withheld), changed)

    def for_prompt(self, text: str, withheld: list[str], changed: list[str]) -> list[list[Json]]:
        return [_shown(each, changed) for each in choosing.for_prompt(self._store, text, withheld)]

    def still_kept(self, ids: list[int], withheld: list[str], changed: list[str]) -> list[int]:
        found = self._store.entries("id in (select value from json_each(?))", json.dumps(ids))
        return [each.id for each in found if each.kind != "document" or each.origin not in withheld]

    def learn(self, conversation: str, ran: list[tuple[str, int, str]]) -> None:
        lessons.learn(self._store, conversation, ran)

    def ingest(self, path: str, stamp: str, text: str) -> int:
        if storable(path) != path:
            raise Refused("Its name is not UTF-8.")
        return documents.ingest(self._store, path, stamp, text)

    def stamps(self) -> dict[str, str]:
        """For each document's path, what its file was like when it was ingested."""
        return dict(self._store.rows("select * from documents order by path"))

    def counts(self) -> dict[str, int]:
        found = Counter(dict(self._store.rows("select kind, count(*) from entries group by kind")))
        return {kind: found[kind] for kind in ("correction", "note", "rejected", "lesson", "document")}

    def forget(self, id: int, sources: list[str]) -> None:
        """Delete an entry, if it is from one of `sources`."""
        if not (found := [each for each in self.listing(sources) if each["id"] == id]):
            raise Refused(f"There is no note {id}.")
        self._delete(self._store.entries("id = ?", found[0]["id"]))

    def clean(self, ids: list[int], paths: list[str], unused_since: float, really: bool) -> list[Json]:
        """Age alone never deletes what the person typed or ingested."""
        entries, stamps = self._store.entries(), self.stamps()
        if missing := sorted(set(ids) - {each.id for each in entries}):
            raise Refused(f"There is no entry {missing[0]}.")
        if unknown := [path for path in paths if path not in stamps]:
            raise Refused(f"{unknown[0]} has not been ingested.")
        chosen = [
            each
            for each in entries
            if each.id in ids
            or (each.kind == "document" and each.origin in paths)
            or (each.source in ("model", "commands") and each.used < unused_since)
        ]
        self._delete(chosen if really else [])
        return _shown(chosen, [])

    def consolidate(self, really: bool) -> Json:
        same, alike = consolidating.repeats(self._store)
        self._delete([entry for entry, _ in same] if really else [])
        return {
            "repeats": [{"deleted": entry.to_json(), "kept": kept.to_json()} for entry, kept in same],
            "alike": [_shown(list(pair), []) for pair in alike],
        }

    def _delete(self, entries: list[Entry]) -> None:
        self._store.delete(entries)
        self._has_deleted = bool(entries)
