"""`byleave audit verify`: finds a changed, removed or reordered row of the ledger."""

import re
from typing import TYPE_CHECKING

import click

from byleave_console.reports.source import ledger_options
from byleave_console.terminal.text import print_json, say

if TYPE_CHECKING:
    from byleave_broker.api.records import Reader

MAX_PROBLEMS = 20

command = click.Group("audit", help="Check the ledger.")


@command.command()
@click.option(
    "--head", metavar="HASH", help="A chain head (hash) that a run printed. The chain must reach it."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@ledger_options
def verify(reader: "Reader", head: str | None, as_json: bool) -> int:
    """Check the whole hash chain. Exit 1 if it is broken."""
    from byleave_broker.api.errors import LedgerError
    from byleave_broker.api.records import nothing_recorded

    if head is not None and not re.fullmatch("[0-9a-fA-F]{64}", head := head.strip()):
        raise click.BadParameter("a head is 64 hexadecimal digits.", param_hint="--head")
    wanted = bytes.fromhex(head or "")
    rows, last, head_row, problems = 0, b"", None, list[str]()
    try:
        for row in reader.scan():
            rows, last = rows + 1, row.hash
            head_row = row.seq if last == wanted else head_row
            if row.problem and len(problems) < MAX_PROBLEMS:
                problems.append(f"{row.problem.capitalize()}.")
        reader.check_file()
        if not rows:
            raise nothing_recorded(reader.path)
    except LedgerError as error:
        problems.append(str(error))
    if head and head_row is None:
        problems.append("No row has that head: the end was cut off, or the ledger was rewritten or replaced.")
    if as_json:
        found = {"ledger": str(reader.path), "rows": rows, "head": last.hex(), "head_row": head_row}
        print_json({"ok": not problems, **found, "problems": problems})
    elif problems:
        say("\n  ".join([f"The ledger {reader.path} does not verify.", *problems]))
    else:
        say(f"The chain is intact: {rows:,} rows in {reader.path}.")
        if head_row:
            say(f"The given head is row {head_row:,}, and {rows - head_row:,} rows follow it.")
        say(f"head {last.hex()}")
    return int(bool(problems))
