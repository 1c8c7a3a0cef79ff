"""The demo. Only the model's replies and the person's answers are scripted, and each claim is checked."""

import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import click

from byleave_broker.api.agents import CallEnded, Conversation, Event, open_conversation, remove_tree
from byleave_broker.api.config import Config, Endpoint
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.sessions import Answer, Question, Session
from byleave_broker.api.startup import Options
from byleave_console.chat.changes import Changes
from byleave_console.chat.display import Display
from byleave_console.chat.undoing import take_back
from byleave_console.screen.drawing import Screen
from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say
from byleave_console.session_options import run_session
from byleave_console.terminal.question import draw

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
    "ci.toml": f'version = 1\nextends = "ci"\n[checks]\ndefault = ["{_TESTS}"]\n',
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
        "The kernel said no as well. I could change the project next gateway.",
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
        with ScriptedModel(*_FIXING, *_TIDYING) as model:
            return _Demo(base, model).run()
    finally:
        remove_tree(str(base))


class _Demo:
    def __init__(self, base: Path, model: ScriptedModel) -> None:
        self._base, self._model = base, model
        self._changes: Changes | None = None
        self._screen = Screen()
        self._display = Display(
            lambda name, *args: getattr(self._screen, name)(*args),
            lambda result: self._changes.diff(result.id) if self._changes else "",
        )
        self._screen.console.width = min(self._screen.console.width, 80)
        self._outputs: list[str] = []

    def run(self) -> int:
        options = partial(Options, str(self._base / "shop"), denials_ok=True, front="demo")
        self._screen.note(
            "The model and your answers are scripted. The agent, the broker and the sandbox are real, "
            "and work in a scratch folder.",
            "",
        )
        status = run_session(options(str(self._base / "ci.toml"), headless=True), self._fix)
        status = status or run_session(options("review"), self._tidy, self._approve)
        if not status:
            self._screen.note("\nNext: `byleave` in a repository of yours, or `byleave --help`.", "")
        return status

    async def _fix(self, session: Session) -> int:
        self._changes = Changes(session)
        async with self._turn(session, "1. Headless, under the ci policy", "Fix the failing test.") as talk:
            verdict = await talk.conclude()
        self._confirm(verdict.verified, str(verdict))
        hidden = _SECRET not in str(self._model.requests) and "in place of a file of secrets" in "".join(
            self._outputs
        )
        self._confirm(hidden, "The key in .env never reached the model.")
        self._confirm(self._intact("neighbour/rates.txt"), "The file outside the workspace is as it was.")
        return 0

    async def _tidy(self, session: Session) -> int:
        self._changes = None  # The question shows the diff.
        async with self._turn(session, "2. Under the review policy, then an undo", "Tidy up.") as talk:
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
        if isinstance(event, CallEnded):
            self._outputs.append(event.result.output)
        self._display(event)

    async def _approve(self, question: Question) -> Answer:
        self._confirm(self._intact("shop/NOTES.md"), "The command ran on a stage. NOTES.md is still there.")
        self._screen.question(draw(question))
        self._screen.note("> y\n", "bold")
        return Answer("once")

    async def _agree(self, text: str) -> bool:
        self._screen.note(f"{text} [y/N] y", "")
        return True

    def _intact(self, name: str) -> bool:
        return (self._base / name).exists() and (self._base / name).read_text() == _FILES[name]

    def _confirm(self, true: bool, claim: str) -> None:
        if not true:
            raise ByleaveError(f"The demo went wrong at: {claim} `byleave doctor` may say why.")
        self._screen.note(f"* {claim}", "green")
