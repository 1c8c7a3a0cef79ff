"""The tools that only the built-in agent has. They take the same path as any other, and touch no file."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from byleave.results import Result
from byleave_broker.agent_host.instructions import Library
from byleave_broker.agent_host.store import Store
from byleave_broker.agent_host.todo import MOST_ITEMS, Item, Todo, check_order
from byleave_broker.calls.call import Call, Plan, ToolContext
from byleave_broker.calls.tool import A, Arguments, InvalidCall, Tool
from byleave_broker.sandbox.resolve import Resolver
from byleave_policies.model import Request

MOST_NOTES = 100


@dataclass(frozen=True)
class AgentTool(Tool[A]):
    act: Callable[[A], Awaitable[str]]
    """Gives the output. Raises InvalidCall or ByleaveError."""
    changes_nothing: bool = False

    @property
    def read_only(self) -> bool:
        return self.changes_nothing

    def describe(self, args: A, resolver: Resolver) -> Plan:
        async def task(call: Call, _: ToolContext) -> Result:
            try:
                return call.result("ok", await self.act(args))
            except InvalidCall as error:
                return call.result("invalid", str(error))

        return Plan(Request(self.name), task)


class TodoArguments(Arguments):
    items: list[Item] = Field(max_length=MOST_ITEMS)


class RememberArguments(Arguments):
    text: str = Field(min_length=1, max_length=500)


class ForgetArguments(Arguments):
    note: int = Field(description="The note's number.")


class SkillArguments(Arguments):
    name: str
    file: str | None = Field(None, description="Another file of the skill, relative to its folder.")


class DelegateArguments(Arguments):
    task: str = Field(min_length=1, description="The whole question: the worker knows nothing else.")


def agent_tools(
    store: Store,
    library: Library,
    redact: Callable[[str], str],
    current_todo: Callable[[], Todo],
    ask_worker: Callable[[str], Awaitable[str]],
) -> list[AgentTool[Any]]:
    async def todo(args: TodoArguments) -> str:
        check_order(args.items)
        current_todo().items = args.items
        return str(current_todo()) or "The list is empty."

    async def remember(args: RememberArguments) -> str:
        if len(store.notes()) >= MOST_NOTES:
            raise InvalidCall(f"The limit of {MOST_NOTES} notes is reached. Forget one first.")
        return f"Kept as note {store.remember(redact(' '.join(args.text.split())))}."

    async def forget(args: ForgetArguments) -> str:
        if not store.forget(args.note):
            raise InvalidCall(f"There is no note {args.note}.")
        return "Forgotten."

    async def skill(args: SkillArguments) -> str:
        return await library.skill_text(args.name, args.file)

    async def delegate(args: DelegateArguments) -> str:
        return await ask_worker(args.task)

    return [
        AgentTool("todo", "Replace your to-do list. Use it for work of several steps.", TodoArguments, todo),
        AgentTool(
            "remember",
            "Keep one lasting fact about this project for later sessions. The person can read your notes.",
            RememberArguments,
            remember,
        ),
        AgentTool("forget", "Delete a note that is no longer true.", ForgetArguments, forget),
        AgentTool("skill", "Load a skill's instructions by name.", SkillArguments, skill, True),
        AgentTool(
            "delegate",
            "Give a question about the repository to a worker that can only read and search, and get its "
            "findings. Use it when the search would fill your context. Several can run side by side.",
            DelegateArguments,
            delegate,
            True,
        ),
    ]
