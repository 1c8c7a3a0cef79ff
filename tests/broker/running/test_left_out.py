"""A run of tests says which of them the policy hid from it."""

import json

import pytest

from byleave_broker.running.test_runners import runs_tests

PASSING = "def test_it(): assert 1\n"
FAILING = "def test_it(): assert 0\n"
SAID = "Tests in tests/private were left out"


@pytest.fixture(autouse=True)
def without_our_plugins(project):
    """The jobs' pytest is ours, whose plugins take most of its start."""
    project.write("pytest.ini", "[pytest]\naddopts = --disable-plugin-autoload\n")


@pytest.fixture
def suite(project):
    project.write("tests/test_open.py", PASSING)
    project.write("tests/private/test_closed.py", FAILING)
    return project


def denying(project, *paths, preset="dev", more=""):
    return project.policy(f"[deny]\nread = {json.dumps(paths)}\n{more}", preset)


def left_out(result):
    paths = result["data"].get("tests_left_out", [])
    assert bool(paths) == any("were left out" in note for note in result["notes"])
    return paths


@pytest.mark.parametrize(("host", "preset"), [("full", "dev"), ("full", "review"), ("container", "dev")])
def test_the_result_says_so_however_the_tests_are_started(suite, host, preset):
    suite.write("Makefile", "all:\n\t@pytest -qq\n")
    suite.write("go.sh", "python -m pytest -q")
    with suite.on(host).batch("--policy", denying(suite, "tests/private", preset=preset)) as batch:
        for command in ("pytest -q > /dev/null", "make", "sh go.sh"):
            result = batch.bash(command)
            assert (result["status"], left_out(result)) == ("ok", ["tests/private"]), result
        assert result["notes"][0].startswith(SAID)
        for command in ("ls", "echo 3 passed", "grep pytest go.sh", "python -c 'print(1)'"):
            assert left_out(batch.bash(command)) == []


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_denied_file_and_many_denied_folders_are_passed_over_and_named(project, host):
    project.write("tests/test_open.py", PASSING)
    project.write("tests/test_closed.py", FAILING)
    for number in range(150):
        project.write(f"tests/{number}/private/test_{number}.py", FAILING)
    policy = denying(project, "tests/*/private", "tests/test_closed.py")
    result = project.on(host).call("bash", policy, command="pytest -q")
    assert (result["status"], "1 passed" in result["output"]) == ("ok", True), result["output"]
    assert (len(left_out(result)), "tests/test_closed.py" in left_out(result)) == (151, True)
    assert "and 141 more" in result["notes"][0]


def test_only_what_holds_tests_is_named(project):
    holding = {
        "go": "go/sum_test.go",
        "web": "web/deep/sum.spec.ts",
        "tests/cases": "tests/cases/1.json",
        "odd": "odd/check_sums.py",
    }
    for path in holding.values():
        project.write(path, FAILING)
    for path in (".ssh/id_rsa", "tests/.env", "tests/certs/a.pem", "data/rows.json", "lib/sums.py"):
        project.write(path, "x = 1")
    project.write("lib/node_modules/dep/a.test.js", "")
    policy = denying(project, *holding, ".ssh", "tests/certs", "data", "lib")
    assert left_out(project.call("bash", policy, command="python -m unittest")) == sorted(holding)


def test_tests_that_were_granted_to_the_call_are_not_named(suite):
    policy = suite.policy('[ask]\nread = ["tests/private"]\n[grant]\nread = ["tests/private"]', "dev")
    with suite.batch("--policy", policy) as batch:
        assert left_out(batch.bash("pytest -q")) == ["tests/private"]
        result = batch.bash("pytest -q", needs={"read": ["tests/private"]})
        assert ("1 failed" in result["output"], left_out(result)) == (True, [])


@pytest.mark.parametrize("host", ["full", "container"])
def test_run_validate_and_every_report_say_so(suite, host):
    suite.write("quiet.sh", "pytest > /dev/null")
    policy = denying(suite, "tests/private", more='[checks]\ndefault = ["sh quiet.sh"]')
    assert SAID in suite.on(host).run("run", "--policy", policy, "--", "pytest", "-q").stderr
    done = suite.run("validate", "run", "--policy", policy)
    assert done.stdout == "pass  default: sh quiet.sh (c2), with tests left out: tests/private\n"
    for form in ("text", "markdown", "html", "junit"):
        assert "with tests left out: " in suite.run("report", "--format", form).stdout, form


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        *((each, True) for each in ("uv run --frozen pytest", "tox -e py", "CI=1 npx vitest run", "npm t")),
        *((each, True) for each in ("cd a && go test ./...", "make -j4 check", "./scripts/run-tests.sh")),
        *(
            (each, True)
            for each in ("timeout 60 .venv/bin/python -m pytest", "npm run test:unit", "cargo test")
        ),
        *((each, True) for each in ("bundle exec rspec", "python manage.py test", "bash -c 'pytest -q'")),
        *(
            (each, False)
            for each in ("pip install pytest", "uv add pytest", "test -e a", "cat tests/test_a.py")
        ),
        *((each, False) for each in ("make", "cargo check", "git commit -m 'test it'", "mkdir tests", "")),
        *((each, False) for each in ("ruff check tests", "./latest.sh", "uv run ruff check tests")),
    ],
)
def test_a_command_that_runs_tests_is_known_by_its_words(command, runs):
    assert runs_tests(command, "") is runs
