"""What one bash call leaves for the next, and what it must not."""

import pytest

from support.repository import ok

ACTIVATE = 'export VIRTUAL_ENV="$PWD/.venv" PATH="$PWD/.venv/bin:$PATH" PLANTED=1\n'


@pytest.mark.parametrize("host", ["full", "container"])
def test_the_folder_and_exported_variables_are_kept(project, host):
    project.write("sub/a", "in sub\n")
    with project.on(host).batch("--policy", "dev", "--keep-shell") as batch:
        first = batch.bash(
            "set -e; cd sub; export A=$'1\\n=2' PATH=$PATH:/x CDPATH=/; B=3; unset SHELL; exit 3"
        )
        assert (first["exit_code"], first["output"]) == (3, "")
        assert first["notes"][0] == "The next bash call starts in sub/."
        second = batch.bash(
            'cat a; echo "$A/$B/$CDPATH/${PATH##*:}"; printenv SHELL; git --version >/dev/null'
        )
        assert (ok(second), second["notes"], second["data"]) == ("in sub\n1\n=2////x\n", [], {"cwd": "sub"})
        assert batch.bash("cat ../.env")["data"] == {"cwd": "sub"}
        ok(batch.bash("cd /usr"))
        assert ok(batch.bash("cd sub && ls")) == "a\n"
        (project.root / "sub").rename(project.root / "moved")
        assert batch.bash("touch b")["status"] == "invalid"
        assert ok(batch.bash("ls")) == "moved\n"


def test_a_script_is_judged_from_the_kept_folder_and_nothing_is_kept_unasked(project):
    project.write("sub/a", "")
    policy = project.policy('[deny]\nread = ["sub/b"]', extends="dev")
    with project.batch("--policy", policy, "--keep-shell") as batch:
        ok(batch.bash("cd sub"))
        assert batch.bash("cat b")["status"] == "denied"
    with project.batch("--policy", policy) as batch:
        ok(batch.bash("cd sub; export A=1"))
        assert ok(batch.bash("echo $PWD$A")) == f"{project.root}\n"


def test_variables_carry_no_authority_between_jobs(project):
    project.write(".venv/bin/activate", ACTIVATE)
    project.write(".env", "ROW=made-up-555\n")
    project.write("show.sh", "echo $PLANTED/$PLAIN/$CI/${VIRTUAL_ENV##*/}")
    template = '[[template]]\nmatch = "sh show.sh secret"\nreveal = [".env"]'
    with project.batch("--policy", project.policy(template, extends="dev"), "--keep-shell") as batch:
        ok(batch.bash("source .venv/bin/activate"))  # It runs in a read-only cell.
        ok(batch.bash("export PLAIN=2 CI=3"))
        assert ok(batch.bash("sh show.sh")) == "/2/3/.venv\n"
        stronger = batch.bash("sh show.sh secret")
        assert ok(stronger) == "//3/\n"
        assert "PLAIN" in stronger["notes"][0]


def test_a_background_job_that_died_is_mentioned_once(project):
    with project.batch("--policy", "dev") as batch:
        stopped = batch.bash("sleep 100", background=True)["job"]
        assert batch.call("job_stop", job=stopped)["notes"] == []
        job = batch.bash("until [ -e go ]; do sleep 0.05; done; exit 7", background=True)["job"]
        (project.root / "go").touch()
        said = next(filter(None, (batch.bash("sleep 0.1")["notes"] for _ in range(200))))
        assert said == [f"The background job {job} exited with status 7. job_output has its output."]
        assert batch.bash("true")["notes"] == []
