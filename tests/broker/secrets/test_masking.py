"""Secret values in what leaves the broker, from end to end."""

import io
import os
import subprocess
import tarfile

import pytest

from byleave_broker.secrets.known import NOTE
from support.project import Batch
from support.terminal import Screen

TOKEN = "q7Zr4Lw9Xk2Vb8Nm"
ENV = "DB_PASS=long-enough-value\nADMIN_PASSWORD='two words'\nPW=hunter2\nNODE_ENV=development\nPORT=3000\n"
MASKED = "DB_PASS=[secret]\nADMIN_PASSWORD='[secret]'\nPW=[secret]\nNODE_ENV=development\nPORT=3000\n"
LOGIN = "def login(user, password):\n    pass\n"
REVEAL = '[secrets]\nreveal = [".env"]'

pytestmark = pytest.mark.parametrize("host", ["full", "container"])


@pytest.fixture(autouse=True)
def _on_host(project, host):
    project.on(host)


def ledger(project):
    return b"".join(path.read_bytes() for path in project.base.glob("byleave/state/*/ledger.db*")).decode(
        "latin-1"
    )


def test_weak_values_are_masked_only_for_the_job_that_a_template_gives_them(project):
    project.write(".env", ENV)
    project.write("t.sh", "cat .env")
    rules = '[[template]]\nname = "t"\nmatch = "sh t.sh"\nreveal = [".env"]'
    with project.batch("--policy", project.policy(rules, "dev")) as batch:
        given = batch.bash("sh t.sh")
        assert "hunter2" not in ledger(project)
        other = batch.bash("echo two words")
    assert (given["output"], given["notes"]) == (MASKED, [NOTE])
    assert (other["output"], other["notes"]) == ("two words\n", [])


def test_a_revealed_file_is_masked_in_every_tool_and_after_it_is_rotated(project):
    project.write(".env", ENV + "POSTGRES_PASSWORD=password\n")
    project.write("login.py", LOGIN)
    project.env |= {"SHOP_PASS": "open sesame", "SHOP_MODE": "staging"}
    policy = project.policy(REVEAL + '\n[environment]\npass = ["SHOP_*"]', "dev")
    with project.batch("--policy", policy) as batch:
        assert (
            batch.bash("head -5 .env; echo $SHOP_PASS $SHOP_MODE")["output"] == MASKED + "[secret] staging\n"
        )
        read = batch.call("read", path=".env")
        assert "3\tPW=[secret]\n4\tNODE_ENV=development" in read["output"] and read["notes"] == [NOTE]
        assert "hunter2" not in batch.call("diff", old_path=".env", new_path="login.py")["output"]
        found = batch.call("grep", pattern="=password|, password")["output"].splitlines()
        assert found[:2] == [".env:6:POSTGRES_PASSWORD=[secret]", "login.py:1:def login(user, password):"]
        assert "user, password" in batch.call("read", path="login.py")["output"]
        project.write(".env", "PW=swordfish3\n")
        assert batch.bash("cat .env; echo hunter$((1+1))")["output"] == "PW=[secret]\n[secret]\n"
        job = batch.bash("cat .env; sleep 600", background=True)["job"]
        while not (page := batch.call("job_output", job=job))["output"]:
            pass
        assert page["output"] == "PW=[secret]\n" and NOTE in page["notes"]
    assert not any(value in ledger(project) for value in ("hunter2", "swordfish3", "open sesame"))


def test_run_changes_no_byte_unless_the_job_was_given_the_secret(project):
    project.write("login.py", f"{LOGIN}# {TOKEN}\n")
    project.git("add", "login.py")
    project.git("commit", "-qm", "First")
    project.write(".env", f"POSTGRES_PASSWORD=password\nAPI_TOKEN={TOKEN}\n")
    done = project.run("run", "--policy", "dev", "--", "git", "archive", "HEAD", text=False, input=b"")
    assert (done.returncode, done.stderr.count(NOTE.encode())) == (0, 0)
    assert done.stdout == subprocess.check_output(
        ["git", "archive", "HEAD"], cwd=project.root, env=project.env
    )
    assert tarfile.open(fileobj=io.BytesIO(done.stdout)).getnames() == ["login.py"]  # noqa: SIM115
    assert TOKEN not in ledger(project)
    given = project.run("run", "--policy", project.policy(REVEAL, "dev"), "--", "cat", ".env")
    assert given.stdout == "POSTGRES_PASSWORD=[secret]\nAPI_TOKEN=[secret]\n" and NOTE in given.stderr


def test_the_marker_is_never_saved_in_the_place_of_a_value(project):
    project.write(".env", f"POSTGRES_PASSWORD=password\nAPI_TOKEN={TOKEN}\n")
    source = project.write("password.py", before := f'{LOGIN}KEY = "{TOKEN}"\n# Shown as [secret].\n')
    with project.batch("--policy", "dev") as batch:
        assert "password.py" in batch.call("ls")["output"]
        read = batch.call("read", path="password.py")
        assert "user, password" in read["output"] and 'KEY = "[secret]"' in read["output"]
        assert read["notes"] == [NOTE]
        line = {"op": "replace", "line": 3, "content": 'API_KEY = "[secret]"'}
        shown = before.replace(TOKEN, "[secret]")
        for refused in (
            batch.call(
                "edit", path="password.py", snapshot_id=read["data"]["snapshot_id"], operations=[line]
            ),
            batch.call("write", path="password.py", content=shown, overwrite=True),
            batch.call("write", path="copy.py", content=shown),
        ):
            assert refused["status"] == "failed" and "in place of a secret value" in refused["output"]
        missed = batch.call("edit", path="password.py", old_string='KEY = "[secret]"', new_string="")
        assert "cannot match" in missed["notes"][0]
        assert source.read_text() == before and not os.path.exists(project.root / "copy.py")
        for allowed in (
            batch.call("edit", path="password.py", old_string="KEY =", new_string="API_KEY ="),
            batch.call("edit", path="password.py", old_string="as [secret].", new_string="as [secret] here."),
            batch.call("write", path="README", content="Values are shown as [secret].\n"),
        ):
            assert allowed["status"] == "ok"
    assert f'API_KEY = "{TOKEN}"\n# Shown as [secret] here.' in source.read_text()


def test_a_question_masks_a_credential_in_its_diff_and_no_ordinary_word(project):
    project.write(".env", f"POSTGRES_PASSWORD=password\nAPI_TOKEN={TOKEN}\n")
    source = project.write("login.py", f'{LOGIN}KEY = "{TOKEN}"\n')
    with Screen(project, "call", "--batch", "--policy", "strict", streams=["stderr"]) as screen:
        batch = Batch(screen.process)
        batch.send("edit", path="login.py", old_string="    pass", new_string="    return")
        question = screen.answer("y")
        assert batch.receive()["status"] == "ok"
    assert "user, password" in question and 'KEY = "[secret]"' in question and "are masked" in question
    assert TOKEN in source.read_text()


def test_credentials_in_a_calls_arguments_stay_out_of_the_ledger(project):
    url = "https://me:made-up-1@git.test/a?token=made-up-2"
    with project.batch("--policy", "dev") as batch:
        said = batch.bash(f"echo '{url}' 'Authorization: Bearer made-up-3' | tr ':=' '  '")
        assert said["output"].count("made-up-") == 3
        assert "made-up-4" in batch.call("exec", command="env", env={"MY_PASS": "made-up-4"})["output"]
        batch.call("write", path="remote.txt", content=url)
        batch.call("no_such_tool", url=url, headers={"X-Api-Key": "made-up-5"})
    assert (project.root / "remote.txt").read_text() == url
    assert "https://me:[secret]@git.test/a?token=[secret]" in ledger(project)
    assert "made-up-" not in ledger(project)
