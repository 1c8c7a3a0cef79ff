"""Runs commands in cells, with the profile that their decision gives."""

import math
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from byleave.results import Change, Result, Status
from byleave_broker.base.paths import inside
from byleave_broker.calls.call import Call, Command
from byleave_broker.calls.output import Output
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.recorder import Recorder
from byleave_broker.running import background, guess_denials, hidden_tests, job_calls
from byleave_broker.running.call_log import CallLog
from byleave_broker.running.command_notes import add_notes, may_have_been_refused
from byleave_broker.running.jobs import Job, Jobs, time_limit
from byleave_broker.running.kept_shell import KeptShell
from byleave_broker.running.networks import Networks
from byleave_broker.running.oversee import Overseer
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox import devices, unix_sockets
from byleave_broker.sandbox.api import Backend, Io
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.protocol import CommandJob, Exit
from byleave_policies.model import Authority


class CommandRunner(Struct):
    rules: RulesInForce
    backend: Backend
    tracker: Tracker
    profiles: Profiles
    scratch: Scratch
    permissions: Permissions
    networks: Networks
    jobs: Jobs
    recorder: Recorder
    shell: KeptShell | None = None

    def new_job(self, call: Call) -> Job:
        masked = call.exposure.for_result(quiet=call.streams is not None)
        return Job(call, Output(self.rules.policy.limits.output_bytes, masked, self.scratch.folder))

    async def run_in_place(self, call: Call, command: Command) -> Result:
        job = self.new_job(call)

        async def run() -> Result:
            ended = await self.execute(job, command, call.decision.authority)
            return self.conclude(job, command, ended, job.changes)

        return background.start(self.jobs, job, run, self.recorder) if command.background else await run()

    async def execute(
        self,
        job: Job,
        command: Command,
        authority: Authority,
        on_stage: Callable[[Profile], Profile] | None = None,
        log: CallLog | None = None,
    ) -> Exit | None:
        """Run `command` to its end. None if its time ran out. What it changed in place goes to `job.changes`.

        With `log`, that is left open for the changes that a stage applies.
        """
        call, rules = job.call, self.rules
        async with self.backend.turns.take(self.scratch.folder), _UngroupingStack() as stack:
            rules.watch.settle()
            call.exposure.give_command(rules.policy, authority.reveal, rules.view.env, rules.watch.epoch)
            if ":" in call.tool:  # A tool from the config, whose variables the caller has not seen.
                call.exposure.give_variables(call.tool, command.env)
            sockets = self._sockets(authority)
            profile = self.profiles.for_command(authority, sockets, self._devices(authority))
            profile = on_stage(profile) if on_stage else profile
            ssh_agent = unix_sockets.agent_environment(sockets) if sockets else {}
            shell = self.shell if command.in_shell else None
            usual = shell.environment(call, rules.view.env) if shell else rules.view.env
            env = {**usual, **ssh_agent, "PWD": command.cwd, **command.env}
            if has_masks := _has_any_in(profile.deny_read, call.workspace):
                env = hidden_tests.passing_them(env, profile, call.workspace)
            terminal = bool(call.streams and call.streams.terminal)
            lasting = command.background or (terminal and bool(profile.stand_ins))
            program = CommandJob(
                command.argv, command.cwd, env, terminal, lasting, bool(shell) and not lasting, command.pipe
            )
            overseer = Overseer(
                call, profile, rules, self.tracker, self.permissions, self.backend.capabilities.advice, log
            )
            overseer.claim = stack.enter_context(self.tracker.running(call, profile, overseer.rules_changed))
            overseer.serving = partial(self.networks.note_server, call)
            network = await self.networks.join(call, authority, profile, stack)
            stdio: Sequence[int] = ()
            if call.streams:
                stdio = await stack.enter_async_context(
                    call.streams.open(job.output.feed, call.exposure.for_relay)
                )
            asked = command.timeout_secs
            seconds = (asked or math.inf) if command.background else rules.policy.seconds_for(asked)
            call.timer = time_limit(call, seconds)
            ended = None
            try:
                io = Io(job.output.feed, stdio, overseer)
                ended = await self.backend.run(profile, program, io, network, call.timer)
            finally:
                hunks = ended.hunks if ended and not profile.write_files else None  # Those we deliver.
                job.changes = await overseer.end(job.output.text() if ended and ended.code else "", hunks)
        if ended and profile.shown:
            ended = ended._replace(stand_ins=tuple(p for p in ended.stand_ins if p not in profile.shown))
        if ended:
            for variable in ended.exported:
                name, is_set, value = variable.partition("=")
                call.left_in_shell[name] = value if is_set else None
        job.output.finish()
        if has_masks:
            await hidden_tests.note_them(call, command, profile, job.output, rules.policy)
        return ended

    def _sockets(self, authority: Authority) -> "list[unix_sockets.Socket]":
        rules, grants = self.rules, self.permissions.grants
        named = (*authority.network, *rules.egress.patterns, *[scope.resource for scope in grants.scopes])
        if not any(each.startswith("unix:") for each in named):
            return []
        return unix_sockets.find_sockets(rules, grants, self.permissions.judge, authority)

    def _devices(self, authority: Authority) -> "tuple[devices.Device, ...]":
        policy, grants = self.rules.policy, self.permissions.grants
        is_named = authority.devices or policy.names_a_device or "device" in [s.nature for s in grants.scopes]
        return devices.find_devices(policy, grants, self.permissions.judge, authority) if is_named else ()

    def conclude(
        self, job: Job, command: Command, ended: Exit | None, changes: tuple[Change, ...] = ()
    ) -> Result:
        """The result of a command that ran, with what it was probably refused."""
        call, output = job.call, job.output
        text = output.text()
        add_notes(call, self.rules, command, ended, text)
        if may_have_been_refused(call, ended, text):
            resolver, granted = self.permissions.resolver, self.permissions.grants.scopes
            can = self.backend.capabilities
            explainer = guess_denials.Explainer(
                call, self.rules, resolver, can.advice, granted, not can.writes_in_place
            )
            explainer.explain(command, ended, text)
        handle = job_calls.offer_pages(self.jobs, job, "output") if output.cut and not call.streams else None
        if not (handle or command.background):
            output.close()
        if ended is None:
            return call.result("timeout", text, changes=changes, job=handle)
        status: Status = "failed" if ended.code else "ok"
        return call.result(status, text, exit_code=ended.code, changes=changes, job=handle)


@lru_cache(maxsize=8)
def _has_any_in(paths: tuple[str, ...], folder: str) -> bool:
    return any(inside(path, folder) for path in paths)


class _UngroupingStack(AsyncExitStack):
    """A job with a network of its own runs in a nursery, whose group would hide its error from the call."""

    async def __aexit__(self, *details: Any) -> bool | None:
        try:
            return await super().__aexit__(*details)
        except ExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from None
