"""The commands that the person can type in place of a prompt. No model or tool can run one."""

import json
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from byleave.conversation import text_of
from byleave_broker.base.errors import UsageError
from byleave_broker.base.paths import shown
from byleave_console.chat import export, words
from byleave_console.terminal.question import describe_scope
from byleave_console.terminal.text import one_line, say

if TYPE_CHECKING:
    from byleave_console.chat.interactive import Chat

Action = Callable[["Chat", str], Awaitable[None]]
_COMMANDS: dict[str, tuple[str, Action]] = {}
_MOST_LISTED = 15
_RECALLED = 600
_NARROW = 50
_KEYS = """\
Enter sends. Alt+Enter, or \\ and Enter, starts a new line. Up recalls a prompt.
During a turn, type to add a message; Esc or Ctrl+C cancels. Ctrl+D exits."""


def _command(name: str, takes: str = "") -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        _COMMANDS[name] = takes, action
        return action

    return register


def summaries() -> dict[str, str]:
    return {name: action.__doc__ or "" for name, (_, action) in _COMMANDS.items()}


def is_command(line: str) -> bool:
    """`/etc/hosts is wrong` is a prompt."""
    return re.match(r"/[A-Za-z]+(\s|$)", line) is not None


async def run(chat: "Chat", line: str) -> None:
    name, *rest = line.split(maxsplit=1)
    if name.lower() not in _COMMANDS:
        raise UsageError(f"There is no command {name}. /help lists them.")
    takes, action = _COMMANDS[name.lower()]
    if rest and not takes:
        raise UsageError(f"{name} takes nothing after it.")
    await action(chat, "".join(rest))


def recall(chat: "Chat") -> None:
    """Remind the person where a stored conversation stands."""
    transcript = chat.conversation.transcript
    say(f"Resumed {one_line(str(transcript.saved))}")
    if last := next(filter(None, map(text_of, reversed(transcript.messages))), ""):
        chat.screen.note(("..." if len(last) > _RECALLED else "") + last[-_RECALLED:])


def _list(lines: list[str], otherwise: str) -> None:
    say("\n".join(map(one_line, lines)) or otherwise)


@_command("/help")
async def _help(chat: "Chat", _: str) -> None:
    """List the commands and keys."""
    for name, (takes, action) in _COMMANDS.items():
        usage = f"{name} {takes}"
        if chat.screen.console.width < _NARROW:
            chat.screen.rows([usage, f"  {action.__doc__}"], 2)
        else:
            chat.screen.rows([f"{usage:20}{action.__doc__}"], 20)
    chat.screen.note(_KEYS, "")


@_command("/model", "[NAME]")
async def _model(chat: "Chat", name: str) -> None:
    """List the endpoint's models, or change to one."""
    model = chat.conversation.model

    async def discover() -> None:
        chat.screen.note(", ".join(map(one_line, await model.discover())), "")

    if name:
        chat.conversation.use_model(name)
    say(f"The model is {model.endpoint.model} at {model.endpoint.host}.")
    if not name:
        await chat.cancellable(discover)


@_command("/status")
async def _status(chat: "Chat", _: str) -> None:
    """Show the session, spending, checks and to-do list."""
    conversation = chat.conversation
    session, endpoint = conversation.session, conversation.model.endpoint
    await session.refresh()
    left = [f"{name} {max(0, session.budget.left(name)):g}" for name in session.budget.limits]
    rows = {
        "workspace": session.workspace,
        "session": f"{conversation.id} ({session.id} in the ledger)",
        "model": f"{endpoint.model} at {endpoint.host}",
        "policy": f"{session.policy.preset}; sandbox tier {session.broker.cells.tier}",
        "context": f"{conversation.context_tokens:,} of {endpoint.context_tokens:,} tokens at the last reply",
        "spent": words.spending(conversation),
        "budget": f"{', '.join(left)} left" if left else "none",
        "checks": str(await conversation.gate.verdict()),
    }
    chat.screen.rows(f"{label:11}{one_line(text)}" for label, text in rows.items())
    if todo := str(conversation.transcript.todo):
        say(todo)


@_command("/policy", "[PRESET]")
async def _policy(chat: "Chat", preset: str) -> None:
    """Show the rules in force, or switch to a preset."""
    from byleave_policies import presets
    from byleave_policies.errors import suggestion
    from byleave_policies.load import writing

    session = chat.conversation.session
    if preset.lower() in presets.NAMES:
        await session.broker.reloader.use_preset(preset.lower())
        say(f"The preset is {session.policy.preset} for this run. Your own rules and grants still count.")
    elif preset:
        raise UsageError(f"There is no preset `{preset}`. {suggestion(preset, presets.NAMES)}")
    elif problem := await session.refresh():
        raise UsageError(f"Every call is denied until the policy is mended. {problem}")
    else:
        say(writing.merged(session.policy, preset_rules=False).rstrip())
        for warning in session.broker.warnings:
            chat.screen.note(one_line(warning))


@_command("/grants", "[revoke N]")
async def _grants(chat: "Chat", rest: str) -> None:
    """List what you have granted, or revoke one, or all."""
    grants = chat.conversation.session.grants
    numbered = {str(number): scope for number, scope in enumerate(grants.scopes, 1)}
    match rest.split():
        case []:
            lines = [f"{n}. {describe_scope(scope).removeprefix('would ')}" for n, scope in numbered.items()]
            _list(lines, "Nothing is granted.")
        case ["revoke", which] if which in (*numbered, "all"):
            for scope in numbered.values() if which == "all" else [numbered[which]]:
                chat.conversation.revoke(scope)
                say(f"Revoked: {one_line(scope.resource)}")
        case _:
            raise UsageError("Give `revoke` and a number from /grants, or `revoke all`.")


@_command("/diff")
async def _diff(chat: "Chat", _: str) -> None:
    """Show what each call of this run changed."""
    for call, changes in chat.changes.made.items():
        chat.screen.note(f"{call}: {one_line(', '.join(f'{c.kind} {c.path}' for c in changes[:20]))}", "bold")
        chat.screen.diff(chat.changes.diff(call))
    if not chat.changes.made:
        say("Nothing has changed.")


@_command("/undo", "[CALL]")
async def _undo(chat: "Chat", call: str) -> None:
    """Take back a call's changes; by default, the last."""
    from byleave_console.chat.undoing import take_back

    await take_back(chat.conversation, call or None, chat.screen, chat.confirm)


@_command("/compact")
async def _compact(chat: "Chat", _: str) -> None:
    """Put a summary in the place of the conversation."""
    if await chat.cancellable(chat.conversation.compact):
        say("Compacted. The whole conversation stays in /export.")


@_command("/new")
async def _new(chat: "Chat", _: str) -> None:
    """Start a new conversation, with no grants."""
    chat.conversation.switch(None)
    say("This is a new conversation.")


@_command("/resume", "[ID]")
async def _resume(chat: "Chat", id: str) -> None:
    """List stored conversations, or go on with one."""
    store = chat.conversation.store
    if id:
        chat.conversation.switch(store.find(id))
        recall(chat)
    else:
        _list(list(map(str, store.all()[:_MOST_LISTED])), "This workspace has no session yet.")


@_command("/fork")
async def _fork(chat: "Chat", _: str) -> None:
    """Go on in a copy of this conversation, with no grants."""
    original = chat.conversation.id
    chat.conversation.fork()
    say(f"This is now {chat.conversation.id}. {original} stays as it was.")


@_command("/skills")
async def _skills(chat: "Chat", _: str) -> None:
    """List the skills that the model can load."""
    library = chat.conversation.library
    await library.load()
    lines = [f"{skill.name}: {skill.description}" for skill in library.skills.values()]
    _list(lines, "There are none. A skill is a file .agents/skills/NAME/SKILL.md.")


@_command("/mcp")
async def _mcp(chat: "Chat", _: str) -> None:
    """List the configured MCP servers and their tools."""
    session = chat.conversation.session

    async def listing() -> None:
        await chat.conversation.load_extras()
        for server in session.extras.servers:
            prefix = f"mcp:{server}:"
            problem = await session.extras.prepare(prefix)
            names = [name.removeprefix(prefix) for name in session.tools if name.startswith(prefix)]
            chat.screen.rows([one_line(f"{server}: {problem or ', '.join(names) or 'no tools'}")], 2)

    if await chat.cancellable(listing) and not session.extras.servers:
        say("No server is set up. Add an [mcp.NAME] table to the config.")


@_command("/notes", "[delete N]")
async def _notes(chat: "Chat", rest: str) -> None:
    """List the model's lasting notes, or delete one."""
    store = chat.conversation.store
    match rest.split():
        case []:
            _list([f"{number}. {text}" for number, text in store.notes().items()], "There are no notes.")
        case ["delete", which] if which in map(str, store.notes()):
            store.forget(int(which))
            say("Deleted.")
        case _:
            raise UsageError("Give `delete` and a number from /notes.")


@_command("/attach", "IMAGE")
async def _attach(chat: "Chat", path: str) -> None:
    """Send an image with the next prompt."""
    if not path:
        raise UsageError("Give the path of an image.")
    if await chat.cancellable(partial(chat.conversation.attach, _path(path))):
        say("It goes with your next prompt.")


@_command("/export", "[FILE]")
async def _export(chat: "Chat", name: str) -> None:
    """Save the conversation as Markdown, or as .json."""
    conversation = chat.conversation
    saved = conversation.transcript.saved
    if not saved.length:
        raise UsageError("There is nothing to export yet.")
    path, messages = _path(name or f"byleave-{saved.id}.md"), conversation.store.messages(saved)
    is_json = path.lower().endswith(".json")
    text = json.dumps(export.as_json(saved, messages)) if is_json else export.as_markdown(saved, messages)
    try:
        with open(path, "x", encoding="utf-8", errors="replace") as file:  # Never through a planted link.
            file.write(text)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot export: {error}") from None
    say(f"Saved as {one_line(shown(path, conversation.session.workspace))}")


@_command("/exit")
async def _exit(chat: "Chat", _: str) -> None:
    """Leave. The conversation is kept."""
    chat.over = True


def _path(typed: str) -> str:
    """A file that is dropped on a terminal arrives in quotes."""
    return os.path.abspath(os.path.expanduser(typed.strip("'\"")))
