"""The tools that read and stop jobs."""

from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field

from byleave.results import Result
from byleave_broker.calls.resolve import Resolver
from byleave_broker.calls.tool import Arguments, Plan, Tool
from byleave_policies.model import Request

if TYPE_CHECKING:
    from byleave_broker.calls.call import Call


class JobArguments(Arguments):
    job: str


class OutputArguments(JobArguments):
    offset: int | None = Field(None, ge=0, description="Lines to skip. By default, those already read.")
    limit: int | None = Field(None, ge=1, description="The most lines to give.")


async def _read(args: OutputArguments, call: "Call") -> Result:
    return call.session.jobs.read(call, args.job, args.offset, args.limit)


async def _stop(args: JobArguments, call: "Call") -> Result:
    return await call.session.jobs.stop(call, args.job)


class JobOutput(Tool[OutputArguments]):
    def describe(self, args: OutputArguments, resolver: Resolver) -> Plan:
        return Plan(Request(self.name), partial(_read, args))


class JobStop(Tool[JobArguments]):
    def describe(self, args: JobArguments, resolver: Resolver) -> Plan:
        return Plan(Request(self.name), partial(_stop, args))


TOOLS = (
    JobOutput("job_output", "Read a background job's output, or output that was cut.", OutputArguments),
    JobStop("job_stop", "End a background job and all its processes.", JobArguments),
)
