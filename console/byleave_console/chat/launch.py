"""From the agent's command line to an open conversation."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from byleave_broker.api.config import Config, Endpoint, ProviderName, choose_endpoint, load_config
from byleave_broker.api.startup import Child
from byleave_broker.api.workspace import persons_path

if TYPE_CHECKING:
    from byleave_broker.api.agents import Conversation, Listener
    from byleave_broker.api.sessions import Session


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
        from byleave_broker.api.agents import open_conversation, steering

        with ExitStack() as stack:
            if self.debug:
                from byleave_console.chat.debug import debug_log

                listener = stack.enter_context(debug_log(session, self.endpoint, listener))
            async with open_conversation(session, self.config, self.endpoint, listener, self.spare) as talk:
                if self.resume is not None:
                    steering.switch(talk, steering.find(talk, self.resume))
                for path in self.attach:
                    await steering.attach(talk, persons_path(path))
                yield talk
