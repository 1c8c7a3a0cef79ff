"""The analyser's process says what the analyser says, can do nothing alone, and denies a call if it fails."""

import subprocess
from contextlib import closing

import pytest

from byleave_broker.base import launch
from byleave_broker.session import shell_analyser
from byleave_broker.session.shell_analyser import ShellAnalyser
from byleave_broker.settings.policy_files import load_policy
from byleave_broker.settings.toolchains import find_place
from byleave_policies.grants import Grants
from byleave_policies.judge import judge
from byleave_policies.model import Facet, Request
from byleave_policies.shell.analyse import analyse_argv, analyse_script

SCRIPTS = (
    "cd src && grep -rn 'é\udcff' ~/notes | sort > out; for f in *.py; do wc $f; done",
    "if test -f a; then timeout 5 python -m pip install x; fi\ncat <<'EOF'\n\0\nEOF",
    "eval `rm -rf /` $'\\x41' \"",
    "sed -n 1p a; cargo test -q; uv run pytest -x; git submodule add ../b",
    "x;" * 30_000,
    "",
)


@pytest.fixture
def analyser():
    with closing(ShellAnalyser()) as analyser:
        yield analyser


def running(monkeypatch, code):
    """The next analyser runs `code` first."""
    popen = subprocess.Popen

    def changed(argv, **more):
        monkeypatch.setattr(launch.subprocess, "Popen", popen)
        before = "import os, byleave_shell.main as m; " + code
        return popen(
            [*argv[:-1], argv[-1].replace("from byleave_shell", f"{before}; from byleave_shell")], **more
        )

    monkeypatch.setattr(launch.subprocess, "Popen", changed)


def test_it_gives_the_same_analysis(analyser):
    for script in SCRIPTS:
        there = analyser(Request("bash", script=script), "/w", "/h")
        assert repr(there) == repr(analyse_script(script, "/w", "/h"))
    argv, env = ("env", "git", "-C", "a", "push"), (("A", "b"),)
    assert analyser(Request("exec", argv=argv, env=env), "/w", "/h") == analyse_argv(argv, "/w", env, "/h")


@pytest.mark.parametrize("locked", [True, False])
def test_it_can_make_a_file_only_without_the_lockdown(analyser, monkeypatch, tmp_path, locked):
    code = "real = m.analyse_argv; m.analyse_argv = lambda a, *more: os.mkdir(a[0]) or real(a, *more)"
    running(monkeypatch, code if locked else f"{code}; m.lock_down = print")
    with pytest.raises(Exception, match="no valid answer") if locked else closing(analyser):
        analyser(Request("exec", argv=(str(tmp_path / "made"),)), "/w", "/h")
    assert (tmp_path / "made").exists() != locked


@pytest.mark.parametrize(
    "answer", ["os._exit(1)", "{'commands': [{'words': 1}]}", "[]", "all(iter(object, 0))"]
)
def test_a_fault_denies_one_call(analyser, monkeypatch, tmp_path, answer):
    monkeypatch.setenv("BYLEAVE_HOME", str(tmp_path / "own"))
    (tmp_path / "work").mkdir()
    policy = load_policy(find_place(str(tmp_path / "work")), "dev")
    policy.analyse = analyser

    def verdict():
        return judge(policy, Request("exec", argv=("true",)), Grants(), Facet).verdict

    running(monkeypatch, f"m.analyse_argv = lambda *_: {answer}")
    with monkeypatch.context() as briefly:
        briefly.setattr(shell_analyser, "PATIENCE_SECS", 1)
        assert verdict() == "deny"
    assert verdict() == "allow"
