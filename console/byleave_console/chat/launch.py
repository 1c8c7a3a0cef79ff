"""From the agent's command line to an open conversation."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from byleave_broker.api.config import Config, Endpoint, ProviderName, choose_endpoint, load_config
from byleave_broker.api.errors import UsageError
from byleave_broker.api.paths import find_workspace, persons_path
from byleave_broker.api.startup import Child, Options, has_task

if TYPE_CHECKING:
    from byleave_broker.api.agents import Conversation, Listener
    from byleave_broker.api.sessions import Session

_MOST_STDIN = 8 << 20


@dataclass(frozen=True)
class Launch:
    prompt: str
    spare: Child | None
    config: Config
    endpoint: Endpoint
    resume: str | None = None
    attach: tuple[str, ...] = ()
    require_checks: bool = False
    as_json: bool = False
    debug: bool = False

    @classmethod
    def of(
        cls,
        prompt: str,
        spare: Child | None,
        *,
        provider: ProviderName | None,
        model: str | None,
        base_url: str | None,
        **flags: Any,
    ) -> Self:
        config = load_config()
        return cls(prompt, spare, config, choose_endpoint(config, provider, model, base_url), **flags)

    @asynccontextmanager
    async def open(self, session: "Session", listener: "Listener") -> AsyncIterator["Conversation"]:
        from byleave_broker.api.agents import open_conversation

        with ExitStack() as stack:
            if self.debug:
                from byleave_console.chat.debug import debug_log

                listener = stack.enter_context(debug_log(session, self.endpoint, listener))
            async with open_conversation(session, self.config, self.endpoint, listener, self.spare) as talk:
                if self.resume is not None:
                    talk.switch(talk.store.find(self.resume))
                for path in self.attach:
                    await talk.attach(persons_path(path))
                yield talk


def where_it_was(options: Options, resume: str | None) -> tuple[Options, str]:
    """The id of the conversation to go on with, and options for its task, unless they name one."""
    from byleave_broker.api.records import open_conversations

    workspace = find_workspace(options.workspace)
    with closing(open_conversations(workspace)) as store:
        saved = store.find(resume, options.task)
    if options.task is None and saved.task:
        if not has_task(workspace, saved.task):
            raise UsageError(
                f"Session {saved.id} was in the task {saved.task}, which is gone. Add --task NAME to go on "
                f"in a task. To go on in the workspace itself, start `byleave` and type /resume {saved.id}."
            )
        options = replace(options, task=saved.task)
    return options, saved.id


def headless_prompt(words: tuple[str, ...]) -> str:
    """The words. Standard input takes the place of a last `-`, or of no words."""
    prompt = " ".join(words)
    if words[-1:] in ((), ("-",)):
        data = b"" if os.isatty(0) else sys.stdin.buffer.read(_MOST_STDIN)
        prompt = "\n\n".join(filter(None, (" ".join(words[:-1]), data.decode("utf-8-sig", "replace"))))
    if not prompt.strip():
        raise UsageError('There is no prompt. Try `byleave -p "Fix the failing test"`, or `byleave --help`.')
    return prompt
