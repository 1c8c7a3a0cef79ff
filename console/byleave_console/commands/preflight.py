"""`byleave preflight`: what would be decided. It changes and grants nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from msgspec.structs import replace

from byleave_broker.api import errors
from byleave_broker.api.workspace import Options, on_host, persons_path
from byleave_console.operations import parse_arguments, parse_line
from byleave_console.session_options import run_session, session_options
from byleave_console.task_option import in_task
from byleave_console.terminal.text import print_json, warn

if TYPE_CHECKING:
    from byleave_broker.api.policy import Effect, Operation, Setup
    from byleave_broker.api.sessions import Session

_FORMAT = "The format is JSON Lines: one object on each line, LF or CRLF between them, and no comments."


@click.command("preflight")
@click.option("--operation", "given", multiple=True, metavar="TOOL=JSON", help="A call. May be repeated.")
@click.option("--operations", "listed", type=click.File("rb"), help='JSON Lines of {"tool", "args"}.')
@click.option("--effects", is_flag=True, help="Run them on a throwaway copy, and show what they change.")
@click.option("--online", is_flag=True, help="With --effects: let them reach the hosts that policy allows.")
@click.option("--check", is_flag=True, help="Exit 77 unless every operation is allowed.")
@click.option("--out", metavar="PASS", help="Write the permissions that the operations need to a pass file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def command(
    options: Options,
    given: tuple[str, ...],
    listed: BinaryIO | None,
    effects: bool,
    online: bool,
    check: bool,
    out: str | None,
    as_json: bool,
) -> int:
    """Show what would be decided for some calls, and why."""
    from byleave_broker.api.policy import load, make_preflight, report, summary
    from byleave_console.reports.preflight import print_report

    placed = {f"Operation {number}": _parse_flag(text) for number, text in enumerate(given, 1)}
    placed |= _parse_file(listed) if listed else {}
    if not (calls := list(placed.values())):
        raise click.UsageError("Give at least one --operation, or --operations FILE.")
    if online and not effects:
        raise click.UsageError("--online needs --effects: without it, nothing runs.")
    options = in_task(options, make=False)
    setup = load(options)
    preflight = make_preflight(setup.policy, setup.passed, configured=any(":" in tool for tool, _ in calls))
    operations = [preflight.operation(tool, args) for tool, args in calls]
    for where, operation in zip(placed, operations, strict=True):
        if operation.plan is None:
            raise errors.UsageError(f"{where} is invalid. {operation.problem}")
    found: dict[str, Any] = report(operations)
    seen: list[Effect] = []
    if effects and (status := _add_effects(options, calls, online, found, seen)):
        return status
    found["summary"] = summary(operations, seen)
    if not effects:  # A session gives them itself.
        for warning in setup.warnings:
            warn(warning)
    if out:
        _write_pass(out, setup, operations, seen)
    (print_json if as_json else print_report)(found)
    allowed = all(each["current_decision"] == "allow" for each in found["operations"])
    allowed &= all(effect.allowed for effect in seen)
    return errors.DENIED if check and not allowed else 0


def _add_effects(
    options: Options,
    calls: list[tuple[str, object]],
    online: bool,
    found: dict[str, Any],
    seen: "list[Effect]",
) -> int:
    """Fill `seen`, and add it to the report. Gives a status if a signal or a budget cut it short."""

    async def work(session: "Session") -> int:
        from byleave_broker.api.policy import dry_run

        effects, found["notes"] = await dry_run(session, calls, online=online)
        seen.extend(effects)
        for operation, effect in zip(found["operations"], seen, strict=True):
            operation |= effect.fields
        return 0

    return run_session(replace(options, headless=True, denials_ok=True), work)


def _parse_flag(text: str) -> tuple[str, object]:
    tool, _, arguments = text.partition("=")
    try:
        return tool.strip(), parse_arguments(arguments or "{}")
    except errors.UsageError as error:
        raise errors.UsageError(f"""{error} Write TOOL=JSON, as in 'bash={{"command": "ls"}}'.""") from None


def _parse_file(file: BinaryIO) -> dict[str, tuple[str, object]]:
    """The calls, by where they stand."""
    calls = {}
    for number, line in enumerate(file, 1):
        try:
            if call := parse_line(line):
                calls[f"{file.name}:{number}: The operation"] = call
        except errors.UsageError as error:
            raise errors.UsageError(f"{file.name}:{number}: {error} {_FORMAT}") from None
    if not calls:
        raise errors.UsageError(f"{file.name} holds no operation. {_FORMAT}")
    return calls


def _write_pass(path: str, setup: "Setup", operations: list["Operation"], seen: "list[Effect]") -> None:
    from byleave_broker.api.policy import needed_scopes
    from byleave_policies.errors import PolicyError
    from byleave_policies.load import passes

    scopes = {*setup.passed, *needed_scopes(operations, seen)}
    try:
        on_host(Path(persons_path(path)).write_text, passes.dump(setup.policy, scopes), encoding="utf-8")
    except PolicyError as error:
        raise errors.UsageError(str(error)) from None
    except OSError as error:
        raise errors.UsageError(f"Cannot write the pass {path}: {error.strerror}.") from None
    warn(f"Wrote {len(scopes)} scope(s) to {path}.")
    if denied := sum(operation.decision.verdict == "deny" for operation in operations):
        warn(f"{denied} operation(s) are denied, and no pass can allow them.")
