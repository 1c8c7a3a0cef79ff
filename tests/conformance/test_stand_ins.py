"""A program that reads a file of secrets starts, and gets none."""

import json
from pathlib import Path

from byleave._seccomp import number_of
from support.processes import eventually

TOKEN = "tok-made-up-5551212"
NPMRC = f"registry=https://npm.example.test/\r\n//npm.example.test/:_authToken={TOKEN}\r\nfund=false\r\n"
LOAD = "import sys; print(open(sys.stdin.read().strip()).read()[::-1])"
"""It names no path, and prints backwards, so that masking by value hides nothing."""


def read_unnamed(batch, path):
    result = batch.bash(f"echo {path[::-1]!r} | rev | python3 -c {LOAD!r}")
    return result, result["output"][::-1]


def test_an_environment_file_reads_as_its_names(either):
    either.write(".env", f'\ufeffROW={TOKEN}\r\nexport KEY="line one\r\nLOOKS_LIKE_A_NAME=x"\r\n')
    with either.batch("--policy", "ci") as batch:
        for path in (".env", str(either.root / ".env")):
            result, text = read_unnamed(batch, path)
            assert (result["status"], result["denials"]) == ("ok", [])
            assert "#   ROW\n#   KEY\n" in text
            assert TOKEN not in text
            assert "LOOKS_LIKE" not in text
            assert all(line.startswith("#") for line in text.strip().splitlines())
            assert (
                'stand-in, without its values. To reveal them: [secrets] reveal = [".env"]'
                in result["notes"][0]
            )
        assert batch.bash("ls -la")["notes"] == []
    assert batch.status == 0


def test_the_older_open_call_gets_the_stand_in_too(either):
    """musl makes that call, on a processor that has it."""
    either.write(".env", f"ROW={TOKEN}\n")
    call = f"syscall({number}, " if (number := number_of("open")) >= 0 else "open("
    either.write("old.py", f"import ctypes; print(open(ctypes.CDLL(None).{call}b'.env', 0)).read()[::-1])")
    text = either.run("run", "--policy", "ci", "--", "python3", "old.py").stdout[::-1]
    assert "#   ROW\n" in text and TOKEN not in text


def test_naming_it_is_denied_and_a_deny_rule_gives_an_error(either):
    either.write(".env", f"ROW={TOKEN}\n")
    either.write("private/.env", f"ROW={TOKEN}\n")
    with either.batch("--policy", either.policy('[deny]\nread = ["private/.env"]', "dev")) as batch:
        assert batch.bash("cat .env")["status"] == "denied"
        assert batch.call("read", path=".env")["status"] == "denied"
        assert "PermissionError" in read_unnamed(batch, "private/.env")[0]["output"]


def test_a_revealed_file_has_its_values(either):
    either.write(".env", f"ROW={TOKEN}\n")
    with either.batch("--policy", either.policy('[secrets]\nreveal = [".env"]', "dev")) as batch:
        assert TOKEN in read_unnamed(batch, ".env")[1]


def test_settings_stay_readable_without_their_login(either):
    either.write("plain/.npmrc", "//npm.example.test/:_authToken=${NPM_TOKEN}\n")
    either.write(".npmrc", NPMRC)
    with either.batch("--policy", "dev") as batch:
        assert read_unnamed(batch, ".npmrc")[1].strip() == NPMRC.replace(TOKEN, "").replace("\r", "").strip()
        assert (
            batch.bash("npm config get registry --no-update-notifier")["output"]
            == "https://npm.example.test/\n"
        )
        for result in (batch.bash("cat .npmrc"), batch.call("read", path=".npmrc")):
            assert "fund=false" in result["output"]
            assert "[secret]" not in result["output"]
            assert "stand-in, without its logins" in result["notes"][0]
        wide = batch.bash("rev .npmrc", needs={"read": [".npmrc"], "write": ["."]})
        assert "eslaf=dnuf" in wide["output"]
        assert TOKEN[::-1] not in wide["output"]
        assert batch.call("edit", path=".npmrc", old_string="fund", new_string="x")["status"] == "denied"
        assert batch.bash("echo fund=false >> plain/.npmrc")["status"] == "ok"
        # A login that the person adds in place counts from the next call.
        with open(either.root / "plain/.npmrc", "a") as file:
            file.write(f"_password={TOKEN}\n")
        assert "_password=\n" in read_unnamed(batch, "plain/.npmrc")[1]
    assert (either.root / ".npmrc").read_bytes() == NPMRC.encode()


def with_logins(project):
    project.git("remote", "add", "origin", f"https://me:{TOKEN}@forge.example.test/app.git")
    project.git("config", "http.https://forge.example.test/.extraheader", f"AUTHORIZATION: basic {TOKEN}")
    project.write("a.txt", "a\n")


def test_git_works_without_the_logins_in_its_config(either):
    with_logins(either)
    with either.batch("--policy", "dev") as batch:
        assert "origin\thttps://forge.example.test/app.git (fetch)" in batch.bash("git remote -v")["output"]
        listed = batch.bash("git config --list | rev")["output"][::-1]
        assert "extraheader=\n" in listed + "\n"
        assert TOKEN not in listed
        done = batch.bash("git add -A && git commit -qm one && git switch -qc side && git status --short")
        assert (done["status"], done["output"]) == ("ok", "")
    assert either.git("log", "--format=%s", "side") == "one\n"
    assert TOKEN in either.git("remote", "-v")
    stored = b"".join(path.read_bytes() for path in (either.base / "byleave").rglob("*") if path.is_file())
    assert b"forge.example.test" in stored
    assert TOKEN.encode() not in stored


def test_a_granted_change_to_the_config_keeps_its_logins_unseen(either):
    with_logins(either)
    with either.batch("--policy", either.policy('[grant]\nwrite = [".git/config"]', "dev")) as batch:
        result = batch.bash("git config user.name Bot && git remote rename origin up && rev .git/config")
        assert result["status"] == "ok", result
        assert "toB = eman" in result["output"]
        assert TOKEN[::-1] not in result["output"]
        assert TOKEN not in read_unnamed(batch, ".git/config")[1]
        edit = batch.call("edit", path=".git/config", old_string="Bot", new_string="x")
        assert (edit["status"], TOKEN in json.dumps(edit)) == ("denied", False)
    assert either.git("config", "user.name") == "Bot\n"
    assert either.git("config", "remote.up.url") == f"https://me:{TOKEN}@forge.example.test/app.git\n"
    assert TOKEN in either.git("config", "http.https://forge.example.test/.extraheader")


def test_a_running_job_gets_a_stand_in_for_what_the_person_saves(project):
    project.write(".env", "OLD=1\n")
    script = "touch ready; until [ -e go ]; do sleep 0.02; done; for f in .env* *.pem; do rev $f; done"
    project.write("wait.sh", script)
    with project.batch("--policy", "dev") as batch:
        batch.send("bash", command="sh wait.sh")
        eventually((project.root / "ready").exists)
        project.write("draft", f"NEW={TOKEN}\n").replace(project.root / ".env")
        project.write("prod.pem", f"-----BEGIN PRIVATE KEY-----\n{TOKEN}\n")
        eventually(lambda: all(masked_in_a_cell(project.root / name) for name in (".env", "prod.pem")))
        project.write("go", "")
        output = batch.receive()["output"]
    assert "WEN   #" in output
    assert "prod.pem: Permission denied" in output
    assert TOKEN[::-1] not in output


def masked_in_a_cell(path):
    for table in Path("/proc").glob("[0-9]*/mounts"):
        try:
            if f" {path} " in table.read_text():
                return True
        except OSError:
            continue
    return False
