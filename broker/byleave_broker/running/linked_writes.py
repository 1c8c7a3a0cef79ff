"""Keeps a file's hard links with it when a file tool replaces it."""

from contextlib import suppress

from byleave_broker.base.paths import inside, lineage
from byleave_broker.base.wording import some
from byleave_broker.calls.questions import Preview
from byleave_broker.changes import hard_links
from byleave_broker.changes.entries import label
from byleave_broker.changes.looking import linked
from byleave_broker.running.call_log import CallLog, to_the_end
from byleave_executor.change_log import CannotKeep
from byleave_executor.protocol import FileOutcome
from byleave_policies.model import Facet
from byleave_policies.policy import Policy


class OtherNames:
    """The hard links of the file that a job is about to replace."""

    def __init__(self, policy: Policy, path: str) -> None:
        """It searches the project, so it is made in a thread."""
        self._policy, self._workspace, self._file = policy, policy.place.workspace, linked(path)
        self.names: list[str] = []
        # What is written to a guarded or outside file must not show under an ordinary name either.
        top = next((each for each in policy.place.folders if inside(path, each)), None)
        if self._file and top and not self._is_guarded(path):
            self.names = hard_links.other_names(self._file, top, self._is_guarded)

    async def keep_old(self, log: CallLog) -> list[str]:
        """For undo, beside the file's own name. Gives the names."""
        with suppress(CannotKeep):
            await to_the_end((await log.open()).before, self.names)
        return self.names

    def preview(self, outcome: FileOutcome) -> Preview:
        return Preview(outcome, tuple(self.names), self._notes(self.names))

    async def keep(self, approved: Preview | None, log: CallLog) -> tuple[str, ...]:
        """After the write, link the names that a rule allows or the question showed. Gives notes."""
        shown = approved.other_names if approved else ()
        allowed = (name for name in self.names if name in shown or self._verdict(name) == "allow")
        spare_for = (await log.open()).writer.spare_for
        return self._notes(hard_links.relink(self._file, allowed, spare_for) if self._file else [])

    def _notes(self, kept: list[str]) -> tuple[str, ...]:
        notes = []
        if kept:
            names = some(label(path, self._workspace) for path in kept)
            notes.append(f"Its hard links change with it: {names}.")
        if self._file and (left := self._file.status.st_nlink - 1 - len(kept)):
            notes.append(
                f"Hard links not kept: {left:,}. Those names have the old content, "
                "since this call may not write them."
            )
        return tuple(notes)

    def _is_guarded(self, path: str) -> bool:
        guarded = (self._policy.guard(each, each != path) for each in lineage(path))
        return any(guarded) or self._verdict(path) == "deny"

    def _verdict(self, path: str) -> str:
        return self._policy.verdict(Facet("write", path))
