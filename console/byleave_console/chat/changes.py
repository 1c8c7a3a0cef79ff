"""What a session's calls have changed. The diffs come from the ledger, where secrets are masked already."""

from contextlib import closing

from byleave.results import Change, Result
from byleave_broker.api.records import Reader, ledger_path
from byleave_broker.api.sessions import Session


class Changes:
    def __init__(self, session: Session) -> None:
        self.made: dict[str, tuple[Change, ...]] = {}
        """By call, oldest first."""
        self._session = session
        self._diffs: dict[str, str] = {}
        self._read = 0

    def note(self, result: Result) -> None:
        if result.changes and result.status != "denied":
            self.made[result.id] = result.changes

    def diff(self, call: str) -> str:
        if call not in self._diffs:
            self._catch_up()
        return self._diffs.get(call, "")

    def _catch_up(self) -> None:
        with closing(Reader(ledger_path(self._session.workspace))) as reader:
            for row in reader.scan(self._read or reader.start_of(self._session.id)):
                self._read = row.seq
                if row.kind == "result" and row.call and row.session == self._session.id:
                    self._diffs[row.call] = row.body().get("diff", "")
