"""The notifier: a side approver of every session of this user, and a reader of their ledgers."""

import fcntl
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import httpx2
import trio
from msgspec import to_builtins

from byleave_broker.api.control import BROKEN, Answer, Link, Question, attach_beside, read_question, serve
from byleave_broker.api.errors import UsageError, first_of
from byleave_broker.api.workspace import state_folder
from byleave_console.notify import wording
from byleave_console.notify.news import News
from byleave_console.notify.services import Services
from byleave_console.notify.settings import Settings
from byleave_console.notify.telegram import Bot, Undelivered
from byleave_console.terminal.text import warn

LOOK_SECS = 1
RETRY_SECS = 60
_TIDYING_SECS = 3


class Notifier:
    def __init__(self, settings: Settings, bot: Bot | None) -> None:
        self._settings, self._bot, self._services = settings, bot, Services(settings.apprise)
        self._undelivered: dict[int, float] = {}
        """When each such question may be tried again. A session that has a terminal keeps asking."""

    async def run(self, *, waits_its_turn: bool) -> None:
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(state_folder() / "notify.lock", "wb") as lock:
            while not _take(lock.fileno()):
                if not waits_its_turn:
                    raise UsageError("Notifications are sent already, by `byleave service` or `notify run`.")
                await trio.sleep(LOOK_SECS)
            news = News()
            answers = self._bot is not None and "question" in self._settings.events
            wait_secs = (
                self._settings.delay_secs + self._bot.settings.wait_secs if self._bot and answers else 0
            )
            with attach_beside(wait_secs) as listener:
                async with trio.open_nursery() as self._nursery:
                    self._nursery.start_soon(serve, listener, self._handle)
                    if self._bot and answers:
                        self._nursery.start_soon(self._bot.take_presses)
                    warn("Sending notifications.")
                    await self._follow(news)

    async def tell(self, text: str) -> list[str]:
        """Gives a sentence for each failure."""
        failures = await self._services.send(text)
        try:
            if self._bot:
                await self._bot.send(text)
        except Undelivered as error:
            failures.append(str(error))
        return failures

    async def _announce(self, text: str, by_the_bot_too: bool) -> None:
        for failure in await (self.tell if by_the_bot_too else self._services.send)(text):
            warn(failure)

    async def _follow(self, news: News) -> None:
        while True:
            await trio.sleep(LOOK_SECS)
            for event, text in await trio.to_thread.run_sync(news.fresh, abandon_on_cancel=True):
                if event in self._settings.events:
                    self._nursery.start_soon(self._announce, text, True)

    async def _handle(self, session: Link) -> None:
        question = read_question(await session.receive())

        async def until_withdrawn() -> None:
            with suppress(*BROKEN):
                await session.receive()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_withdrawn)
            await self._put(question, session)

    async def _put(self, question: Question, session: Link) -> None:
        events, key = self._settings.events, hash((session.pid, repr(question)))
        bot = self._bot if "question" in events else None
        if key not in self._undelivered:
            await trio.sleep(self._settings.delay_secs)  # The person may answer on the terminal first.
            if "question" in events or (question.task and "task" in events):
                self._nursery.start_soon(self._announce, wording.headline(question), bot is None)
        if bot is None:
            return
        if self._undelivered.get(key, -math.inf) <= trio.current_time():
            try:
                await _ask(bot, question, session)
                return
            except* Undelivered as group:
                warn(str(first_of(group)))
                now = trio.current_time()
                self._undelivered = {k: at for k, at in self._undelivered.items() if at > now - RETRY_SECS}
                self._undelivered[key] = now + RETRY_SECS
        await _answer(session, Answer("nobody"))  # So that no session waits for a phone that never rang.


async def _ask(bot: Bot, question: Question, session: Link) -> None:
    shown = wording.in_full(question, diffs=bot.settings.diffs)
    message, ending = None, "Ended: it was answered elsewhere, cancelled or left too long."
    try:
        with bot.buttons("once", "no") if shown.is_whole else bot.buttons("no") as buttons:
            async with _with_grace():  # Or a message that is on its way would keep its dead buttons.
                message = await bot.send(shown.text, buttons)
            await buttons.pressed.wait()
        ending = f"You answered: {buttons.choice}."
        # A word with a no would go to the model.
        await _answer(session, Answer(buttons.choice, "On Telegram." if buttons.choice == "once" else ""))
    finally:
        if message is not None:
            with trio.move_on_after(_TIDYING_SECS, shield=True):
                await bot.rewrite(message, f"{shown.text}\n\n{ending}")


@asynccontextmanager
async def _with_grace() -> AsyncIterator[None]:
    """A cancellation reaches the block only after a while."""

    async def watch() -> None:
        try:
            await trio.sleep_forever()
        finally:
            scope.deadline = trio.current_time() + _TIDYING_SECS

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        with trio.CancelScope(shield=True) as scope:
            yield
        nursery.cancel_scope.cancel()


async def _answer(session: Link, answer: Answer) -> None:
    with suppress(*BROKEN):
        await session.send(to_builtins(answer))


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@asynccontextmanager
async def open_notifier(settings: Settings) -> AsyncIterator[Notifier]:
    if settings.telegram and settings.telegram.user is None:
        raise UsageError("notify.telegram.user is not set. `byleave notify whoami` finds your id.")
    async with httpx2.AsyncClient() as http:
        yield Notifier(settings, Bot(settings.telegram, http) if settings.telegram else None)
