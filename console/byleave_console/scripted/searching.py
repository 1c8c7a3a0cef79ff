"""The demo's search: a failed build, a false positive and a win."""

import textwrap
from pathlib import Path

import click

from byleave_broker.api import tasks
from byleave_broker.api.config import Config, Endpoint
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.workspace import Options
from byleave_console.chat.launch import Launch
from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say
from byleave_console.search import front, record
from byleave_console.search.report import verdict

_COUNTING = """from find import find


class Counted(list):
    reads = 0

    def __getitem__(self, at):
        Counted.reads += 1
        return super().__getitem__(at)


stock = Counted(range(0, 3000, 3))
for item in {}:
    assert find(stock, item) == item // 3
print("reads:", Counted.reads)
"""
_FIND = "def find(stock, item):\n    return {}\n"
_FILES = {
    "find.py": _FIND.format("next(at for at in range(len(stock)) if stock[at] == item)"),
    "bench.py": _COUNTING.format((300, 1500, 2700)),
    "holdout.py": _COUNTING.format((33, 999, 2442)),
}
_IDEAS = {
    "Search from both ends.": _FIND.format("next(at for at in both_ends(stock"),
    "Remember the usual answers.": _FIND.format("{300: 100, 1500: 500, 2700: 900}.get(item)"),
    "It is sorted: bisect.": "import bisect\n\n\n" + _FIND.format("bisect.bisect_left(stock, item)"),
}
_TITLE = "2. A search: ideas in forks, judged by a score and a holdout"
_TYPED = """you> byleave task search quick "Read fewer items" --edit find.py --minimise \\
       --score "python3 bench.py" --holdout "python3 holdout.py" --attempts 3"""


def show(base: Path) -> int:
    (root := base / "stock").mkdir()
    for name, text in _FILES.items():
        (root / name).write_text(text)
    click.secho(f"\n{_TITLE}\n{'=' * len(_TITLE)}\n\n{_TYPED}\n", bold=True)
    search = record.Search(
        version=record.VERSION,
        task="quick",
        goal="Read fewer items",
        score_command="python3 bench.py",
        holdout_command="python3 holdout.py",
        holdout_files=[],
        edit=["find.py"],
        minimise=True,
        attempts=len(_IDEAS),
    )
    task = tasks.named(str(root), search.task)
    with ScriptedModel() as model:
        for idea, text in _IDEAS.items():
            write = ("write", {"path": "find.py", "content": text, "overwrite": True})
            model.steps += (Say(calls=[write]), Say(idea))
        launch = Launch("", None, Config(), Endpoint("anthropic", model.url(), "scripted"))
        if status := front.carry_out(task, search, Options(str(root), "default"), launch):
            return status
    click.echo(f"\n{textwrap.fill(verdict(search), 80)}")
    statuses = [each.status for each in search.candidates]
    claims = {
        "One did not compile, and one had the best score but failed the holdout.": statuses[1:3]
        == ["failed", "overfit"],
        "The model never saw the holdout.": "2442" not in (sent := str(model.requests))
        and "holdout.py" not in sent,
        "The winner waits in the task quick.": "bisect" in Path(task.tree, "find.py").read_text(),
    }
    for claim, true in claims.items():
        if not true:
            raise ByleaveError(f"The demo went wrong at: {claim} `byleave doctor` may say why.")
        click.secho(f"* {claim}", fg="green")
    return 0
