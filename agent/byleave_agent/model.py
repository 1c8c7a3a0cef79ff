"""Asks the model through the broker, and asks again where that may help."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from byleave._agent_lists import Models
from byleave._agent_protocol import LONGEST_WAIT_SECS, Parsed, Read, Retry, Send, Stop
from byleave.conversation import Assistant, calls_of
from byleave_agent.link import Link
from byleave_agent.providers.adapter import Adapter, Request
from byleave_agent.providers.anthropic import Anthropic
from byleave_agent.providers.errors import ModelError, StreamCut, StreamGarbled, TooLarge, Transient
from byleave_agent.providers.indirect import Indirect
from byleave_agent.providers.openai import OpenAI
from byleave_agent.providers.openai_responses import OpenAIResponses
from byleave_agent.providers.reading import read_models, read_reply
from byleave_agent.providers.refused import Refused
from byleave_agent.told import Body, ModelSetup, NoResponse, Response, Standing

ADAPTERS: dict[str, type[Adapter]] = {"messages": Anthropic, "chat": OpenAI, "responses": OpenAIResponses}


class Said(NamedTuple):
    message: Assistant
    stop: Stop
    tokens: int
    standing: Standing


class ModelClient:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._refused: dict[str, Refused] = {}

    def ask(self, endpoint: ModelSetup, request: Request, *, aside: bool) -> Said:
        """Raises ModelError. The person is not shown the reply to an `aside`, and its calls are not made."""
        refused, attempt = self._refused.setdefault(endpoint.model, Refused(endpoint.protocols)), 0
        while True:
            tools = Indirect(endpoint.provider, request.tools, only_ours=refused.schemas)
            sent = tools.request(Request(request.system, refused.strip(request.messages), request.tools))
            try:
                message, stop = self._attempt(ADAPTERS[refused.protocol](endpoint), sent, aside)
            except ModelError as error:
                self._link.exchange(Parsed("cut" if isinstance(error, StreamCut) else "error"))
                if how := refused.learn(error, sent):
                    why = f"{endpoint.model} goes on {how}, because it said: {error.complaint}"
                    self._link.send(Retry(why, 1, 1, 0))
                else:
                    attempt += 1
                    self._link.send(_retry(error, attempt, endpoint.retries))
            else:
                calls = 0 if aside else len(calls_of(message))
                reply = self._link.exchange(Parsed(stop, msgspec.to_builtins(tools.reply(message)), calls))
                return Said(reply.message, stop, reply.tokens, reply.standing)

    def _attempt(self, adapter: Adapter, request: Request, aside: bool) -> tuple[Assistant, Stop]:
        def read(enough: bool) -> Read:
            pieces = adapter.take_pieces()
            return Read(() if aside else pieces, adapter.characters, enough)

        with _exchange(self._link, adapter.endpoint, write_body(adapter, request), read) as (head, chunks):
            read_reply(adapter, head, chunks)
        return adapter.finish()


def _retry(error: ModelError, attempt: int, most: int) -> Retry:
    """Raises ModelError if it is no use."""
    if not isinstance(error, Transient) or attempt > most:
        raise error
    if (wait := error.retry_after) is None:
        wait = min(0.5 * 2.0 ** (attempt - 1), 30) * random.uniform(0.75, 1)
    if wait > LONGEST_WAIT_SECS:
        raise ModelError(f"{error} It asks for a wait of {wait:.0f} s.")
    return Retry(str(error), attempt, most, wait)


def write_body(adapter: Adapter, request: Request) -> str:
    """A file name that is not UTF-8 leaves lone surrogates in text, and providers refuse those."""
    text = json.dumps(adapter.body(request), ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "replace").decode()


def list_models(link: Link, endpoint: ModelSetup) -> Models:
    try:
        with _exchange(link, endpoint, "", lambda enough: Read(enough=enough)) as (head, chunks):
            return Models(read_models(endpoint, head, chunks))
    except ModelError as error:
        return Models(failure=str(error))


@contextmanager
def _exchange(
    link: Link, endpoint: ModelSetup, body: str, read: Callable[[bool], Read]
) -> Iterator[tuple[Response, Iterator[bytes]]]:
    """The response's head and its bytes. On leaving, the broker is told if the rest is not wanted."""
    try:
        head: Response | NoResponse = link.exchange(Send(body))
    except ValueError:  # It does not fit in a frame.
        link.exchange(Send(""))  # The broker awaits one, and refuses this.
        head = NoResponse("it exceeds the limit of 32 MiB", "too_long")
    if isinstance(head, NoResponse) and head.kind == "too_long":
        raise TooLarge(f"The conversation cannot be sent: {head.reason}.")
    if isinstance(head, NoResponse):
        raise (Transient if head.kind == "transient" else ModelError)(head.reason)
    part: Body = link.answer()

    def chunks() -> Iterator[bytes]:
        nonlocal part
        while not part.end:
            yield part.data.encode("latin-1")
            part = link.exchange(read(False))
        if part.end == "cut":
            raise StreamCut(endpoint)
        if part.end == "too_long":
            raise StreamGarbled(endpoint, "it is longer than the limit of 32 MiB")

    def leave() -> None:
        if not part.end:
            link.exchange(read(True))

    try:
        yield head, chunks()
    except ModelError:
        leave()
        raise
    leave()
