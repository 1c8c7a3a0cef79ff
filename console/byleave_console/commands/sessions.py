"""`byleave sessions`: the built-in agent's stored conversations and notes, for one workspace."""

import functools
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from byleave_broker.api.workspace import find_workspace
from byleave_console.terminal.text import one_line, print_json, say, warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_broker.api.records import Upkeep

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Sessions(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        bare = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["list", *args] if bare else args)


command = Sessions("sessions", help="List, search, fork, export and delete the agent's conversations.")


def with_store(action: Callable[..., None]) -> Callable[..., int]:
    @workspace_option
    @functools.wraps(action)
    def opened(workspace: str | None, **given: Any) -> int:
        from byleave_broker.api.records import open_conversations

        with closing(open_conversations(find_workspace(workspace))) as store:
            action(store, **given)
        return 0

    return opened


@command.command("list")
@as_json
@with_store
def list_(store: "Upkeep", as_json: bool) -> None:
    """List them, the newest first."""
    if as_json:
        print_json([each.to_json() for each in store.all()])
        return
    for each in (found := store.all()):
        say(one_line(str(each)))
    if not found:
        warn("This workspace has no session yet.")


@command.command()
@click.argument("words", nargs=-1, required=True)
@as_json
@with_store
def search(store: "Upkeep", words: tuple[str, ...], as_json: bool) -> None:
    """Find those with a message that has all the WORDS."""
    found = store.search(" ".join(words))
    if as_json:
        print_json([each.to_json() | {"excerpt": excerpt} for each, excerpt in found])
        return
    for each, excerpt in found:
        say(f"{one_line(str(each))}\n    {one_line(excerpt[:200])}")
    if not found:
        warn("No session has all those words in one message.")


@command.command()
@click.argument("id", required=False)
@as_json
@with_store
def export(store: "Upkeep", id: str | None, as_json: bool) -> None:
    """Print one as Markdown, by default the newest."""
    from byleave_console.chat import export

    saved = store.find(id)
    if as_json:
        print_json(export.as_json(saved, store.messages(saved)))
    else:
        say(export.as_markdown(saved, store.messages(saved)).removesuffix("\n"))


@command.command()
@click.argument("id", required=False)
@with_store
def fork(store: "Upkeep", id: str | None) -> None:
    """Copy one, and print the copy's id."""
    say(store.fork(store.find(id)).id)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_store
def delete(store: "Upkeep", ids: tuple[str, ...]) -> None:
    """Delete conversations. Their calls stay in the ledger."""
    for saved in [store.find(id) for id in ids]:
        store.delete(saved)
        say(f"Deleted {one_line(str(saved))}")
    store.shrink()


@command.command()
@click.option("--older-than", "days", metavar="DAYS", type=click.IntRange(0, 10**5), required=True)
@click.option("--dry-run", is_flag=True, help="Only list them.")
@with_store
def clean(store: "Upkeep", days: int, dry_run: bool) -> None:
    """Delete those that have not been used for DAYS."""
    for saved in store.all():
        if saved.updated < time.time() - days * 86400:
            if not dry_run:
                store.delete(saved)
            say(f"{'Would delete' if dry_run else 'Deleted'} {one_line(str(saved))}")
    if not dry_run:
        store.shrink()


@command.command()
@click.option("--delete", "number", metavar="N", type=int, help="Delete this note.")
@as_json
@with_store
def notes(store: "Upkeep", number: int | None, as_json: bool) -> None:
    """List what the agent has noted for later sessions."""
    if number is not None:
        store.open_memory().ask("forget", id=number, sources=["model"])
    entries = store.open_memory().ask("listing", sources=["model"]) if store.has_memory else []
    if as_json:
        print_json([{"id": entry["id"], "text": entry["text"]} for entry in entries])
        return
    for entry in entries:
        say(f"{entry['id']}. {one_line(entry['text'])}")
