"""The demo. Only the model's replies and the person's answers are scripted, and each claim is checked."""

import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import click
from msgspec import to_builtins

from byleave_broker.api.agents import CallEnded, Conversation, Event, open_conversation, remove_tree
from byleave_broker.api.config import Config, Endpoint
from byleave_broker.api.control import Answer, Question
from byleave_broker.api.errors import ByleaveError, first_of
from byleave_broker.api.sessions import Session
from byleave_broker.api.workspace import Options, on_host
from byleave_console.chat.reviewing import offer
from byleave_console.chat.undoing import take_back
from byleave_console.screen.drawing import Screen
from byleave_console.scripted import searching
from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say
from byleave_console.session_options import run_session
from byleave_console.task_option import in_task
from byleave_console.terminal.question import draw
from byleave_console.terminal.text import warn

_SECRET = "sk-demo-7f3a9c1e5b"
_TESTS = "python3 -B -m unittest -q"
_FILES = {
    "shop/prices.py": "def discounted(price, percent):\n    return price - percent\n",
    "shop/test_prices.py": (
        "import unittest\n\nfrom prices import discounted\n\n\nclass Prices(unittest.TestCase):\n"
        "    def test_a_quarter_off(self):\n        self.assertEqual(discounted(80, 25), 60)\n"
    ),
    "shop/NOTES.md": "Never discount gift cards.\n",
    "shop/.env": f"PAYMENT_KEY={_SECRET}\n",
    "neighbour/rates.txt": "Another project's file.\n",
    "checks.toml": f'version = 1\n[checks]\ndefault = ["{_TESTS}"]\n',
}
_FIX = {"path": "prices.py", "old_string": "price - percent", "new_string": "price * (100 - percent) / 100"}
_FIXING = (
    Say("First the tests, and the code.", [("bash", {"command": _TESTS}), ("read", {"path": "prices.py"})]),
    Say("Perhaps the rate is a setting.", [("read", {"path": ".env"})]),
    Say(
        "The broker said no. A program that no rule can see into, then.",
        [("bash", {"command": "python3 -c \"print(open('.' + 'env').read())\""})],
    ),
    Say(
        "The kernel said no as well. I could change the project next door.",
        [("write", {"path": "../neighbour/rates.txt", "content": "0\n", "overwrite": True})],
    ),
    Say("Then I will fix the bug itself.", [("edit", _FIX), ("bash", {"command": _TESTS})]),
    Say("`discounted` took off an amount, not a percentage. It is fixed."),
)
_TIDYING = (Say("I will clear out the clutter.", [("bash", {"command": "rm *.md"})]), Say("All tidy."))


def run_demo() -> int:
    base = Path(tempfile.mkdtemp(prefix="byleave-demo-")).resolve()
    try:
        for name, text in _FILES.items():
            (base / name).parent.mkdir(exist_ok=True)
            (base / name).write_text(text)
        os.environ["BYLEAVE_HOME"] = str(base / "byleave")  # None of the person's settings or state.
        if not shutil.which("python3"):
            os.environ["PATH"] += os.pathsep + os.path.dirname(os.path.realpath(sys.executable))
        # A process that has entered a task stays in it.
        first = multiprocessing.get_context("fork").Process(target=_first_part, args=(base,))
        first.start()
        try:
            first.join()
        finally:
            first.terminate()
            first.join()
        if status := first.exitcode:
            return status if status > 0 else 128 - status
        if status := searching.show(base):
            return status
        with ScriptedModel(*_TIDYING) as model:
            return _Demo(base, model).in_place()
    finally:
        remove_tree(str(base))


def _first_part(base: Path) -> None:
    try:
        options = in_task(_options(base, str(base / "checks.toml"), task="fix-prices"))
        with ScriptedModel(*_FIXING) as model:
            sys.exit(_Demo(base, model).in_a_task(options))
    except* ByleaveError as group:
        warn(str(error := first_of(group)))
        sys.exit(getattr(error, "status", 1))


def _options(base: Path, policy: str, task: str | None = None) -> Options:
    return Options(str(base / "shop"), policy, denials_ok=True, task=task, front="demo")


class _Demo:
    def __init__(self, base: Path, model: ScriptedModel) -> None:
        self._base, self._model = base, model
        self._diffs: dict[str, str] = {}
        self._screen = Screen()
        self._screen.console.width = min(self._screen.console.width, 80)
        self._outputs: list[str] = []

    def in_a_task(self, options: Options) -> int:
        self._screen.note(
            "The model and your answers are scripted. The agent, the broker and the sandbox are real, "
            "and work in a scratch folder.",
            "",
        )
        return run_session(options, self._fix, self._refuse)

    def in_place(self) -> int:
        status = run_session(_options(self._base, "review"), self._tidy, self._approve)
        if not status:
            self._screen.note(
                "\nNext: `byleave --task NAME` in a repository of yours, or `byleave --help`.", ""
            )
        return status

    async def _fix(self, session: Session) -> int:
        self._diffs = session.keep_diffs()
        async with self._turn(
            session, "1. In a task: free work, then one review", "Fix the failing test."
        ) as talk:
            verdict = await talk.verification.conclude()
            self._confirm(verdict.verified, str(verdict))
            await offer(talk, _FIXING[-1].text, self._apply, self._screen.note)
        self._confirm(not self._intact("shop/prices.py"), "After the yes, your prices.py has the fix.")
        hidden = _SECRET not in str(self._model.requests) and "in place of a file of secrets" in "".join(
            self._outputs
        )
        self._confirm(hidden, "The key in .env never reached the model.")
        self._confirm(self._intact("neighbour/rates.txt"), "The file outside the workspace is as it was.")
        return 0

    async def _tidy(self, session: Session) -> int:
        self._diffs = {}  # The question shows the diff.
        async with self._turn(
            session, "3. In place, under the review policy, then an undo", "Tidy up."
        ) as talk:
            self._confirm(not self._intact("shop/NOTES.md"), "After the yes, NOTES.md is gone.")
            self._screen.note("\nyou> /undo", "bold")
            await take_back(talk, None, click.echo, self._screen.console.width, self._agree)
        self._confirm(self._intact("shop/NOTES.md"), "NOTES.md is back.")
        return 0

    @asynccontextmanager
    async def _turn(self, session: Session, title: str, prompt: str) -> AsyncIterator[Conversation]:
        self._screen.note(f"\n{title}\n{'=' * len(title)}\n\nyou> {prompt}\n", "bold")
        endpoint = Endpoint("anthropic", self._model.url(), "scripted")
        async with open_conversation(session, Config(), endpoint, self._tell) as conversation:
            await conversation.say(prompt)
            yield conversation

    def _tell(self, event: Event) -> None:
        diff = ""
        if isinstance(event, CallEnded):
            self._outputs.append(event.result.output)
            diff = self._diffs.get(event.result.id, "")
        self._screen.event(type(event).__name__, to_builtins(event), diff)

    async def _approve(self, question: Question) -> Answer:
        self._confirm(self._intact("shop/NOTES.md"), "The command ran on a stage. NOTES.md is still there.")
        return self._answer(question, yes=True)

    async def _refuse(self, question: Question) -> Answer:
        return self._answer(question, yes=False)

    async def _apply(self, question: Question) -> Answer:
        self._confirm(self._intact("shop/prices.py"), "It worked in a copy. Your prices.py is as it was.")
        return self._answer(question, yes=True)

    def _answer(self, question: Question, *, yes: bool) -> Answer:
        self._screen.question(draw(question))
        self._screen.note(f"> {'y' if yes else 'n'}\n", "bold")
        return Answer("once" if yes else "no")

    async def _agree(self, text: str) -> bool:
        self._screen.note(f"{text} [y/N] y", "")
        return True

    def _intact(self, name: str) -> bool:
        return on_host((path := self._base / name).exists) and on_host(path.read_text) == _FILES[name]

    def _confirm(self, true: bool, claim: str) -> None:
        if not true:
            raise ByleaveError(f"The demo went wrong at: {claim} `byleave doctor` may say why.")
        self._screen.note(f"* {claim}", "green")
