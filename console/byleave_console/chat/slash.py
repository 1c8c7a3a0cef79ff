"""What each slash command does to the session. No model or tool can run one.

The line comes from the screen process, which is not trusted. So a command that changes the rules, the
grants, the model or a file runs only if the broker saw it typed, or has asked at the terminal.
"""

import json
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import to_builtins

from byleave_broker.api.agents import errands, steering
from byleave_broker.api.errors import UsageError
from byleave_broker.api.sessions import network_changes
from byleave_broker.api.workspace import entering, on_host, persons_path, shown
from byleave_console.chat import export
from byleave_console.chat.asking import own_terminal, show_styled, terminal_width
from byleave_console.chat.resuming import recall
from byleave_console.chat.reviewing import offer
from byleave_console.screen import words
from byleave_console.screen.commands import COMMANDS
from byleave_console.terminal.keys import TypedLine
from byleave_console.terminal.question import describe_scope
from byleave_console.terminal.text import one_line

if TYPE_CHECKING:
    from byleave_console.chat.interactive import Chat

Action = Callable[["Chat", str], Awaitable[None]]
_ACTIONS: dict[str, Action] = {}
_CHANGING = ("/export", "/new", "/fork", "/retry")
_CHANGING_WITH_ARGUMENT = (
    *("/add-dir", "/publish", "/policy", "/grants", "/model", "/notes", "/resume"),
    *("/correct", "/reject", "/follow-ups", "/waive"),
)
_MOST_LISTED = 15
_MOST_ARGUMENT = 4096


def _command(name: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        _ACTIONS[name] = action
        return action

    return register


async def run(chat: "Chat", line: str, keys: list[str] | None) -> None:
    """`keys` are those that the broker itself saw, or None for a line from the command line."""
    spelled, *rest = line.split(maxsplit=1)
    name, argument = spelled.lower(), "".join(rest)
    if name not in COMMANDS:
        raise UsageError(f"There is no command {spelled}. /help lists them.")
    if argument and not COMMANDS[name].takes:
        raise UsageError(f"{spelled} takes nothing after it.")
    if len(argument) > _MOST_ARGUMENT:
        raise UsageError(f"{spelled} takes at most {_MOST_ARGUMENT:,} characters after it.")
    changing = name in _CHANGING or (argument and name in _CHANGING_WITH_ARGUMENT)
    if changing and keys is not None and not _spells(TypedLine(keys), name, argument):
        async with own_terminal(chat) as asker:
            if not await asker.confirm(f"Run `{one_line(f'{name} {argument}'.strip())}`?"):
                return
    await _ACTIONS[name](chat, argument)


def _spells(typed: TypedLine, name: str, argument: str) -> bool:
    """Tab may have completed the name."""
    start, _, rest = typed.text.strip().partition(" ")
    completions = [each for each in COMMANDS if each.startswith(start.lower())]
    return typed.is_entered and completions == [name] and rest.strip() == argument


def _list(chat: "Chat", lines: list[str], otherwise: str) -> None:
    chat.screen.say("\n".join(map(one_line, lines)) or otherwise)


@_command("/help")
async def _help(chat: "Chat", _: str) -> None:
    chat.screen.send("help")


@_command("/model")
async def _model(chat: "Chat", name: str) -> None:
    model = chat.conversation.model

    async def discover() -> None:
        chat.screen.note(", ".join(map(one_line, await errands.list_models(model))), "")

    if name:
        steering.use_model(chat.conversation, name)
    chat.screen.say(f"The model is {model.endpoint.model} at {model.endpoint.host}.")
    if not name:
        await chat.cancellable(discover)


@_command("/status")
async def _status(chat: "Chat", _: str) -> None:
    conversation = chat.conversation
    session, endpoint = conversation.session, conversation.model.endpoint
    await session.refresh()
    left = [f"{name} {max(0, session.budget.left(name)):g}" for name in session.budget.limits]
    rows = {
        "workspace": session.workspace,
        **({"task": session.options.task} if session.options.task else {}),
        "session": f"{conversation.id} ({session.id} in the ledger)",
        "model": f"{endpoint.model} at {endpoint.host}",
        "policy": f"{session.policy.preset}; sandbox tier {session.tier}",
        "context": f"{conversation.context_tokens:,} of {endpoint.context_tokens:,} tokens at the last reply",
        "spent": words.spending(to_builtins(conversation.usage), conversation.cost_usd),
        "budget": f"{', '.join(left)} left" if left else "none",
        **({"waiting": "see /follow-ups"} if conversation.has_follow_ups else {}),
        "checks": str(await conversation.verification.result()),
    }
    chat.screen.send("rows", [f"{label:11}{one_line(text)}" for label, text in rows.items()])
    if todo := conversation.transcript.duties.todo:
        chat.screen.say(todo)


@_command("/policy")
async def _policy(chat: "Chat", preset: str) -> None:
    from byleave_policies import presets
    from byleave_policies.errors import suggestion
    from byleave_policies.load import writing

    session = chat.conversation.session
    if preset.lower() in presets.NAMES:
        await session.rules.use_preset(preset.lower())
        chat.screen.say(
            f"The preset is {session.policy.preset} for this run. Your rules and grants still apply."
        )
    elif preset:
        raise UsageError(f"There is no preset `{preset}`. {suggestion(preset, presets.NAMES)}")
    elif problem := await session.refresh():
        raise UsageError(f"Every call is denied until the policy is fixed. {problem}")
    else:
        chat.screen.say(writing.merged(session.policy, preset_rules=False).rstrip())
        for warning in session.rules.warnings:
            chat.screen.note(one_line(warning))


@_command("/grants")
async def _grants(chat: "Chat", rest: str) -> None:
    grants = chat.conversation.session.grants
    numbered = {str(number): scope for number, scope in enumerate(grants.scopes, 1)}
    match rest.split():
        case []:
            lines = [f"{n}. {describe_scope(scope).removeprefix('would ')}" for n, scope in numbered.items()]
            _list(chat, lines, "Nothing is granted.")
        case ["revoke", which] if which in (*numbered, "all"):
            chosen = list(numbered.values()) if which == "all" else [numbered[which]]
            for scope in chosen:
                steering.revoke(chat.conversation, scope)
                chat.screen.say(f"Revoked: {one_line(scope.resource)}")
        case _:
            raise UsageError("Give `revoke` and a number from /grants, or `revoke all`.")


@_command("/add-dir")
async def _add_dir(chat: "Chat", folder: str) -> None:
    session = chat.conversation.session
    if not folder:
        _list(chat, list(session.policy.place.folders[1:]), "No folder is added. Name one.")
        return
    before = session.policy.place.folders
    await session.rules.add_folder(_path(folder))
    if not (new := [each for each in session.policy.place.folders if each not in before]):
        raise UsageError("That folder is part of this session already.")
    told = f"{new[0]} is added, with the workspace's rules."
    if session.options.task:
        told += " A task has no copy of it, so it can only be read."
    chat.conversation.tell_model(told)
    chat.screen.say(one_line(told))


@_command("/publish")
async def _publish(chat: "Chat", port: str) -> None:
    session = chat.conversation.session
    if not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise UsageError("Give the port of a server, from 1 to 65535.")
    if problem := await session.refresh():
        raise UsageError(problem)
    session.record("control", {"do": "publish", "port": int(port)})
    chat.screen.say(await network_changes.publish(session.runner.networks, int(port)))


@_command("/diff")
async def _diff(chat: "Chat", _: str) -> None:
    chat.screen.send("changes")


@_command("/apply")
async def _apply(chat: "Chat", _: str) -> None:
    if not chat.conversation.session.options.task:
        raise UsageError(
            "This is not a task: changes are in the workspace. `byleave --task NAME` starts one."
        )
    await chat.answer(await offer(chat.conversation, "", chat.ask, chat.screen.note))


@_command("/undo")
async def _undo(chat: "Chat", call: str) -> None:
    from byleave_console.chat.undoing import take_back

    async with own_terminal(chat) as asker:
        await take_back(chat.conversation, call or None, show_styled, terminal_width(), asker.confirm)


@_command("/compact")
async def _compact(chat: "Chat", _: str) -> None:
    if await chat.cancellable(partial(steering.compact, chat.conversation)):
        chat.screen.say("Compacted. The whole conversation stays in /export.")


@_command("/new")
async def _new(chat: "Chat", _: str) -> None:
    steering.switch(chat.conversation, None)
    chat.screen.say("This is a new conversation.")


@_command("/resume")
async def _resume(chat: "Chat", id: str) -> None:
    conversation = chat.conversation
    if id:
        saved, workspace = (
            steering.find(conversation, id),
            conversation.session.policy.place.persons_workspace,
        )
        if saved.task not in (None, conversation.store.task) and entering.has_task(
            workspace, saved.task or ""
        ):
            raise UsageError(f"It is in the task {saved.task}. To go on: byleave --resume {saved.id}")
        steering.switch(conversation, saved)
        recall(conversation, chat.screen.say, chat.screen.note)
    else:
        with steering.stored(conversation) as store:
            lines = list(map(str, store.all()[:_MOST_LISTED]))
        _list(chat, lines, "This workspace has no session yet.")


@_command("/fork")
async def _fork(chat: "Chat", _: str) -> None:
    original = chat.conversation.id
    steering.fork(chat.conversation)
    chat.screen.say(f"This is now {chat.conversation.id}. {original} stays as it was.")


@_command("/skills")
async def _skills(chat: "Chat", _: str) -> None:
    library = chat.conversation.library
    await library.load()
    listed = await errands.list_skills(library.skills.values(), chat.launch.config.disabled_skills)
    lines = [f"{skill.name}: {skill.description}" for skill in listed.skills if skill.state == "active"]
    _list(chat, [*lines, *listed.problems], "There are none. See `byleave skill list`.")


@_command("/waive")
async def _waive(chat: "Chat", argument: str) -> None:
    from byleave_console.chat.waiving import waive

    _list(chat, waive(chat.conversation, argument), "Nothing is blocking the work.")


@_command("/stop")
async def _stop(chat: "Chat", number: str) -> None:
    chat.conversation.workers.stop(number)


@_command("/mcp")
async def _mcp(chat: "Chat", _: str) -> None:
    session = chat.conversation.session

    async def listing() -> None:
        await chat.conversation.load_configured_tools()
        for server in session.configured.servers:
            prefix = f"mcp:{server}:"
            problem = await session.configured.prepare(prefix)
            names = [name.removeprefix(prefix) for name in session.tools if name.startswith(prefix)]
            chat.screen.send("rows", [one_line(f"{server}: {problem or ', '.join(names) or 'no tools'}")], 2)

    if await chat.cancellable(listing) and not session.configured.servers:
        chat.screen.say("No server is set up. Add an [mcp.NAME] table to the config.")


@_command("/notes")
async def _notes(chat: "Chat", rest: str) -> None:
    store, sources = chat.conversation.store, ["person", "model", "commands"]
    match rest.split():
        case []:
            entries = store.open_memory().ask("listing", sources=sources) if store.has_memory else []
            _list(chat, [entry["line"] for entry in entries], "There are no notes.")
        case ["delete", which] if which.isdecimal():
            store.open_memory().ask("forget", id=int(which), sources=sources)
            chat.screen.say("Deleted.")
        case _:
            raise UsageError("Give `delete` and a number from /notes.")


async def _keep(kind: str, chat: "Chat", text: str) -> None:
    conversation = chat.conversation
    if not text:
        raise UsageError("Say what the model should know from now on.")
    text = conversation.session.secrets.redact(text)
    entry = conversation.store.open_memory().ask("add", kind=kind, source="person", text=text)
    conversation.tell_model(f"The user has added to the memory: {entry['line']}")
    chat.screen.say(f"Kept. `/notes delete {entry['id']}` takes it back.")


_ACTIONS |= {"/correct": partial(_keep, "correction"), "/reject": partial(_keep, "rejected")}


@_command("/follow-ups")
async def _follow_ups(chat: "Chat", rest: str) -> None:
    follow_ups = chat.conversation.follow_ups
    match rest.split():
        case []:
            _list(chat, list(map(str, follow_ups.pending)), "No follow-up is waiting.")
        case ["cancel", which] if which in ("all", *(str(each.number) for each in follow_ups.pending)):
            cancelled = follow_ups.cancel(None if which == "all" else int(which))
            for each in cancelled:
                chat.conversation.tell_model(f"The user cancelled your follow-up {each.number}.")
            chat.screen.say(f"Cancelled {len(cancelled)} follow-up(s).")
        case _:
            raise UsageError("Give `cancel` and a number from /follow-ups, or `cancel all`.")


@_command("/retry")
async def _retry(chat: "Chat", _: str) -> None:
    from byleave_console.chat.retrying import last_prompt

    prompt, before = chat.last_turn
    if chat.conversation.transcript.saved is not before:  # Else it failed before its prompt was stored.
        prompt = last_prompt(chat.conversation)
    chat.screen.note(f"you> {one_line(prompt[:_MOST_ARGUMENT])}", "bold")
    await chat.answer(prompt)


@_command("/attach")
async def _attach(chat: "Chat", path: str) -> None:
    if not path:
        raise UsageError("Give the path of an image.")
    if await chat.cancellable(partial(steering.attach, chat.conversation, _path(path))):
        chat.screen.say("It goes with your next prompt.")


@_command("/export")
async def _export(chat: "Chat", name: str) -> None:
    conversation = chat.conversation
    saved = conversation.transcript.saved
    if not saved.length:
        raise UsageError("There is nothing to export yet.")
    path, messages = _path(name or f"byleave-{saved.id}.md"), steering.messages(conversation)
    is_json = path.lower().endswith(".json")
    text = json.dumps(export.as_json(saved, messages)) if is_json else export.as_markdown(saved, messages)
    try:
        # Never through a planted link.
        with on_host(open, path, "x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot export: {error}") from None
    chat.screen.say(f"Saved as {one_line(shown(path, conversation.session.policy.place.persons_workspace))}")


@_command("/exit")
async def _exit(chat: "Chat", _: str) -> None:
    chat.over = True


def _path(typed: str) -> str:
    """A file that is dropped on a terminal arrives in quotes."""
    return persons_path(os.path.expanduser(typed.strip("'\"")))
