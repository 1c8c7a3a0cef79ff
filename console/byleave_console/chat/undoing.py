"""Undo in a conversation. It never overwrites a later edit; `byleave undo` can."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TYPE_CHECKING

import trio

from byleave_broker.agent_host.conversation import Conversation
from byleave_broker.changes.undo import undo
from byleave_broker.changes.undo.store import Store
from byleave_console.terminal.text import one_line

if TYPE_CHECKING:
    from byleave_console.chat.screen import Screen

_MOST_ROWS = 20
_DIFF_LINES = 60
_VERBS = {"added": "restore", "modified": "revert", "deleted": "remove"}


async def take_back(
    conversation: Conversation, call: str | None, screen: "Screen", confirm: Callable[[str], Awaitable[bool]]
) -> None:
    session = conversation.session
    with closing(Store(session.workspace)) as store:
        plan = undo.plan(store, call)
        edits, report = plan.sparing_later_edits(), undo.report(plan, session.workspace)
        changes = undo.changes(edits, session.workspace)
        screen.note(f"Undo {plan.record.id}: {one_line(plan.record.what[:200])}", "bold")
        screen.diff(session.secrets.redact(undo.diff(store, edits)), _DIFF_LINES)
        for rows in (
            [f"{_VERBS[each['kind']]:9}{each['path']}" for each in changes],
            [f"keep     {path}, which was edited later" for path in report["later_edits"]],
            [f"cannot   {each['what']}: {each['why']}" for each in report["cannot_restore"]],
            [f"note     {note}" for note in report["notes"]],
        ):
            more = [f"and {len(rows) - _MOST_ROWS} more"] * (len(rows) > _MOST_ROWS)
            screen.rows(f"  {one_line(row)}" for row in (*rows[:_MOST_ROWS], *more))
        if not edits and not plan.later:
            undo.pass_over(store, plan)
        if not edits or not await confirm("Undo it?"):
            screen.note("Nothing was changed.", "")
            return
        redo = await trio.to_thread.run_sync(undo.carry_out, store, plan.record, edits)
    conversation.undone(plan.record.id, [each["path"] for each in changes])
    screen.note(f"Undone. /undo {redo} takes this back.", "")
