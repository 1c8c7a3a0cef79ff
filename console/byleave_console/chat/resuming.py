"""Finds the stored conversation that `--continue` or `--resume` means, and its task."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options, entering, find_workspace
from byleave_console.terminal.text import one_line

if TYPE_CHECKING:
    from byleave_broker.api.agents import Conversation

_RECALLED = 600


def where_it_was(options: Options, resume: str | None) -> tuple[Options, str]:
    """The id of the conversation to go on with, and options for its task, unless they name one."""
    from byleave_broker.api.records import open_conversations

    workspace = find_workspace(options.workspace)
    with closing(open_conversations(workspace)) as store:
        saved = store.find(resume, options.task)
    if options.task is None and saved.task:
        if not entering.has_task(workspace, saved.task):
            raise UsageError(
                f"Session {saved.id} was in the task {saved.task}, which is gone. Add --task NAME to go on "
                f"in a task. To go on in the workspace itself, start `byleave` and type /resume {saved.id}."
            )
        options = replace(options, task=saved.task)
    return options, saved.id


def recall(conversation: "Conversation", say: Callable[[str], None], note: Callable[[str], None]) -> None:
    """Remind the person where a stored conversation stands."""
    from byleave.conversation import text_of
    from byleave_broker.api.agents import steering

    saved = conversation.transcript.saved
    say(f"Resumed {one_line(str(saved))}")
    if last := next(filter(None, map(text_of, reversed(steering.messages(conversation, saved.start)))), ""):
        note(("..." if len(last) > _RECALLED else "") + last[-_RECALLED:])
