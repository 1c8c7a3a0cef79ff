"""Passes and trust outlast changes to the built-in rules. The first release wrote the files in released/."""

import hashlib
import shutil
from pathlib import Path

import pytest

from byleave_broker.base.folders import config_folder, workspace_key
from byleave_broker.settings import policy_files
from byleave_policies import presets
from byleave_policies.errors import PolicyError
from byleave_policies.load import passes
from byleave_policies.load.digests import digest
from byleave_policies.load.document import parse
from byleave_policies.model import Scope

RELEASED = Path(__file__).with_name("released")
PASSES = ["readonly-plain", "strict-plain", "ci-plain", "dev-ruled", "strict-ruled"]
NOTES = Scope("read", "path", "/data/notes.txt", "path", "read")


def change_the_built_in_rules(monkeypatch):
    later = parse('version = 1\n[secrets]\npaths = ["/**/later.key"]', "later.toml", "preset")
    documents = presets.documents

    def changed(name):
        return [later, documents(name)[-1]]

    monkeypatch.setattr(presets, "documents", changed)


def adopt_the_project_rules(place):
    shutil.copy(RELEASED / "project.toml", f"{place.workspace}/byleave.toml")
    (folder := config_folder() / "workspaces").mkdir(parents=True)
    shutil.copy(RELEASED / "project.trust", folder / f"{workspace_key(place.workspace)}.trust")


@pytest.mark.parametrize("name", PASSES)
def test_a_released_pass_is_bound_to_the_project_rules_alone(place, monkeypatch, name):
    preset, kind = name.split("-")
    text = (RELEASED / f"{name}.pass").read_text()
    if kind == "ruled":
        adopt_the_project_rules(place)
    change_the_built_in_rules(monkeypatch)
    policy = policy_files.load_policy(place, preset)
    assert not policy.warnings
    assert NOTES in passes.load(text, name, policy)

    other = Path(place.home, "other.toml")
    other.write_text(f'version = 1\nextends = "{preset}"\n[allow]\nwrite = ["more"]')
    with pytest.raises(PolicyError, match="other rules"):
        passes.load(text, name, policy_files.load_policy(place, str(other)))


@pytest.mark.parametrize("added", [["a"], list("abcdefgh")])
def test_a_released_pass_outlasts_added_denies(place, added):
    adopt_the_project_rules(place)
    central = Path(place.home, "central.toml")
    central.write_text(f'version = 1\nextends = "dev"\n[deny]\nread = {added}\n[ask]\nwrite = ["z"]')
    policy = policy_files.load_policy(place, str(central))
    assert NOTES in passes.load((RELEASED / "dev-ruled.pass").read_text(), "p", policy)


THEN = '[allow]\nwrite = ["a", "b"]\n[deny]\nread = ["c", { match = "d", expected = true }]\n'


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ('"c"', '"c", { match = "e", except = ["e/f"], expected = true }', True),
        ("[deny]", '[ask]\nexecute = ["x"]\n[secrets]\npaths = ["s"]\n[deny]', True),
        ('"a", ', "", True),
        ("true", "false", True),
        ('"c", ', "", False),
        ('"c"', '{ match = "c", except = ["c/f"] }', False),
        ('"c"', '{ match = "c", expected = true }', False),
        ('"a"', '"a", "x"', False),
        ("[deny]", '[secrets]\nreveal = [".env"]\n[deny]', False),
    ],
)
def test_a_new_pass_outlasts_tighter_rules_and_no_looser_ones(under, old, new, holds):
    text = passes.dump(under("strict", THEN).policy, [NOTES])
    policy = under("strict", THEN.replace(old, new)).policy
    if holds:
        assert passes.load(text, "p", policy) == (NOTES,)
    else:
        with pytest.raises(PolicyError, match="other rules"):
            passes.load(text, "p", policy)


def test_a_new_pass_opens_under_other_built_in_rules(place, monkeypatch):
    adopt_the_project_rules(place)
    text = passes.dump(policy_files.load_policy(place, "dev"), [NOTES])
    change_the_built_in_rules(monkeypatch)
    assert passes.load(text, "p", policy_files.load_policy(place, "dev")) == (NOTES,)


def test_the_digest_that_new_passes_store_stays_the_same(place):
    adopt_the_project_rules(place)
    assert (
        digest(policy_files.load_policy(place, "dev"))
        == "bc890310b1b62345f4d46e7bb33a5a07ed3e37ccadc8c549fbc80caea81124c7"
    )


def test_the_marks_that_new_passes_store_stay_the_same(under):
    entry = b"('deny', 'read', 'c', [], False, False, False)"
    text = passes.dump(under("strict", '[deny]\nread = ["c"]').policy, [])
    assert f'allowing = ""\nstopping = "{hashlib.sha256(entry).hexdigest()[:10]}"' in text


def test_a_pass_from_a_later_release_is_refused(place):
    text = passes.dump(policy := policy_files.load_policy(place, "dev"), [NOTES])
    with pytest.raises(PolicyError, match="Version 3 is newer"):
        passes.load(text.replace("version = 2", "version = 3"), "p", policy)
