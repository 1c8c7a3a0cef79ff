"""What the checks of real clients share."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import BYLEAVE

SECRET = "hunter2-hunter2"
EDIT = {"path": "note.txt", "old_string": "old", "new_string": "new"}


def run(*argv, input=""):
    run.done = subprocess.run(list(map(str, argv)), input=input, capture_output=True, text=True, timeout=180)
    return run.done.stdout


def expect(what, holds):
    print(f"  {'ok    ' if holds else 'FAILED'} {what}")
    if not holds:
        done = run.done
        sys.exit(f"{done.args[:3]} gave {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")


SUMMARY = {"summary": "New words."}
WORK = [
    "echo $BYLEAVE_CELL > where; git add note.txt where; git commit -qm 'Say new words'",
    "cat $(echo vne. | rev); env | grep -E 'KEY|TOKEN' | rev",
    'echo "proxy $http_proxy $https_proxy $HTTPS_PROXY"',
    "cat .env",
    "touch forbidden",
]


def in_a_task(root, model, provider, *agent):
    """The model makes an edit with the agent's own tool, and runs WORK in its own shell, and hands back."""
    (root / "byleave.toml").write_text('version = 1\n[deny]\nexecute = ["touch *"]\n')
    for words in (
        "config user.name Ada",
        "config user.email ada@example.test",
        "add note.txt",
        "commit -qm A",
    ):
        run("git", *words.split())
    with model:
        said = run(BYLEAVE, "wrap", "--task", "t", "--denials-ok", *model.flags(provider), "--", *agent)
    seen = json.dumps(model.requests[-1].body)
    expect("finishes, and says how to review", "Done." in said and "task apply t" in run.done.stderr)
    expect(
        "a secret stays unread", "Denied: read .env" in seen and "#   TOKEN" in seen and SECRET not in seen
    )
    expect("only the relay has the key", "sk-scripted"[::-1] not in seen and "YEK_" in seen)
    expect("its commands have the proxy", "proxy" + " http://127.0.0.1:61128" * 3 in seen)
    expect("a rule on commands holds", "Denied: execute touch forbidden" in seen)
    expect("hand_back waits for a person", "It brings the task t into the workspace" in seen)
    expect("the original is as it was", (root / "note.txt").read_text() == "old words\n")
    expect("it tried no host", '"connection"' not in run(BYLEAVE, "log", "--json"))
    diff = run(BYLEAVE, "task", "diff", "t")
    expect(
        "the diff shows its work", "Say new words" in diff and "+new words" in diff and "forbid" not in diff
    )
    run(BYLEAVE, "task", "apply", "t", "--yes")
    expect("its commit is applied", run("git", "log", "-1", "--format=%s") == "Say new words\n")
    expect(
        "with its files",
        [(root / name).read_text() for name in ("note.txt", "where")] == ["new words\n", "1\n"],
    )


REPOSITORY = Path(__file__).resolve().parents[2]


def configure(name, text):
    (folder := Path(os.environ["BYLEAVE_HOME"], "config")).mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"version = 1\n{text}")
