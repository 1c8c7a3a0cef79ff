"""The least that `byleave run --policy dev -- true` could do with Byleave's own parts.

It has the policy read, decides, runs `true` in a real cell, and records it before and after. Like the real
one, it starts the executor and the reader as early as can be. It has no command line, session, tools,
questions, undo, network or relay, and loads none of their code.
"""

import os


def main():
    from byleave_broker.base.launch import start_executor

    executor = start_executor()
    import click  # noqa: F401

    from byleave_broker.base.options import Options
    from byleave_broker.reader.process import start_reader

    reader = start_reader(Options(policy="dev", front="run"))
    import trio

    trio.run(run, executor, reader)


async def run(executor, reader):
    import trio

    import byleave_policies.command_rules  # noqa: F401  # While the reader works.
    from byleave_broker.backends.select import open_backend
    from byleave_broker.ledger.writer import Ledger
    from byleave_broker.sandbox.api import Io
    from byleave_broker.sandbox.profiles import Profiles
    from byleave_broker.sandbox.resolve import Resolver
    from byleave_broker.sandbox.rules import derive
    from byleave_broker.sandbox.scratch import open_scratch
    from byleave_broker.secrets.known import Secrets
    from byleave_executor.protocol import CommandJob
    from byleave_policies.grants import Grants
    from byleave_policies.judge import judge
    from byleave_policies.model import Request

    found, secrets, owner = reader.findings(), Secrets(), (os.geteuid(), os.getegid())
    place = found.policy.place
    secrets.learn_environment()
    rules, ledger = derive(found, secrets, None, proxied=True), Ledger(place.workspace)
    decision = judge(found.policy, Request("exec", argv=("true",)), Grants(), Resolver(place))
    call = ledger.begin_call("s1", {"args": "true", "verdict": decision.verdict})
    async with (
        trio.open_nursery() as nursery,
        open_backend(executor, owner, (), nursery, limits=False) as cells,
    ):
        with open_scratch(place.workspace, place.home, owner) as scratch:
            profile = Profiles(rules, scratch, cells.retire).for_command(decision.authority)
            job = CommandJob(("true",), place.workspace, rules.view.env)
            ended = await cells.run(profile, job, Io(print, (), None), None, trio.CancelScope())
            cells.forget(scratch)
    ledger.append("s1", "result", {"exit_code": ended.code}, call)
    ledger.close()
    if decision.verdict != "allow" or ended.code:
        raise RuntimeError(f"{decision.verdict}, {ended}")
