"""Runs the calls of one session that were allowed, each in the way that its job needs."""

from functools import cached_property

import trio

from byleave.results import Result
from byleave_broker.base.errors import BudgetSpent, ByleaveError, SandboxUnavailable
from byleave_broker.calls.call import Call, Command
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.recorder import Recorder
from byleave_broker.changes import editable
from byleave_broker.egress import dial, gate
from byleave_broker.running import network_changes, programs, review_changes, staged, tool_context
from byleave_broker.running.call_log import NotKept
from byleave_broker.running.callers import Callers
from byleave_broker.running.commands import CommandRunner
from byleave_broker.running.files import FileRunner
from byleave_broker.running.jobs import Jobs
from byleave_broker.running.networks import Networks
from byleave_broker.running.placement import Stages
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.protocol import FileJob
from byleave_policies.model import PUBLISH, Authority


class Runner:
    def __init__(
        self,
        rules: RulesInForce,
        backend: Backend,
        tracker: Tracker,
        scratch: Scratch,
        permissions: Permissions,
        recorder: Recorder,
        nursery: trio.Nursery,
    ) -> None:
        self.rules, self.backend, self.tracker = rules, backend, tracker
        self._scratch, self.permissions, self._recorder = scratch, permissions, recorder
        self._profiles = profiles = Profiles(rules, scratch, backend.retire)
        self.jobs = Jobs(nursery)
        self.stages = Stages(not backend.capabilities.writes_in_place, backend.stage_trouble(scratch))
        self.networks = Networks(rules, backend, permissions.grants, self._new_callers, nursery)
        self.files = FileRunner(rules, backend, tracker, permissions, profiles, scratch.folder)
        self.commands = CommandRunner(
            rules, backend, tracker, profiles, scratch, permissions, self.networks, self.jobs, recorder
        )

    @cached_property
    def programs(self) -> "programs.ProgramRunner":
        return programs.ProgramRunner(
            self.rules, self.backend, self.tracker, self._profiles, self.networks, self.permissions
        )

    @cached_property
    def staged(self) -> "staged.StagedRunner":
        reviewer = review_changes.Reviewer(self.rules, self.tracker, self.permissions)
        return staged.StagedRunner(
            self.rules, self.backend, self._scratch, self.stages, self.commands, reviewer
        )

    @cached_property
    def _context(self) -> "tool_context.ToolContext":
        return tool_context.ToolContext(
            self.rules, self.files, self.commands, self.networks, self.jobs, self.connector
        )

    async def run(self, call: Call) -> Result:
        job = call.plan.job
        try:
            if isinstance(job, FileJob):
                return await self.files.run(call, job)
            if not isinstance(job, Command):
                return await job(call, self._context)
            for facet in call.plan.request.facets:
                if facet.nature == "tool" and facet.resource.startswith(PUBLISH):
                    port = int(facet.resource.removeprefix(PUBLISH))
                    call.notes.append(await network_changes.publish(self.networks, port))
            if (job.background or call.streams) and self.networks.publishes:
                await self.networks.publisher.announce(call)
            if self._needs_a_stage(job, call.decision.authority):
                return await self.staged.run(call, job)
            return await self.commands.run_in_place(call, job)
        except (SandboxUnavailable, BudgetSpent):
            raise
        except NotKept:
            return call.denied()
        except (ByleaveError, OSError) as error:
            return call.result("failed", str(error))

    def _needs_a_stage(self, command: Command, authority: Authority) -> bool:
        policy = self.rules.policy
        edits_stand_in = (
            authority.write and not command.background and editable.editable(policy, authority.write)
        )
        if edits_stand_in or self.stages.holds(authority, policy.place):
            return True
        if self.backend.capabilities.private_root or command.background or not authority.write:
            return False
        # To change one file, programs make others beside it. With no outbox, a stage must take those.
        return any(map(policy.in_project, self._profiles.for_command(authority).write_files))

    def _new_callers(self) -> Callers:
        return Callers(self.rules, self.permissions, self._recorder)

    def connector(self, call: Call, authority: Authority) -> "tuple[dial.Dialer, gate.Gate]":
        callers = self._new_callers()
        callers.enter(call, authority)
        return self.rules.egress.dialer, callers.gate()
