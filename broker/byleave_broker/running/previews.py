"""What a file tool's write would change, found without making it."""

import dataclasses

from byleave_broker.base.errors import ByleaveError, SandboxUnavailable
from byleave_broker.calls.call import Call
from byleave_broker.calls.questions import Preview
from byleave_broker.running import earlier_versions
from byleave_broker.running.file_writes import links_of
from byleave_broker.running.files import FileRunner, facets_of
from byleave_executor.protocol import FileJob


async def preview_of(files: FileRunner, call: Call) -> Preview | None:
    """What a file tool would change. A failure is kept back unless the caller may read the file."""
    job, facets = call.plan.job, facets_of(call)
    if not isinstance(job, FileJob) or all(facet.nature != "write" for facet in facets):
        return None
    reads = [dataclasses.replace(facet, nature="read") for facet in facets]
    try:
        if job.args.get("snapshot_id"):
            job = await earlier_versions.given_to(job, files.tracker, None)
        links = await links_of(job, facets[0], files.rules.policy)
        outcome = await files.execute(call, job._replace(preview=True), reads, walks=False)
    except SandboxUnavailable:
        raise
    except ByleaveError:
        return None
    readable = all(files.rules.policy.verdict(facet) == "allow" for facet in reads)
    if not (outcome and (outcome.ok or readable)):
        return None
    return links.preview(outcome) if links else Preview(outcome, (), ())
