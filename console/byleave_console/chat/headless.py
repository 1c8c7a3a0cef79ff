"""`byleave -p`: one turn with nobody to ask. The answer goes to stdout, and all else to stderr."""

import os
import sys
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from byleave_broker.api import errors
from byleave_broker.api.errors import UsageError
from byleave_console.chat.launch import Launch
from byleave_console.screen import words
from byleave_console.terminal.text import one_line, print_json, say, warn

if TYPE_CHECKING:
    from byleave_broker.api.agents import Conversation, Done, Event
    from byleave_broker.api.sessions import Session

_MOST_SHOWN = 200


class Progress:
    """Says on stderr what happens, and keeps the calls for `--json`."""

    def __init__(self) -> None:
        self.calls: list[dict[str, Any]] = []

    def __call__(self, event: "Event") -> None:
        from byleave_broker.api.agents import CallEnded, Notice, Retry

        if isinstance(event, Notice):
            warn(event.text)
        elif isinstance(event, Retry):
            warn(words.retrying(event.reason, event.attempt, event.of, event.wait_secs))
        elif isinstance(event, CallEnded):
            result = event.result
            subject = one_line(words.key_arguments(result.tool, event.args)[:_MOST_SHOWN])
            lead = f"{event.worker}: " if event.worker else ""
            line = f"{lead}{one_line(result.tool)} {subject}".strip()
            warn(f"{line} ({words.ending(result) or 'ok'})")
            kept = ("id", "tool", "status", "exit_code", "denials", "changes")
            self.calls.append({name: value for name, value in result.to_json().items() if name in kept})


async def work(launch: Launch, session: "Session") -> int:
    progress = Progress()
    async with launch.open(session, progress) as conversation:
        if launch.require_checks and not conversation.verification.commands:
            verdict = await conversation.verification.result()
            raise errors.UsageError(f"--require-checks cannot be met: {verdict.reason}")
        reply: Done | None = None
        failure: errors.ByleaveError | None = None
        try:
            conversation.offer_follow_ups()
            reply = await conversation.say(launch.prompt)
            while conversation.has_follow_ups and reply.stop == "end":
                from byleave_console.chat.waking import take_next

                reply = await take_next(conversation, reply)
        except errors.ByleaveError as error:
            reply, failure = None, error
        outcome = await _outcome(launch, conversation, reply, failure)
    if launch.as_json:
        print_json(outcome | {"calls": progress.calls})
    elif outcome["text"]:
        say(outcome["text"])
    sys.stdout.flush()
    if isinstance(failure, errors.BudgetSpent):
        raise failure
    if outcome["error"]:
        warn(outcome["error"])
    return int(outcome["exit_status"])


async def _outcome(
    launch: Launch, conversation: "Conversation", reply: "Done | None", failure: errors.ByleaveError | None
) -> dict[str, Any]:
    session, verdict = conversation.session, await conversation.verification.conclude()
    error = session.secrets.redact(str(failure)) if reply is None else words.CUT_SHORT.get(reply.stop, "")
    if launch.require_checks and not verdict.verified:
        error = error or str(verdict)
    elif conversation.verification.changed or verdict.verified or conversation.verification.holds():
        warn(str(verdict))
    if (task := session.options.task) and await conversation.verification.has_unseen_changes():
        # Such advice is for a person at a terminal. A CI job may throw the task away before its log is read.
        advice = f" See `byleave task diff {task}`, then `task apply`." if sys.stderr.isatty() else ""
        warn(f"The changes are in the task {task}.{advice}")
    stored = conversation.id if conversation.transcript.saved.length else None
    usage = to_builtins(conversation.usage)
    warn(words.spending(usage, conversation.cost_usd) + (f"; session {stored}" if stored else ""))
    return {
        "session": stored,
        "task": task,
        "text": reply.text if reply else "",
        "stop": reply.stop if reply else "error",
        "error": error or None,
        "exit_status": session.exit_status(failure.status if failure else int(bool(error))),
        "verified": verdict.verified,
        "verdict": verdict.reason,
        "usage": usage,
        "cost_usd": conversation.cost_usd,
    }


_MOST_STDIN = 8 << 20


def headless_prompt(given: tuple[str, ...]) -> str:
    """The words. Standard input takes the place of a last `-`, or of no words."""
    prompt = " ".join(given)
    if given[-1:] in ((), ("-",)):
        data = b"" if os.isatty(0) else sys.stdin.buffer.read(_MOST_STDIN)
        prompt = "\n\n".join(filter(None, (" ".join(given[:-1]), data.decode("utf-8-sig", "replace"))))
    if not prompt.strip():
        raise UsageError('There is no prompt. Try `byleave -p "Fix the failing test"`, or `byleave --help`.')
    return prompt
