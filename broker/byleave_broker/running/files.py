"""Runs our own file functions in cells."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from byleave.results import Change, Result
from byleave_broker.base.paths import inside_any, shown
from byleave_broker.calls.call import Call
from byleave_broker.calls.exposure import revealed_files
from byleave_broker.calls.permissions import Permissions
from byleave_broker.running import earlier_versions
from byleave_broker.running.call_log import CallLog
from byleave_broker.running.file_writes import links_of
from byleave_broker.running.jobs import time_limit
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox import stages
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.secrets import stand_ins
from byleave_executor.protocol import FileJob, FileOutcome
from byleave_policies.model import Facet


class FileRunner(Struct):
    rules: RulesInForce
    backend: Backend
    tracker: Tracker
    permissions: Permissions
    profiles: Profiles
    queue: str
    """The name under which the session's jobs wait for their turns."""

    async def run(self, call: Call, job: FileJob) -> Result:
        facets = facets_of(call)
        written = [facet for facet in facets if facet.nature == "write"]
        changes: tuple[Change, ...] = ()
        if written:
            outcome, changes = await self._write(call, job, facets, written)
        else:
            shallow = job.function in ("ls", "stat") and not job.args.get("recursive")
            outcome = await self.execute(call, job, facets, walks=not shallow)
        if outcome is None:
            return call.result("timeout", f"{call.tool} ran out of time.")
        call.notes += outcome.notes
        if snapshot_id := outcome.data.get("snapshot_id"):
            self.tracker.versions.remember(job.args["path"], snapshot_id)
        masked = self.rules.watch.stand_ins
        call.notes += [
            stand_ins.note_on(self.rules.policy, f.resource) for f in facets if f.resource in masked
        ]
        if outcome.change != "modified" or len(changes) < 2:  # Else the diff of all its hard links stands.
            call.diff = outcome.diff
        call.diff = call.diff and call.exposure.mask_file_diff(job, call.diff)
        output = self.masked_output(call, outcome)
        if outcome.change:
            for facet in written:
                if facet.scratch:
                    call.notes.append(
                        f"{facet.resource} is in the session's own scratch space, not on the host."
                    )
                elif not changes:
                    changes = (Change(shown(facet.resource, call.workspace), outcome.change),)
        return call.result("ok" if outcome.ok else "failed", output, changes=changes, data=outcome.data)

    def masked_output(self, call: Call, outcome: FileOutcome) -> str:
        """A file tool's output, without the values of the revealed files that it shows."""
        paths = [facet.resource for facet in facets_of(call)]
        call.exposure.give_files(path for path in self.revealed() if inside_any(path, paths))
        return call.exposure.mask_file_output(call.tool, outcome.output, paths, call.workspace)

    def revealed(self) -> list[str]:
        """The secret files that the policy lets every tool read."""
        return revealed_files(self.rules.policy, (), self.rules.watch.epoch)

    async def _write(
        self, call: Call, job: FileJob, facets: list[Facet], written: list[Facet]
    ) -> tuple[FileOutcome | None, tuple[Change, ...]]:
        log, has_diff = CallLog(call, self.tracker, self.permissions), False
        try:
            async with log.writing([facet.resource for facet in written if not facet.scratch]) as logged:
                if call.approved or job.args.get("snapshot_id"):
                    job = await earlier_versions.given_to(job, self.tracker, call.approved)
                if links := await links_of(job, written[0], self.rules.policy):
                    logged += await links.keep_old(log)
                spare = "" if written[0].scratch else (await log.open()).writer.spare_for(written[0].resource)
                outcome = await self.execute(call, job._replace(spare=spare), facets)
                has_diff = bool(outcome and not links)
                if links and outcome and outcome.change:
                    call.notes += await links.keep(call.approved, log)
        finally:
            changes = await log.end({} if has_diff else None)
        return outcome, changes

    async def execute(
        self,
        call: Call,
        job: FileJob,
        facets: Iterable[Facet] = (),
        *,
        walks: bool = True,
        stage: "stages.Stage | None" = None,
    ) -> FileOutcome | None:
        """Run `job` with leave for `facets`. None means that it ran out of time."""
        async with self.backend.turns.take(self.queue):
            self.rules.watch.settle()
            limits, profile = self.rules.policy.limits, self.profiles.for_files(facets, walks=walks)
            if stage:
                profile = replace(profile, stage=stage, staged_scratch=("/tmp", profile.home))
            job = job._replace(hidden=profile.deny_read, output_bytes=job.own_limit or limits.output_bytes)
            with self.tracker.running(call, profile), time_limit(call, limits.timeout_secs):
                return await self.backend.run_file(profile, job)
        return None


def facets_of(call: Call) -> list[Facet]:
    return [facet for facet in call.plan.request.facets if facet.nature in ("read", "write")]
