"""The job of docs/ci.md, from its preflight to its report, and the field reports of headless runs."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.model import Say, ScriptedModel, call

PAGE = (Path(__file__).parents[3] / "docs/ci.md").read_text()
POLICY = ("--policy", "ci/policy.toml")
JOB = (*POLICY, "--pass", "ci/job.pass", "--from-ref", "refs/remotes/origin/main")
WORK = (call("write", path="CHANGES.md", content="Faster.\n"), call("bash", command="make test"))


def example(kind):
    return re.search(rf"(?ms)^```{kind}\n(.*?)^```", PAGE)[1]


def agent(project, *steps):
    with ScriptedModel(*steps, Say("Done.")) as model:
        return project.run("-p", "Bring CHANGES.md up to date", *JOB, *model.flags())


def check_out(project, origin, name):
    project.git("clone", "-q", str(origin), str(project.base / name))
    project.root = project.base / name


@pytest.mark.parametrize(("host", "tier"), [("full", "full"), ("abi4", "landlock")])
def test_a_pass_lets_the_planned_job_through_and_one_more_write_fails_it(project, host, tier):
    origin = project.on(host).root
    project.write("Makefile", "test:\n\tgrep Faster CHANGES.md > tested\n")
    project.write("ci/policy.toml", example("toml"))
    project.write("ci/plan.jsonl", example("json"))
    project.run("preflight", *POLICY, "--operations", "ci/plan.jsonl", "--out", "ci/job.pass")
    project.git("add", "-A")
    project.git("commit", "-qm", "Plan the job")

    check_out(project, origin, "runner one")
    done = agent(project, *WORK)
    assert (done.returncode, "--from-ref" in done.stderr) == (0, False), done.stderr
    assert (project.root / "tested").read_text() == "Faster.\n"
    report = project.run("report", "--check", "--json")
    found = json.loads(report.stdout)
    assert (report.returncode, found["counts"]["calls"]) == (0, {"total": 2, "ok": 2})
    assert [each["path"] for each in found["changes"]] == ["CHANGES.md", "tested"]
    assert [(each["tier"], each["status"]) for each in found["sessions"]] == [(tier, 0)]
    head = re.search(r"ledger head (\w+)", done.stderr)[1]
    (ledger,) = project.base.glob("byleave/state/*/ledger.db")
    artifact = shutil.copy(ledger, project.outside)
    assert found["head"] == head
    assert project.run("audit", "verify", "--ledger", artifact, "--head", head).returncode == 0

    edit = call("edit", path="CHANGES.md", old_string="Faster.", new_string="Faster still.")
    done = agent(
        project, call("bash", command="ls"), call("bash", command="git status"), edit, call("git_diff")
    )
    assert (done.returncode, (project.root / "CHANGES.md").read_text()) == (0, "Faster still.\n"), done.stderr

    check_out(project, origin, "runner-2")
    project.write("ci/policy.toml", 'version = 1\nextends = "ci"\n')
    done = agent(project, call("write", path="extra.txt", content="x"), *WORK)
    assert (done.returncode, '[allow] write = ["extra.txt"]' in done.stderr) == (77, True)
    assert [(project.root / name).exists() for name in ("extra.txt", "tested")] == [False, True]
    report = project.run("report", "--check", "--format", "junit")
    failed = ElementTree.fromstring(report.stdout).findall(".//testcase[failure]")
    assert (report.returncode, [each.get("name") for each in failed]) == (77, ["c1 write extra.txt"])


def test_an_ask_is_denied_unanswered_and_later_successes_do_not_hide_it(project):
    project.write("tally.py", "open('tallied', 'w')")
    policy = project.policy('[allow]\nexecute = ["seq *", "touch *"]\n[ask]\nexecute = ["tac *"]')
    with project.batch("--policy", policy) as batch:
        refused = [batch.bash(each) for each in ("python3 tally.py", "seq 3 | tac", "touch first | tac")]
        assert batch.bash("seq 2")["output"] == "1\n2\n"
    assert [(each["status"], "Nobody" in each["output"]) for each in refused] == [("denied", True)] * 3
    assert (batch.status, '[allow] execute = ["python3 tally.py"]' in batch.stderr) == (77, True)
    assert sorted(each.name for each in project.root.iterdir()) == [".git", "tally.py"]


def test_a_policy_may_waive_what_the_tier_lacks_but_only_a_trusted_one(project):
    rules = 'waive = ["network"]\n[allow]\nnetwork = ["docs.example.test"]'
    probe = ("call", "bash", '{"command": "printf ok > probe.txt"}', "--json", "--policy")
    project.on("container").write("byleave.toml", f"version = 1\n{rules}")
    assert project.run(*probe, project.policy(rules.partition("\n")[2], "dev")).returncode == 0
    assert not re.search(r"Waived +network", project.run("report").stdout)
    assert json.loads(project.run(*probe, project.policy(rules, "dev")).stdout)["tier"] == "landlock"
    assert (project.root / "probe.txt").read_text() == "ok"
    assert re.search(r"Waived +network", project.run("report").stdout)
