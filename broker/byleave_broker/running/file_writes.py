"""The broker's part in a file tool's write: the markers of masked values, and hard links."""

import json
import os
from contextlib import suppress

import trio

from byleave_broker.base.safe_files import reachable
from byleave_broker.calls.call import Call
from byleave_broker.running import linked_writes
from byleave_broker.secrets.masking import MASK
from byleave_executor.protocol import FileJob
from byleave_policies.model import Facet
from byleave_policies.policy import Policy


def marked_write(call: Call) -> FileJob | None:
    """Its job, if that writes text with the marker of a masked value in it."""
    job = call.plan.job
    if isinstance(job, FileJob) and job.function in ("write", "edit") and MASK in json.dumps(job.args):
        return job
    return None


async def links_of(job: FileJob, written: Facet, policy: Policy) -> "linked_writes.OtherNames | None":
    """The hard links of the file that `job` is about to replace, if it has any."""
    with suppress(OSError), reachable(written.resource) as name:
        if job.function != "delete" and not written.scratch and os.lstat(name).st_nlink > 1:
            return await trio.to_thread.run_sync(linked_writes.OtherNames, policy, written.resource)
    return None
