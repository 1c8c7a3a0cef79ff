"""Runs a call that was allowed, in a cell with the profile that its decision gives."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace

import trio

from byleave.results import Change, Result, Status
from byleave_broker.backends.namespaces.outbox import Outbox, open_outboxes
from byleave_broker.base.errors import BudgetSpent, ByleaveError, SandboxUnavailable
from byleave_broker.base.paths import inside, inside_any, shown
from byleave_broker.calls.call import Call
from byleave_broker.calls.exposure import revealed_files
from byleave_broker.calls.output import Output
from byleave_broker.calls.tool import Command
from byleave_broker.changes.editable import editable
from byleave_broker.running import hidden_tests
from byleave_broker.running.file_writes import OtherNames, Preview, with_versions
from byleave_broker.running.guess_denials import explain
from byleave_broker.running.jobs import Job
from byleave_broker.running.placement import may_write
from byleave_broker.running.test_runners import runs_tests
from byleave_broker.sandbox.environment import around_masks
from byleave_broker.sandbox.profiles import is_single_use
from byleave_broker.sandbox.unix_sockets import Socket, add_sockets, agent_environment, find_sockets
from byleave_broker.secrets.stand_ins import note_on
from byleave_broker.settings.checks import is_check
from byleave_executor.protocol import Bind, CommandJob, Exit, FileJob, FileOutcome, Overlay, Profile
from byleave_policies.model import Authority, Facet


async def run(call: Call) -> Result:
    job = call.plan.job
    try:
        if isinstance(job, FileJob):
            return await run_file(call, job)
        if isinstance(job, Command):
            return await _run_command(call, job)
        return await job(call)
    except (SandboxUnavailable, BudgetSpent):
        raise
    except (ByleaveError, OSError) as error:
        return call.result("failed", str(error))


async def preview(call: Call) -> Preview | None:
    """What a file tool would change. A failure is kept back unless the caller may read the file anyway."""
    job, facets = call.plan.job, _facets(call)
    if not isinstance(job, FileJob) or all(facet.nature != "write" for facet in facets):
        return None
    reads = [replace(facet, nature="read") for facet in facets]
    tracker, links = call.session.broker.tracker, OtherNames(call.session.policy)
    try:
        if job.args.get("snapshot_id"):
            await tracker.before_writing()
            job = await with_versions(job, tracker.history, None)
        await links.find(job, facets)
        outcome = await file_job(call, replace(job, preview=True), reads, walks=False)
    except SandboxUnavailable:
        raise
    except ByleaveError:
        return None
    readable = all(call.session.policy.rule(facet).verdict == "allow" for facet in reads)
    return links.preview(outcome) if outcome and (outcome.ok or readable) else None


async def run_file(call: Call, job: FileJob) -> Result:
    workspace, facets = call.session.workspace, _facets(call)
    written = [facet for facet in facets if facet.nature == "write"]
    changes: tuple[Change, ...] = ()
    if written:
        outcome, changes = await _write_file(call, job, facets, written)
    else:
        shallow = job.function in ("ls", "stat") and not job.args.get("recursive")
        outcome = await file_job(call, job, facets, walks=not shallow)
    if outcome is None:
        return call.result("timeout", f"{call.tool} ran out of time.")
    call.notes += outcome.notes
    stand_ins = call.session.broker.watch.stand_ins
    call.notes += [note_on(call.session.policy, f.resource) for f in facets if f.resource in stand_ins]
    if outcome.change != "modified" or len(changes) < 2:  # Else the diff of all its hard links stands.
        call.diff = outcome.diff
    call.diff = call.exposure.mask_file_diff(job, call.diff)
    output = masked_output(call, outcome)
    if outcome.change:
        for facet in written:
            if facet.scratch:
                call.notes.append(f"{facet.resource} is in the session's own scratch space, not on the host.")
            elif outcome.change and not changes:
                changes = (Change(shown(facet.resource, workspace), outcome.change),)
    return call.result("ok" if outcome.ok else "failed", output, changes=changes, data=outcome.data)


def masked_output(call: Call, outcome: FileOutcome) -> str:
    """A file tool's output, without the values of the revealed files that it shows."""
    paths = [facet.resource for facet in _facets(call)]
    call.exposure.give_files(path for path in revealed(call) if inside_any(path, paths))
    return call.exposure.mask_file_output(call.tool, outcome.output, paths, call.session.workspace)


def revealed(call: Call) -> list[str]:
    """The secret files that the policy lets every tool read."""
    return revealed_files(call.session.policy, (), call.session.broker.watch.epoch)


async def _write_file(
    call: Call, job: FileJob, facets: list[Facet], written: list[Facet]
) -> tuple[FileOutcome | None, tuple[Change, ...]]:
    """The lock lasts until the change is recorded, so that it is this call's alone."""
    tracker, links = call.session.broker.tracker, OtherNames(call.session.policy)
    paths = [facet.resource for facet in written]
    async with tracker.write_lock.held(paths):
        mark = await tracker.before_writing()
        job = await with_versions(job, tracker.history, call.approved)
        await links.find(job, written)
        try:
            outcome = await file_job(call, job, facets)
            if outcome and outcome.change:
                call.notes += links.keep(call.approved)
        finally:
            changes = await tracker.after_writing(call, mark, [*paths, *links.kept])
    return outcome, changes


async def file_job(
    call: Call,
    job: FileJob,
    facets: Iterable[Facet] = (),
    *,
    walks: bool = True,
    overlays: tuple[Overlay, ...] = (),
) -> FileOutcome | None:
    """Run `job` with leave for `facets`. None means that it ran out of time."""
    session, broker = call.session, call.session.broker
    async with broker.cells.turns.take(session.id):
        broker.watch.settle()
        profile = session.profiles.for_files(facets, walks=walks)
        profile = replace(profile, overlays=overlays) if overlays else profile
        job = replace(job, hidden=profile.masks, output_bytes=session.policy.limits.output_bytes)
        with broker.tracker.running(call, profile), trio.move_on_after(_seconds(call, None)):
            try:
                return await broker.cells.run_file(profile, job)
            finally:
                _retire(call, profile)
    return None


async def _run_command(call: Call, command: Command) -> Result:
    session, authority = call.session, call.decision.authority
    edits_stand_in = not command.background and editable(session.policy, authority.write)
    if edits_stand_in or session.stages.holds(authority, session.policy.place):
        from byleave_broker.running.staged import run_staged

        return await run_staged(call, command)
    job = Job(call, new_output(call))
    if command.background:
        return session.jobs.start(job, lambda: _run_in_background(job, command))
    writes = may_write(authority)
    mark = await session.broker.tracker.before_writing() if writes else 0
    changes: tuple[Change, ...] = ()
    try:
        ended, delivered = await execute(call, command, authority, job.output)
    finally:
        if writes:
            changes = await session.broker.tracker.after_writing(call, mark)
    outside = (change for change in delivered if not inside(change.path, session.workspace))
    return conclude(job, command, ended, changes=(*changes, *outside))


async def _run_in_background(job: Job, command: Command) -> Result:
    call = job.call
    started = trio.current_time()
    result = call.result("failed", "It was stopped.")
    tracker, mark = call.session.broker.tracker, None
    try:
        mark = await tracker.before_writing() if may_write(call.decision.authority) else None
        with job.scope:
            ended, _ = await execute(call, command, call.decision.authority, job.output)
            result = conclude(job, command, ended)
        if job.scope.cancelled_caught:
            result = call.result("failed", "It was stopped.")
    except (ByleaveError, OSError) as error:
        call.notes.append(str(error))
        result = call.result("failed", str(error))
    finally:
        if mark is not None:
            result = replace(result, changes=await tracker.after_writing(call, mark))
    return call.session.finish(result, "", trio.current_time() - started, kind="job")


def new_output(call: Call) -> Output:
    session = call.session
    masked = call.exposure.for_result(quiet=call.streams is not None)
    return Output(session.policy.limits.output_bytes, masked, session.scratch.folder)


async def execute(
    call: Call, command: Command, authority: Authority, output: Output, overlays: tuple[Overlay, ...] = ()
) -> tuple[Exit | None, list[Change]]:
    """Run `command` to its end, or None if its time ran out; and what its outboxes delivered."""
    session, broker = call.session, call.session.broker
    sockets = find_sockets(session, authority)
    env = {**broker.view.env, **agent_environment(sockets), "PWD": command.cwd, **command.env}
    ended = None
    async with AsyncExitStack() as stack:
        stack.enter_context(_ungrouped())
        await stack.enter_async_context(broker.cells.turns.take(session.id))
        broker.watch.settle()
        call.exposure.give_command(session.policy, authority.reveal, broker.view.env, broker.watch.epoch)
        if ":" in call.tool:  # A tool from the config, whose variables the caller has not seen.
            call.exposure.give_variables(call.tool, command.env)
        profile, outboxes = _prepare(call, authority, overlays, sockets, stack)
        stack.callback(_retire, call, profile)
        env = around_masks(env, profile, session.workspace)
        job = CommandJob(command.argv, command.cwd, env, bool(call.streams and call.streams.terminal))
        claim = stack.enter_context(broker.tracker.running(call, profile))
        network = await session.connections.join(call, authority, profile, stack)
        stdio = None
        if call.streams:
            stdio = await stack.enter_async_context(call.streams.open(output.feed, call.exposure.for_relay))
        call.timer = trio.move_on_after(_seconds(call, command))
        with call.timer:
            ended = await broker.cells.run(
                profile, job, output.feed, stdio=stdio, network=network, on_creation=claim
            )
        delivered = [change for outbox in outboxes for change in outbox.deliver()]
    output.finish()
    await _note_left_out(call, command, profile, output)
    return ended, delivered


async def _note_left_out(call: Call, command: Command, profile: Profile, output: Output) -> None:
    policy = call.session.policy
    masks = hidden_tests.candidates(profile.masks, profile.epoch, policy.place.workspace)
    if masks and (is_check(policy, command.text) or runs_tests(command.text, output.text())):
        call.tests_left_out = await trio.to_thread.run_sync(hidden_tests.holding_tests, masks, policy)
        if call.tests_left_out:
            call.notes.append(hidden_tests.describe(call.tests_left_out))


@contextmanager
def _ungrouped() -> Iterator[None]:
    """A job with a network of its own runs in a nursery, whose group would hide its error from the call."""
    try:
        yield
    except ExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from None


def _prepare(
    call: Call,
    authority: Authority,
    overlays: tuple[Overlay, ...],
    sockets: list[Socket],
    stack: AsyncExitStack,
) -> tuple[Profile, list[Outbox]]:
    session = call.session
    if (profile := session.profiles.known(authority)) and not sockets:
        return replace(profile, overlays=overlays) if overlays else profile, []
    draft = session.profiles.draft(authority)
    outboxes = []
    if authority.read or authority.write or authority.reveal:
        folder = stack.enter_context(session.scratch.temporary())
        outboxes = open_outboxes(authority.write, draft, session.scratch, folder)
        # Programs take settings from the home, where a job with less authority could have left some.
        if (home := session.policy.place.home) not in {
            *draft.read,
            *draft.write,
            *(o.folder for o in outboxes),
        }:
            draft.binds.append(Bind(session.scratch.make(f"{folder}/home"), home, writable=True))
        draft.single_use = True
    add_sockets(sockets, draft)
    profile = session.profiles.for_command(authority, draft)
    return replace(profile, overlays=overlays), outboxes


def conclude(job: Job, command: Command, ended: Exit | None, changes: tuple[Change, ...] = ()) -> Result:
    """The result of a command that ran, with the walls that it hit."""
    call, output = job.call, job.output
    text = output.text()
    explain(call, command, ended, text)
    handle = None
    if output.cut and not call.streams:
        handle = job.id
        call.notes.append(f"The output was {output.total:,} bytes. Page through it with job_output {handle}.")
        if not command.background:
            job.ended.set()
            call.session.jobs.keep(job)
    elif not command.background:
        output.close()
    if ended is None:
        return call.result("timeout", text, changes=changes, job=handle)
    status: Status = "failed" if ended.code else "ok"
    return call.result(status, text, exit_code=ended.code, changes=changes, job=handle)


def _seconds(call: Call, command: Command | None) -> float:
    given = command.timeout_secs if command else None
    usual = math.inf if command and command.background else call.session.policy.limits.timeout_secs
    return max(0, min(given or usual, call.session.budget.left("wall_secs")))


def _facets(call: Call) -> list[Facet]:
    return [facet for facet in call.plan.request.facets if facet.nature in ("read", "write")]


def _retire(call: Call, profile: Profile) -> None:
    if is_single_use(profile):
        call.session.broker.cells.retire(lambda each: each.epoch == profile.epoch)
