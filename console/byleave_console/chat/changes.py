"""What a session's calls have changed. The diffs are the ledger's, in which secrets are masked."""

from byleave.results import Change, Result
from byleave_broker.api.sessions import Session


class Changes:
    def __init__(self, session: Session) -> None:
        self.made: dict[str, tuple[Change, ...]] = {}
        """By call, oldest first."""
        self._diffs = session.keep_diffs()

    def note(self, result: Result) -> None:
        if result.changes and result.status != "denied":
            self.made[result.id] = result.changes

    def diff(self, call: str) -> str:
        return self._diffs.get(call, "")
