"""What the first release stored still opens, whole.

It made the archive in /var/opt: a trusted policy, `rm old.txt` answered with "always", and a
conversation that kept a note and edited prices.txt. Stored data names its workspace, so each command
here gets a mount namespace with the unpacked archive in that place.
"""

import json
import subprocess
from pathlib import Path

import pytest

from support.model import Say, ScriptedModel

HEAD = "7515838ba458ea83540168b3affddb8119bf21e3914224f93e1048e5bac21c3a"
ENTER = 'mount --bind "$0" /var/opt && cd /var/opt/shop && exec "$@"'


@pytest.fixture
def said(project):
    archive = Path(__file__).with_name("first-release.tar.xz")
    subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", project.outside], check=True)
    project.program = ["unshare", "-rm", "sh", "-c", ENTER, str(project.outside), *project.program]
    project.env |= {"HOME": "/var/opt/home", "BYLEAVE_HOME": "/var/opt/byleave"}

    def run(*words):
        done = project.run(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_ledger_conversation_and_notes_go_on(said):
    assert "19 rows" in said("audit", "verify", "--head", HEAD)
    assert "deleted old.txt" in " ".join(said("log", "--all").split())
    with ScriptedModel(Say("Done.")) as model:
        said("-p", "Go on.", "--continue", *model.flags())
    sent = model.requests[0].body
    for words in ("Raise the price of pears.", "pear 3", "A pear now costs 4."):
        assert words in str(sent["messages"])
    assert "Prices are in euros." in str(sent["system"])
    assert "19 rows" not in said("audit", "verify", "--head", HEAD)
    assert json.loads(said("sessions", "notes", "--json")) == [{"id": 1, "text": "Prices are in euros."}]
    assert said("memory", "search", "price").startswith("[note 1, written by the model, ")
    assert said("sessions", "notes", "--delete", "1") == said("memory", "search") == ""


def test_an_old_quarantine_stays_and_is_pointed_to(said, project):
    [state] = project.outside.glob("byleave/state/*/undo.db")
    (moved := state.with_name("quarantine") / "c1/.envrc").parent.mkdir(parents=True)
    moved.write_text("mine")
    assert f"aside to /var/opt/byleave/state/{state.parent.name}/quarantine." in said("storage", "status")
    said("storage", "cleanup", "--all", "--apply")
    assert moved.read_text() == "mine"


def test_trust_grants_and_undo_data_hold(said, project):
    calls = ['bash={"command": "rm old.txt"}', 'write={"path": "prices.txt", "content": ""}']
    calls += ['bash={"command": "rm prices.txt"}']
    found = json.loads(said("preflight", "--json", *(f"--operation={call}" for call in calls)))
    assert [each["current_decision"] for each in found["operations"]] == ["allow", "allow", "ask"]
    said("undo", "--yes")
    said("undo", "--yes")
    assert (project.outside / "shop/prices.txt").read_text() == "pear 3\n"
    assert (project.outside / "shop/old.txt").read_text() == "Kept for undo.\n"
