import json


def test_checks_are_detected_planned_run_and_recorded(project):
    project.write("Makefile", "test:\n\t@touch ran\n")
    planned = json.loads(project.run("validate", "plan", "--policy", "strict", "--json").stdout)
    assert [each["current_decision"] for each in planned["operations"]] == ["ask"]
    assert not (project.root / "ran").exists()
    done = project.run("validate", "run", "--policy", "ci")
    assert (done.returncode, done.stdout) == (0, "pass  default: make test (c1)\n")
    head = done.stderr.split()[-1]
    assert project.run("audit", "verify", "--head", head).returncode == 0
    assert "make test" in project.run("report", "--format", "junit").stdout


def test_a_check_that_fails_or_is_denied_fails_the_run(project):
    policy = project.policy('[checks]\nquick = ["true", "false"]\nship = ["git push"]', "ci")
    quick = project.run("validate", "run", "quick", "--policy", policy, "--json")
    assert [check["passed"] for check in json.loads(quick.stdout)["checks"]] == [True, False]
    assert quick.returncode == 1
    assert project.run("validate", "run", "ship", "--policy", policy).returncode == 77
    assert project.run("validate", "run", "ship", "--policy", policy, "--denials-ok").returncode == 1


def test_no_checks_is_an_error_not_a_pass(project):
    done = project.run("validate", "run", "--policy", "ci")
    assert (done.returncode, "[checks]" in done.stderr) == (2, True)
