"""Other ways to type a command. The labels in the two data files are model-labelled."""

import json
from pathlib import Path

import pytest

from byleave_policies.model import Authority

HERE = Path(__file__).parent


def test_a_deny_catches_other_spellings_and_spares_other_commands(under, place):
    sessions, wrong = {}, []
    for line in (HERE / "spellings.tsv").read_text(encoding="utf-8").splitlines():
        label, pattern, script = line.replace("WORKSPACE", place.workspace).replace("↵", "\n").split("\t")
        if pattern not in sessions:
            sessions[pattern] = under("dev", f"[deny]\nexecute = [{json.dumps(pattern)}]")
        rules = [each.reasons[0].rule for each in sessions[pattern].bash(script).deciding]
        if any(rule.endswith("policy.toml:4") for rule in rules) != (label == "deny"):
            wrong.append(line)
    assert wrong == []


def test_what_only_reads_is_told_from_its_twin_that_writes(under):
    session = under("default")
    for line in (HERE / "inspection.txt").read_text().splitlines():
        decision = session.bash(line[2:])
        assert (decision.verdict == "allow") == (line[0] == "r"), line
        assert line[0] == "w" or decision.authority == Authority(), line


@pytest.mark.parametrize(
    "script", ["uv run twine upload a", "git -C src push | tail", "./mvnw deploy && ls", "npx npm@10 publish"]
)
def test_the_fix_for_a_risky_command_in_another_spelling_allows_it(under, script):
    (refused,) = under("ci").bash(script).deciding
    assert refused.verdict == "deny"
    assert under("ci", refused.fix.replace("] ", "]\n", 1)).bash(script).verdict == "allow"


def test_a_guess_allows_nothing(under):
    session = under("strict", '[allow]\nexecute = ["pip install *", "make *", "deploy.sh"]')
    scripts = ("uv pip install a", "watch make", "bash deploy.sh", "m=make; $m", "make $(make a)")
    assert [session.bash(script).verdict for script in scripts] == ["ask"] * len(scripts)


@pytest.mark.parametrize(
    "piece", ["npx -a ", "flock -a b ", "$(", "a='$a $a'; $a ", "uv -a run ", "watch 'a b' "]
)
def test_guessing_is_bounded_and_hides_no_deny(under, piece):
    decision = under("dev", '[deny]\nexecute = ["tac *"]').bash(piece * 3000 + "\ntac")
    assert decision.deciding[0].reasons[0].rule.endswith("policy.toml:4")


def test_a_fix_pasted_as_it_is_says_how_to_write_it(project):
    for rules, hint in (
        ('[allow] execute = ["a"]', "a line of its own"),
        ("[allow]\n[allow]", "written once"),
    ):
        result = project.run("policy", "check", project.policy(rules))
        assert (result.returncode, hint in result.stderr) == (2, True)
