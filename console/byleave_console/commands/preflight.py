"""`byleave preflight`: what would be decided. It changes and grants nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from byleave_broker import errors
from byleave_broker.options import Options
from byleave_console.front import session_options
from byleave_console.operations import parse_arguments, parse_line
from byleave_console.text import print_json, warn

if TYPE_CHECKING:
    from byleave_broker.preflight import Operation
    from byleave_broker.startup import Setup


@click.command("preflight")
@click.option("--operation", "given", multiple=True, metavar="TOOL=JSON", help="A call. May be repeated.")
@click.option("--operations", "listed", type=click.File("rb"), help='JSON Lines of {"tool", "args"}.')
@click.option("--check", is_flag=True, help="Exit 77 unless every operation is allowed.")
@click.option("--out", metavar="PASS", help="Write the scopes that the operations need, as a pass.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@session_options
def command(
    options: Options,
    given: tuple[str, ...],
    listed: BinaryIO | None,
    check: bool,
    out: str | None,
    as_json: bool,
) -> int:
    """Show what would be decided for some calls, and why."""
    from byleave_policies.grants import Grants

    from byleave_broker.preflight import Preflight, report
    from byleave_broker.startup import load
    from byleave_console.preflight_table import print_report

    calls = [*map(_parse_flag, given), *(_parse_file(listed) if listed else ())]
    if not calls:
        raise click.UsageError("Give at least one --operation, or --operations FILE.")
    setup = load(options)
    preflight = Preflight(setup.policy, Grants(setup.passed))
    if any(":" in tool for tool, _ in calls):
        from byleave_broker.servers.configured import read_config

        preflight.tools.update(read_config(setup.policy).tools)
    operations = [preflight.operation(tool, args) for tool, args in calls]
    for number, operation in enumerate(operations, 1):
        if operation.plan is None:
            raise errors.UsageError(f"Operation {number} is invalid. {operation.problem}")
    for warning in setup.warnings:
        warn(warning)
    if out:
        _write_pass(out, setup, operations)
    found: dict[str, Any] = report(operations)
    (print_json if as_json else print_report)(found)
    allowed = all(each["current_decision"] == "allow" for each in found["operations"])
    return errors.DENIED if check and not allowed else 0


def _parse_flag(text: str) -> tuple[str, object]:
    tool, _, arguments = text.partition("=")
    return tool.strip(), parse_arguments(arguments or "{}")


def _parse_file(file: BinaryIO) -> list[tuple[str, object]]:
    calls = []
    for number, line in enumerate(file, 1):
        try:
            calls.append(parse_line(line))
        except errors.UsageError as error:
            raise errors.UsageError(f"{file.name}:{number}: {error}") from None
    return [call for call in calls if call]


def _write_pass(path: str, setup: "Setup", operations: list["Operation"]) -> None:
    from byleave_policies import passes

    scopes = {*setup.passed, *(scope for operation in operations for scope in operation.decision.scopes)}
    try:
        Path(path).write_text(passes.dump(setup.policy, scopes), encoding="utf-8")
    except OSError as error:
        raise errors.UsageError(f"Cannot write the pass {path}: {error.strerror}.") from None
    warn(f"Wrote {len(scopes)} scope(s) to {path}.")
    if denied := sum(operation.decision.verdict == "deny" for operation in operations):
        warn(f"{denied} operation(s) are denied, and no pass can allow them.")
