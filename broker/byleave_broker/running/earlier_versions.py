"""Gives a file tool's write the earlier versions that it may need to merge."""

import base64

import trio

from byleave_broker.calls import questions
from byleave_broker.changes.undo import history
from byleave_broker.running.track_changes import Tracker
from byleave_executor.protocol import MAX_EARLIER, FileJob


async def given_to(job: FileJob, tracker: Tracker, approved: "questions.Preview | None") -> FileJob:
    """`job` with the versions of its file that were read and approved."""
    earlier = [approved.outcome.content] if approved and approved.outcome.content else []
    if snapshot_id := job.args.get("snapshot_id"):
        data = await trio.to_thread.run_sync(_find, tracker, job.args["path"], snapshot_id)
        if data is not None:
            earlier.append(base64.b64encode(data).decode())
    return job._replace(earlier=tuple(earlier), expect=approved.outcome.snapshot if approved else None)


def _find(tracker: Tracker, path: str, snapshot_id: str) -> bytes | None:
    """One that another broker showed is found only if a recent call replaced it."""
    if tracker.is_secret(path):
        return None
    if (shown := tracker.versions.shown.get((path, snapshot_id))) is not None:
        return shown
    return history.History(tracker.store.workspace).version(path, snapshot_id, MAX_EARLIER)
