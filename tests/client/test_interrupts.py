import signal
import subprocess

import pytest

from byleave import _launcher

IN_A_CALLBACK = "import weakref\nweakref.finalize(set(), lambda: {})"
CTRL_C = "signal.raise_signal(signal.SIGINT)"


@pytest.mark.parametrize(
    ("loading", "status", "stdout", "last_line"),
    [
        (CTRL_C, -signal.SIGINT, "", []),
        (IN_A_CALLBACK.format(CTRL_C), 128 + signal.SIGINT, "", []),
        ("[][0]", 1, "", ["IndexError: list index out of range"]),
        (IN_A_CALLBACK.format("[][0]"), 0, "ran\n", ["IndexError: list index out of range"]),
    ],
)
def test_ctrl_c_while_a_program_loads_ends_it_quietly_and_a_bug_still_shows(
    tmp_path, monkeypatch, loading, status, stdout, last_line
):
    handler = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
    (tmp_path / "program.py").write_text(f"{handler}\n{loading}\ndef main(): print('ran')\n")
    monkeypatch.setattr(_launcher, "_INSTALLED", str(tmp_path))
    done = subprocess.run(_launcher.isolated("program"), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.splitlines()[-1:]) == (status, stdout, last_line)
