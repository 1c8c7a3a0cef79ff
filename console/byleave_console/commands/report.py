"""`byleave report`: what a session did, for a person or a CI system."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from byleave_broker.api import errors
from byleave_console.reports.source import chosen_session, ledger_options, session_choice
from byleave_console.terminal.text import one_line, warn

if TYPE_CHECKING:
    from byleave_broker.api.records import Reader
    from byleave_console.reports.summary import Summary

_SUFFIXES = {".txt": "text", ".json": "json", ".xml": "junit", ".md": "markdown", ".html": "html"}


@click.command("report")
@session_choice
@click.option(
    "--format", "name", type=click.Choice([*_SUFFIXES.values()]), help="Default: by --out, or text."
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option("--check", is_flag=True, help="Exit 77 if there was a denial that no rule expects.")
@click.option("--inferred", is_flag=True, help="Count denials inferred from a program's error text too.")
@ledger_options
def command(
    reader: "Reader",
    session: str | None,
    every: bool,
    task: str | None,
    name: str | None,
    as_json: bool,
    out: Path | None,
    check: bool,
    inferred: bool,
) -> int:
    """Sum up a session, by default the last: its calls, denials, changes and checks."""
    from byleave_broker.api.records import nothing_recorded
    from byleave_console.reports.render import rendered
    from byleave_console.reports.summary import Summary

    if as_json and name not in (None, "json"):
        raise click.UsageError("Give either --json or --format.")
    if out and out.exists() and reader.path.exists() and out.samefile(reader.path):
        raise click.UsageError("--out names the ledger itself.")
    if out and out.is_symlink():
        raise click.UsageError(f"--out: {one_line(str(out))} is a symlink, which a job could have left.")
    name = "json" if as_json else name or _SUFFIXES.get(out.suffix.lower() if out else "", "text")
    session = chosen_session(reader, session, every, task)
    if reader.last_session() is None:
        raise nothing_recorded(reader.path)
    summary = Summary(inferred)
    try:
        with (
            rendered(reader.rows(session), name, summary) as report,
            open(out or sys.stdout.fileno(), "w", encoding="utf-8", closefd=bool(out)) as file,
        ):
            report.write(file)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise errors.ByleaveError(f"The report cannot be written: {error}.") from None
    if check and summary.failing and (out or name != "text"):
        _say_why(summary)
    return errors.DENIED if check and summary.failing else 0


def _say_why(summary: "Summary") -> None:
    from byleave_console.reports.plain import MAX_ITEMS, denial_lines

    warn(f"{summary.verdict()}.")
    for denial in summary.worst_denials()[:MAX_ITEMS]:
        if denial["fails_check"]:
            warn("\n".join(map(one_line, denial_lines(denial))))
