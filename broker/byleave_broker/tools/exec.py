"""The tool that runs programs with no shell."""

import shlex

from byleave._tools.bash import MAX_COMMAND
from byleave._tools.exec import EXEC, ExecArguments
from byleave_broker.calls.call import Command, Plan
from byleave_broker.calls.tool import InvalidCall, Tool
from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.tools import needs
from byleave_policies.model import Request


class Exec(Tool[ExecArguments]):
    def describe(self, args: ExecArguments, resolver: Resolver) -> Plan:
        argv, pipe = (args.command, *args.args), tuple([(each.command, *each.args) for each in args.pipe])
        variables = "".join([f"{name}={shlex.quote(value)} " for name, value in args.env.items()])
        text = variables + f" | {variables}".join(map(shlex.join, (argv, *pipe)))
        if sum(map(len, (*sum(pipe, argv), *args.env.values()))) >= MAX_COMMAND:
            raise InvalidCall("A command must be under the limit of 128 KiB.")
        cwd, facets = resolver.place.workspace, []
        if args.cwd:
            facets.append(resolver("read", resolver.absolute(args.cwd)))
            cwd = facets[0].resource
        facets += needs.facets_of(args.needs, resolver, cwd) if args.needs else ()
        env = tuple(sorted(args.env.items()))
        command = Command(
            text, argv, cwd, args.env, args.timeout_secs, args.background, args.plain, pipe=pipe
        )
        return Plan(Request(self.name, tuple(facets), argv=argv, cwd=cwd, env=env, pipe=pipe), command)


TOOLS = (Exec.of(EXEC),)
