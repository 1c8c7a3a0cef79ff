"""What only a person's commands do with stored conversations: copy, delete and search them."""

from dataclasses import replace

from byleave_broker.agent_host.store import Saved, Store, new_id, storable
from byleave_broker.base.errors import ByleaveError


class Upkeep(Store):
    def fork(self, saved: Saved) -> Saved:
        copy = Saved(new_id(), saved.title, parent=saved.id)
        copy = self.append(copy, self.messages(saved), saved.start, saved.todo)
        self._note_task(copy.id, saved.task)
        return replace(copy, task=saved.task)

    def delete(self, saved: Saved, keep: int = 0) -> Saved:
        """All but its first `keep` messages. Gives what is left."""
        with self._errors(), self._db:
            if keep and self.find(saved.id).length != saved.length:
                raise ByleaveError(f"Session {saved.id} was changed by another process. Resume or fork it.")
            gone = "from messages where conversation = ? and position >= ?"
            self._rows(f"delete from words where rowid in (select id {gone})", saved.id, keep)
            self._rows(f"delete {gone}", saved.id, keep)
            self._rows("update conversations set length = ? where id = ?", keep, saved.id)
            if not keep:
                self._rows("delete from conversations where id = ?", saved.id)
                self._note_task(saved.id, None)
        return replace(saved, length=keep)

    def shrink(self) -> None:
        """Drop what was deleted from the index and the file."""
        self._rows("insert into words (words) values ('optimize'); vacuum; pragma wal_checkpoint(truncate)")

    def search(self, text: str) -> list[tuple[Saved, str]]:
        """Each conversation with a message that has all the words of `text`, best first, and an excerpt."""
        quoted = " ".join('"{}"'.format(word.replace('"', '""')) for word in storable(text).split())
        query = """select conversation, snippet(words, 0, '', '', '...', 12)
            from words join messages on messages.id = words.rowid where words match ? order by rank"""
        excerpts: dict[str, str] = {}
        if quoted:
            for id, excerpt in self._rows(query, quoted):
                excerpts.setdefault(id, " ".join(excerpt.split()))
        saved = {each.id: each for each in self.all()}
        return [(saved[id], excerpt) for id, excerpt in excerpts.items() if id in saved]
