"""`byleave validate`: the project's checks, planned or run through the broker."""

from functools import partial
from typing import TYPE_CHECKING

import click

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session, session_options
from byleave_console.task_option import in_task
from byleave_console.terminal.text import one_line, print_json, say, warn

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session

command = click.Group("validate", help="Plan or run the project's checks, and keep the evidence.")


@command.command()
@click.argument("names", nargs=-1)
@click.option("--check", is_flag=True, help="Exit 77 unless every check is allowed.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def plan(options: Options, names: tuple[str, ...], check: bool, as_json: bool) -> int:
    """Show what would be decided for each check. Nothing runs."""
    from byleave_broker.api.policy import load, plan_checks, report
    from byleave_console.reports.preflight import print_report

    setup = load(in_task(options, make=False))
    for warning in setup.warnings:
        warn(warning)
    operations = plan_checks(setup, names)
    (print_json if as_json else print_report)(report(operations))
    return errors.DENIED if check and any(each.decision.verdict != "allow" for each in operations) else 0


@command.command()
@click.argument("names", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def run(options: Options, names: tuple[str, ...], as_json: bool) -> int:
    """Run each check, and fail if one does."""
    return run_session(options, partial(_run, names, as_json))


async def _run(names: tuple[str, ...], as_json: bool, session: "Session") -> int:
    from byleave_broker.api.sessions import checks as known
    from byleave_console.reports.wording import left_out
    from byleave_console.results import remark, status_of, worst

    checks, statuses = [], []
    for name, line in known.named_checks(session.policy, names):
        result = await session.call("bash", {"command": line})
        check = known.evidence(name, line, result)
        passed = check["passed"]
        session.record("check", check, result.id)
        checks.append(check | {"result": result.to_json()})
        statuses.append(status_of(result, session) or int(not passed))  # A denied check never passes.
        if not as_json:
            what = f"{name}: {one_line(line)} ({result.id}){left_out(check, one_line)}"
            say(f"{'pass' if passed else 'FAIL'}  {what}")
            if result.status in ("failed", "timeout", "invalid"):
                say(result.output.removesuffix("\n"))
            remark(result, session, changes=False)
    if as_json:
        print_json({"passed": not any(statuses), "checks": checks})
    return worst(statuses)
