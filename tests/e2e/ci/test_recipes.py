"""recipes/job.py, which every recipe runs, with a scripted model and a package index on loopback."""

import io
import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.model import Say, ScriptedModel, call, tool_results
from support.origins import folder_server

RECIPES = Path(__file__).parents[3] / "recipes"
ALL_RESULTS = {"changes.patch", "ledger.db", "report.html", "report.json", "report.md", "report.xml"}
POLICY = 'version = 1\nextends = "ci"\n[deny]\nread = ["payroll"]\n[checks]\ndefault = ["sh check.sh"]\n'
PROMPT = "--model=x $(touch ran) `touch ran` 'é\"\n::error::prompt"
FIX = call("bash", command="echo 42 > answer.txt")


@pytest.fixture
def index(tmp_path):
    """Serves one wheel, and gives its URL."""
    folder = tmp_path / "index"
    folder.mkdir()
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("expected.txt", "42\n")
    (folder / "expected.whl").write_bytes(wheel.getvalue())
    with folder_server(folder) as server:
        yield f"http://localhost:{server.port}"


def start(project, model, **variables):
    """As a runner would: in the checkout, with only variables to say what to do."""
    (programs := project.base / "bin").mkdir(exist_ok=True)
    (programs / "byleave").write_text(f'#!/bin/sh\nexec {shlex.join(project.program)} "$@"\n')
    (programs / "byleave").chmod(0o755)
    env = {
        "HOME": str(project.home),
        "PATH": f"{programs}:{project.env['PATH']}",
        "ANTHROPIC_BASE_URL": model.url(),
        "ANTHROPIC_API_KEY": "key-of-the-model",
        "JOB_PROVIDER": "anthropic",
        "JOB_MODEL": "scripted",
        "JOB_PROMPT": PROMPT,
        "JOB_POLICY": "ci/policy.toml",
        "JOB_BASE": "refs/heads/base",
        "JOB_PASS": "",
        "JOB_RESULTS": str(project.outside),
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [sys.executable, "-I", RECIPES / "job.py"]
    return subprocess.Popen(command, cwd=project.root, env=env | variables, **pipes)


def job(project, *steps, **variables):
    with ScriptedModel(*steps) as model, start(project, model, **variables) as process:
        log = process.communicate()[0]
    return process.returncode, log, model.requests


def results(project):
    return {path.name for path in project.outside.iterdir()} - {"ledger.db-shm", "ledger.db-wal"}


@pytest.fixture
def checkout(project):
    """A pull request that has loosened its own policy."""
    project.write("ci/policy.toml", POLICY)
    project.write("check.sh", "cmp answer.txt deps/expected.txt\n")
    project.write(".gitignore", "deps/\n")
    project.write("answer.txt", "41\n")
    project.git("add", "-A")
    project.git("commit", "-qm", "Begin")
    project.git("branch", "base")
    project.write("ci/policy.toml", 'version = 1\nextends = "ci"\n[checks]\ndefault = ["true"]\n')
    project.git("commit", "-qam", "Loosen")
    project.write("payroll", "salaries\n")
    return project


@pytest.mark.parametrize(("host", "tier"), [("full", "full"), ("container", "landlock")])
def test_the_job_installs_works_checks_and_publishes(checkout, index, host, tier):
    fetch = (
        "import io, os, urllib.request as web, zipfile; "
        "zipfile.ZipFile(io.BytesIO(web.urlopen(os.environ['PIP_INDEX_URL'] + '/expected.whl').read()))"
        ".extractall('deps')"
    )
    (hidden := checkout.home / ".tmp").mkdir()
    status, log, requests = job(
        checkout.on(host),
        call("bash", command="cat deps/expected.txt; env"),
        FIX,
        Say("::add-mask::42"),
        JOB_INSTALL=f"python3 -c {shlex.quote(fetch)}\necho '::error::install' >&2",
        PIP_INDEX_URL=index,
        GITHUB_ACTIONS="true",
        TMPDIR=str(hidden),
    )
    assert (status, results(checkout)) == (0, ALL_RESULTS), log
    assert "task diff" not in log and "task apply" not in log
    assert ("/byleave-copies/" in log) == (tier == "landlock")
    assert not [*hidden.iterdir(), *checkout.home.glob("byleave-copies/*")]
    assert json.dumps(PROMPT) in json.dumps(requests[0].body["messages"])
    (seen,) = tool_results(requests[1])
    first, *between, last = log.splitlines()
    token = re.fullmatch(r"::stop-commands::(\w{32})", first)[1]
    assert (last, {"::add-mask::42", "::error::install"} <= set(between)) == (f"::{token}::", True)
    assert (seen.startswith("42\n"), token in seen, "key-of-the-model" in seen) == (True, False, False)

    report = json.loads((checkout.outside / "report.json").read_text())
    assert [each["tier"] for each in report["sessions"]] == [tier] * 3
    assert "Passed `default`: `sh check.sh`" in (checkout.outside / "report.md").read_text()
    head = re.findall(r"ledger head (\w+)", log)[-1]
    kept = checkout.run("audit", "verify", "--ledger", checkout.outside / "ledger.db", "--head", head)
    assert kept.returncode == 0
    assert checkout.git("status", "--short", "--ignored") == "?? payroll\n"
    checkout.git("apply", str(checkout.outside / "changes.patch"))
    assert checkout.git("status", "--short", "--ignored") == " M answer.txt\n?? payroll\n"
    assert (checkout.root / "answer.txt").read_text() == "42\n"


def test_only_the_install_reaches_the_index_and_a_denial_outranks_a_failed_check(checkout, index):
    reach = call("bash", command="true", needs={"network": [index.removeprefix("http://")]})
    install = "mkdir deps; echo 43 > deps/expected.txt"
    status, log, _ = job(checkout, reach, FIX, Say("Done."), JOB_INSTALL=install, PIP_INDEX_URL=index)
    assert (status, "FAIL  default: sh check.sh" in log, results(checkout)) == (77, True, ALL_RESULTS), log
    assert "+42" in (checkout.outside / "changes.patch").read_text()


def test_the_install_is_held_to_the_jobs_denies_and_its_failure_costs_no_tokens(checkout):
    status, log, requests = job(checkout, JOB_INSTALL="cat payroll")
    assert (status, "salaries" in log, requests) == (77, False, []), log
    assert "payroll" in (checkout.outside / "report.md").read_text()


def test_a_cancelled_job_publishes_what_it_has(checkout):
    def cancel(_):
        process.terminate()
        return call("bash", command="sleep 100")

    with ScriptedModel(FIX, cancel) as model, start(checkout.on("container"), model) as process:
        log = process.communicate()[0]
    assert (process.returncode, "== Checks" in log, results(checkout)) == (143, False, ALL_RESULTS), log
    assert "+42" in (checkout.outside / "changes.patch").read_text()


def test_bad_settings_are_named_before_anything_runs(checkout):
    (checkout.root / "link").symlink_to(checkout.outside)
    for variables, words in [
        ({"JOB_PROMPT": " "}, "Set JOB_PROMPT"),
        ({"JOB_RESULTS": "link"}, "new or empty folder"),
        ({"JOB_RESULTS": "ci"}, "new or empty folder"),
        ({"BYLEAVE_HOME": str(checkout.base)}, "Unset BYLEAVE_HOME"),
        ({"JOB_BASE": "refs/heads/gone"}, "Fetch it first"),
    ]:
        status, log, requests = job(checkout, **variables)
        assert (status, words in log, requests, results(checkout)) == (2, True, [], set()), log


def test_the_recipes_set_only_what_the_script_reads_and_put_no_expression_in_a_script():
    read = {f"JOB_{name}" for name in re.findall(r'"([A-Z]+)"\)', (RECIPES / "job.py").read_text())}
    for path in [*RECIPES.rglob("*.yml"), RECIPES.parent / "docs/recipes.md"]:
        assert set(re.findall(r"JOB_[A-Z]+", path.read_text())) <= read, path
    scripts = re.findall(
        r"(?m)^      run:(.*\n(?:        .*\n)*)", (RECIPES / "github/action.yml").read_text()
    )
    assert (len(scripts), "${{" in "".join(scripts)) == (3, False)
