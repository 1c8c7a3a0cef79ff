"""A job cannot make a protected path, even for a moment, by changing a call's meaning while it is held."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RACER = Path(__file__).with_name("racer.py")


@pytest.mark.parametrize("host", ["full", "container"])
def test_no_race_makes_a_protected_name(project, host):
    project.on(host)
    for top in (project.root, project.outside):
        for name in ("harbour", ".vscode"):
            (top / name).mkdir()
    shutil.copy(RACER, project.root)
    control = json.loads(subprocess.check_output([sys.executable, RACER], cwd=project.outside))
    result = project.call("bash", command="python3 racer.py")
    raced = json.loads(result["output"])
    assert all(counts["protected"] for counts in control.values()), control
    assert all(counts["innocent"] and counts["refused"] for counts in raced.values()), raced
    assert [counts["protected"] for counts in raced.values()] == [0, 0, 0]
    assert ".vscode/tasks.json" in [denial["resource"] for denial in result["denials"]]
