"""Runs a long-lived program that the person named, such as an MCP server, in a cell of its own."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

import trio

from byleave_broker.calls.call import Call
from byleave_broker.egress.gate import Network
from byleave_broker.running.networks import Networks
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.api import Backend, Io
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import RulesInForce
from byleave_executor.protocol import CommandJob


@dataclass
class ProgramRunner:
    rules: RulesInForce
    backend: Backend
    tracker: Tracker
    profiles: Profiles
    networks: Networks

    def profile(self, call: Call, *, workspace: bool) -> Profile:
        self.rules.watch.settle()
        return self.profiles.for_program(call.decision.authority, workspace=workspace)

    async def run(
        self, call: Call, profile: Profile, job: CommandJob, io: Io, network: Network | None = None
    ) -> int:
        """Gives its exit status. With no `network` of the caller's, each of its connections is decided."""
        async with AsyncExitStack() as stack:
            claim = stack.enter_context(self.tracker.running(call, profile))
            network = network or await self.networks.join(call, call.decision.authority, profile, stack)
            ran = await self.backend.run(
                profile, job, io._replace(on_creation=claim), network, trio.CancelScope()
            )
        return ran.exit.code if ran.exit else 1
