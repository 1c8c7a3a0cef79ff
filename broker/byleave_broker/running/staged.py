"""Runs a command on a stage, and hands what it changed over to be judged."""

import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from byleave.results import Result, Status
from byleave_broker.backends.landlock.copy_stage import Copy
from byleave_broker.backends.linux.pool import CellCrashed
from byleave_broker.backends.namespaces.overlay_stage import Stage
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import inside
from byleave_broker.base.safe_files import remove_tree
from byleave_broker.calls.call import Call, describe_denial
from byleave_broker.calls.tool import Command
from byleave_broker.changes.apply import ApplyError, apply
from byleave_broker.changes.changeset import StageError
from byleave_broker.changes.editable import plant_stand_ins, with_logins_kept
from byleave_broker.running import commands
from byleave_broker.running.jobs import Job
from byleave_broker.running.placement import NO_END
from byleave_broker.running.review_changes import settle
from byleave_broker.sandbox.profiles import mountable
from byleave_broker.session.session import Session
from byleave_executor.protocol import Exit
from byleave_policies.globs import escape
from byleave_policies.model import Authority

_CROSS_DEVICE = re.compile(r"cross-device link|\bEXDEV\b", re.I)
_NO_ROOM = re.compile(r"no space left on device|\bENOSPC\b|disk quota exceeded", re.I)

_REMOVE_SECS = 0.005
"""By then the broker has started the next call, if one was waiting, and is idle again."""

RENAMES = "Its output mentions a cross-device error. A stage cannot rename a folder that was there before."
_ASK_FOR_PLAIN = (
    'If that is why it failed, make the call again with needs = {"plain": true}, or `run --plain`.'
)
_NO_OVERLAY = "A cell could not be set up, so nothing ran: {} cannot be staged"
_REFUSED = "The kernel refuses the overlay of a stage. BYLEAVE_HOME can move stages to another filesystem."
_FULL = "Its output mentions a full disk. If that is so, the files that it wrote may be cut short."


async def run_staged(call: Call, command: Command) -> Result:
    if command.background:  # A folder that its template writes has gone since the decision.
        raise StageError(f"{NO_END} Make the call again.")
    async with open_stage(call.session) as stage:
        return await _run(Job(call, commands.new_output(call)), command, stage)


@asynccontextmanager
async def open_stage(session: Session) -> AsyncIterator[Stage | Copy]:
    scratch, home = session.scratch, session.policy.place.home
    if session.stages.trouble:
        raise StageError(session.stages.trouble)
    if not session.stages.are_copies:
        folder = scratch.make(tempfile.mkdtemp(prefix="stage-", dir=scratch.folder))
        try:
            yield Stage(scratch, folder, session.broker.view.project, home)
        finally:  # The result need not wait for this, which takes as long as the stage is large.
            session.nursery.start_soon(_remove_soon, folder)
        return
    copy = session.copies.pop() if session.copies else Copy(scratch, session.workspace, home)
    async with session.broker.cells.turns.take(session.id):
        session.broker.watch.settle()
        await trio.to_thread.run_sync(copy.refresh, session.broker.watch.is_masked)
    yield copy
    session.copies.append(copy)


async def _remove_soon(folder: str) -> None:
    await trio.sleep(_REMOVE_SECS)
    await trio.to_thread.run_sync(remove_tree, folder)


async def execute_on(
    stage: Stage | Copy, job: Job, command: Command, authority: Authority, direct: tuple[str, ...] = ()
) -> Exit | None:
    """Run with the whole project writable, on `stage`. What it may keep is judged afterwards.

    `direct` is folders outside the project that it writes with no stage.
    """
    call = job.call
    # Else a mere `git status` would rewrite the index, and cause a question.
    command = replace(command, env={"GIT_OPTIONAL_LOCKS": "0", **command.env})
    plant_stand_ins(call.session.policy, authority.write, stage.plant)
    overlays = stage.overlays(_staged_scratch(call.session, authority))
    authority = replace(authority, workspace="stage", write_globs=direct)
    try:
        ended, delivered = await commands.execute(call, command, authority, job.output, overlays)
    except CellCrashed as error:
        if not str(error).startswith(tuple(_NO_OVERLAY.format(each.target) for each in overlays)):
            raise
        call.session.stages.trouble = _REFUSED
        raise StageError(f"{error} {_REFUSED} A new call will ask to run as a plain command.") from None
    call.notes += [f"Outside the stage, as granted: {each.kind} {each.path}." for each in delivered]
    return ended


def mentions_a_rename(stage: Stage | Copy, job: Job, ended: Exit | None) -> bool:
    """A job can print anything, so this is good for a hint and nothing more."""
    return isinstance(stage, Stage) and bool(ended and ended.code and _CROSS_DEVICE.search(job.output.text()))


def _staged_scratch(session: Session, authority: Authority) -> tuple[str, ...]:
    """The scratch folders whose changes go with the stage. A narrowed job's never last."""
    if authority.workspace == "read" or authority.reveal:
        return ()
    return ("/tmp",) if authority.read or authority.write else ("/tmp", session.policy.place.home)


def _direct_folders(call: Call) -> tuple[str, ...]:
    """A plain command that is staged for want of mounts still writes the outside folders that rules allow."""
    session = call.session
    allowed = session.broker.view.also_write if call.decision.authority.workspace == "write" else ()
    apart = (path for path in allowed if not any(inside(root, path) for root in session.broker.view.project))
    return tuple(glob for glob in map(escape, apart) if mountable([glob], session.policy.place))


async def _run(job: Job, command: Command, stage: Stage | Copy) -> Result:
    call = job.call
    mark = await call.session.broker.tracker.before_writing()
    ended = await execute_on(stage, job, command, call.decision.authority, _direct_folders(call))
    if mentions_a_rename(stage, job, ended):
        takes_needs = ":" not in call.tool
        call.notes.append(f"{RENAMES} {_ASK_FOR_PLAIN}" if takes_needs else RENAMES)
    if ended is None:
        call.notes.append("Its stage was dropped, so nothing changed.")
    if ended is None or stage.is_empty():
        return commands.conclude(job, command, ended)
    if ended.code and _NO_ROOM.search(job.output.text()):
        call.notes.append(_FULL)
    try:
        if stage.is_full():
            raise StageError("The disk that holds its stage is full, so its changes may be cut short.")
        found = await trio.to_thread.run_sync(stage.changes)
        with call.session.scratch.temporary() as folder:
            settled = await settle(
                call, command.text, with_logins_kept(call.session.policy, found, folder), mark
            )
    except (StageError, ApplyError) as error:
        result = commands.conclude(job, command, ended)
        return _dropped(result, "failed", f"{error} The stage was dropped.", call)
    if settled.outcome == "applied":
        await _keep_scratch(call, stage)
        return commands.conclude(job, command, ended, settled.changes)
    said = [f"It ran on a stage and exited {ended.code}. Its changes were dropped."]
    said += map(describe_denial, call.denials)
    return _dropped(commands.conclude(job, command, ended, settled.changes), "denied", "\n".join(said), call)


def _dropped(result: Result, status: Status, why: str, call: Call) -> Result:
    # A relay has shown the command's own output already.
    own = "" if call.streams else result.output.removesuffix("\n")
    output = f"{own}\n{why}" if own else why
    return replace(result, status=status, exit_code=None, output=output)


async def _keep_scratch(call: Call, stage: Stage | Copy) -> None:
    def keep() -> None:
        if (found := stage.scratch_changes()).edits:
            apply(call.session.workspace, found.edits, found.open_new)

    try:
        await trio.to_thread.run_sync(keep)
    except ByleaveError as error:
        call.notes.append(f"What it wrote to /tmp and the home was not kept. {error}")
