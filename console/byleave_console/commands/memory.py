"""`byleave memory`: what the built-in agent knows from earlier sessions, for one workspace."""

import os
import time
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options
from byleave_console.commands.sessions import as_json, with_store
from byleave_console.session_options import run_session, session_options
from byleave_console.terminal.text import one_line, print_json, say, warn

if TYPE_CHECKING:
    from byleave_broker.api.records import Upkeep
    from byleave_broker.api.sessions import Session

_KINDS = {
    "correction": "corrections",
    "note": "notes",
    "rejected": "rejected approaches",
    "lesson": "lessons",
    "document": "passages",
}
_dry_run = click.option("--dry-run", is_flag=True, help="Only list them.")


@click.group("memory")
def command() -> None:
    """Search and manage the agent's notes and lessons, and your corrections and documents."""


@command.command()
@as_json
@with_store
def status(store: "Upkeep", as_json: bool) -> None:
    """Count the entries of each kind, and list the documents."""
    memory = store.open_memory()
    counts, stamps = memory.ask("counts"), memory.ask("stamps")
    changed = memory.changed(stamps)
    if as_json:
        documents = [{"path": path, "changed": path in changed} for path in stamps]
        print_json({"path": str(memory.path), "entries": counts, "documents": documents})
        return
    say(f"The memory is in {one_line(str(memory.path))}")
    for kind, name in _KINDS.items():
        say(f"{counts[kind]:7,}  {name}")
    for path in stamps:
        say(f"Document {one_line(path)}{' (since changed or gone)' if path in changed else ''}")


@command.command()
@click.argument("words", nargs=-1)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, help="The most to find. Default: 10.")
@as_json
@with_store
def search(store: "Upkeep", words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Find the entries with the most of the WORDS. With no words, list all but the documents."""
    memory = store.open_memory()
    if words:
        changed = memory.changed(memory.ask("stamps"))
        found = memory.ask("search", text=" ".join(words), most=limit, withheld=[], changed=changed)
    else:
        found = memory.ask("listing", sources=["person", "model", "commands"])
    if as_json:
        print_json(found)
    else:
        _list(found, "", "Nothing was found.")


@command.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@with_store
def correct(store: "Upkeep", words: tuple[str, ...]) -> None:
    """Give the model a rule for every later session, as /correct does."""
    _list([store.open_memory().ask("add", kind="correction", source="person", text=" ".join(words))], "Kept ")


@command.command()
@click.argument("files", metavar="[FILE]...", nargs=-1)
@session_options
def ingest(options: Options, files: tuple[str, ...]) -> int:
    """Keep the text of documents, read in the sandbox. With no FILE, read the changed ones again."""
    if options.task:
        raise UsageError("A workspace and its tasks share one memory. Leave --task out.")
    return run_session(options, partial(_ingest, files))


async def _ingest(files: tuple[str, ...], session: "Session") -> int:
    from byleave_broker.api import records
    from byleave_console.results import remark, status_of, worst

    statuses = []
    with closing(records.open_conversations(session.workspace)) as store:
        memory = store.open_memory()
        for path in files or filter(os.path.exists, memory.changed(memory.ask("stamps"))):
            result = await records.ingest(session, store, path)
            if result.status != "denied":
                said = result.output.strip().removeprefix(f"{path}: ")
                (say if result.status == "ok" else warn)(one_line(f"{path}: {said}"))
            remark(result, session, changes=False)
            statuses.append(status_of(result, session))
    if not statuses:
        warn("No document has changed. Name a file to add it.")
    return worst(statuses)


@command.command()
@_dry_run
@as_json
@with_store
def consolidate(store: "Upkeep", dry_run: bool, as_json: bool) -> None:
    """Delete entries that repeat another, and list those that are only alike."""
    found = store.open_memory().ask("consolidate", really=not dry_run)
    if as_json:
        print_json(found)
        return
    for each in found["repeats"]:
        _list([each["deleted"]], "Would delete " if dry_run else "Deleted ")
        _list([each["kept"]], "  as a repeat of ")
    for one, other in found["alike"]:
        _list([one], "Alike, and both kept: ")
        _list([other], "  and ")
    if not any(found.values()):
        say("No entry repeats another.")


@command.command()
@click.argument("numbers", metavar="[N]...", nargs=-1, type=int)
@click.option("--document", "files", metavar="FILE", multiple=True, help="All the passages of this file.")
@click.option(
    "--older-than",
    "days",
    metavar="DAYS",
    type=click.IntRange(0, 10**5),
    help="The model's entries and the lessons that no prompt has used for DAYS.",
)
@_dry_run
@with_store
def clean(
    store: "Upkeep", numbers: tuple[int, ...], files: tuple[str, ...], days: int | None, dry_run: bool
) -> None:
    """Delete entries: by their numbers, by their document or by age."""
    if not numbers and not files and days is None:
        raise click.UsageError("Give numbers from `byleave memory search`, --document or --older-than.")
    paths, since = list(map(os.path.realpath, files)), 0 if days is None else time.time() - days * 86400
    gone = store.open_memory().ask("clean", ids=numbers, paths=paths, unused_since=since, really=not dry_run)
    lead = "Would delete " if dry_run else "Deleted "
    _list(
        [entry for entry in gone if entry["origin"] not in paths], lead, "" if paths else "None is that old."
    )
    for path in paths:
        say(f"{lead}the passages of {one_line(path)}")


def _list(entries: list[dict[str, Any]], lead: str, otherwise: str = "") -> None:
    for entry in entries:
        say(lead + one_line(entry["line"]))
    if otherwise and not entries:
        warn(otherwise)
