"""When the executor is started before the command line has loaded."""

import subprocess
import sys

import pytest

from byleave_broker.api import startup
from byleave_console import cli, head_start


class Ended(Exception):
    pass


@pytest.mark.parametrize(
    ("words", "is_early"),
    [
        ("run -- true", True),
        ("run -- sh -c true", True),
        ("run --task=mend -- true", False),
        ("agent -c", False),
    ],
)
def test_it_starts_early_unless_a_task_may_be_entered(monkeypatch, words, is_early):
    def run(obj):
        raise Ended(obj)

    monkeypatch.setattr("sys.argv", ["-c", *words.split()])  # As under the launcher's `python -c`.
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr(startup, "start_executor", lambda: "the executor")
    monkeypatch.setattr(cli, "run", run)
    with pytest.raises(Ended) as ended:
        head_start.main()
    assert ended.value.args == ("the executor" if is_early else None,)


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("byleave_console.head_start, byleave_broker.api.startup", {"msgspec", "click", "trio"}),
        ("byleave_policies.command_rules", {"byleave_policies.shell.scanner"}),
    ],
)
def test_a_start_loads_nothing_before_it_is_needed(modules, absent):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert absent.isdisjoint(subprocess.check_output([sys.executable, "-I", "-c", code], text=True).split())
