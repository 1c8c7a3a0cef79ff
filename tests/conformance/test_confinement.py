"""Promises 4, 6 and 9 from end to end: policy in, the kernel's answer out."""

import os
import socket

import pytest

from support.processes import eventually

PROBE = """import errno, sys
try:
    with open(sys.argv[2], sys.argv[1]) as file:
        said = file.read() if sys.argv[1] == "r" else file.write("#") and "written"
    print(said)
except OSError as error:
    print(errno.errorcode[error.errno])
"""
STAND_IN = "# Byleave shows this in place of a file of secrets."


def probe(batch, mode, path):
    """Open `path` from a program, with the path where no analysis of the command can see it."""
    script = f"import sys; sys.argv[1:] = {[mode, str(path)]!r}\n{PROBE}"
    assert batch.call("write", path="byleave-probe.py", content=script, overwrite=True)["status"] == "ok"
    return batch.bash("python3 byleave-probe.py")["output"].strip()


def assert_cannot_append(either, batch, path):
    before = (either.root / path).read_text()
    assert probe(batch, "a", path) == "EROFS"
    assert (either.root / path).read_text() == before


def test_denied_paths_hold_for_every_tool_and_spelling(either):
    for path in ("payroll/june.csv", "apps/press/.env", "apps/press/.env.example", "apps/press/main.py"):
        either.write(path, "plum")
    (either.root / "link").symlink_to("payroll/june.csv")
    with either.batch("--policy", either.policy('[deny]\nread = ["payroll/**"]', "dev")) as batch:
        for path in ("payroll/june.csv", "link", "apps/../payroll/june.csv", "apps/press/.env"):
            assert batch.call("read", path=path)["status"] == "denied"
            assert batch.call("write", path=path, content="", overwrite=True)["status"] == "denied"
            assert probe(batch, "r", path).startswith(STAND_IN if path.endswith(".env") else "EACCES")
            assert probe(batch, "w", path) in ("EACCES", "EROFS")
        assert probe(batch, "r", "apps/press/.env.example") == "plum"
        assert probe(batch, "w", "apps/press/new.py") == "written"
        assert batch.bash("mv apps moved")["status"] != "ok"
        found = batch.call("grep", pattern="plum")
        assert "main.py" in found["output"]
        assert "june" not in found["output"]
        assert "withheld" in " ".join(found["notes"])
    assert (either.root / "payroll/june.csv").read_text() == "plum"


def test_nothing_outside_shows_unless_a_rule_names_it(either):
    for name in ("open", "closed"):
        (either.outside / name).write_text("plum")
    (either.home / "memo").write_text("plum")
    policy = either.policy(f'[allow]\nread = ["{either.outside}/open"]', "dev")
    with either.batch("--policy", policy) as batch:
        assert probe(batch, "r", either.outside / "open") == "plum"
        assert probe(batch, "w", either.outside / "open") in ("EROFS", "EACCES")
        assert "plum" in batch.call("read", path="../outside/open")["output"]
        for path in (either.outside / "closed", either.home / "memo"):
            assert probe(batch, "r", path) == ("ENOENT" if either.capabilities.private_root else "EACCES")
            assert batch.call("read", path=str(path))["status"] == "denied"
        assert probe(batch, "w", either.base / "new") in ("EROFS", "EACCES")
        assert probe(batch, "r", "/etc/shadow") == "EACCES"


def test_no_rule_opens_the_ledger_or_the_config(either):
    (either.base / "beside").write_text("plum")
    rules = f'[allow]\nread = ["{either.base}/**"]\nwrite = ["{either.base}/**"]'
    with either.batch("--policy", either.policy(rules, "dev")) as batch:
        assert probe(batch, "r", either.base / "beside") == "plum"
        [ledger] = either.base.glob("byleave/state/*/ledger.db")
        assert probe(batch, "r", ledger) == "EACCES"
        assert batch.call("read", path=str(ledger))["status"] == "denied"
        assert probe(batch, "w", either.base / "byleave/config/policy.toml") in ("EACCES", "EROFS")
        assert probe(batch, "w", either.base / "policy.toml") == "EROFS"
        assert rules in (either.base / "policy.toml").read_text()
        assert batch.bash(f"cd {either.base} && python3 -c \"import os; os.rename('byleave', 'b')\"")[
            "exit_code"
        ]


def test_a_secret_saved_by_rename_stays_masked_in_warm_and_live_cells(either):
    secret = either.write(".env", "one")
    either.write(
        "loop.py",
        "import os, time\nwhile True:\n"
        "    print(os.path.exists('go'), open('.env').read(1), flush=True); time.sleep(0.05)",
    )
    with either.batch("--policy", "dev") as batch:
        job = batch.bash("python3 loop.py", background=True)["job"]
        eventually(lambda: batch.call("job_output", job=job)["output"])
        assert probe(batch, "r", ".env").startswith(STAND_IN)
        os.rename(either.write("next", "two"), secret)
        either.write("sub/.env.local", "three")
        assert probe(batch, "r", ".env").startswith(STAND_IN)
        assert probe(batch, "r", "sub/.env.local").startswith(STAND_IN)
        either.write("go", "")
        eventually(lambda: "True #" in batch.call("job_output", job=job)["output"])


def test_masks_survive_an_overflow_of_the_watcher(either):
    with either.batch("--policy", "dev") as batch:
        batch.bash("true")
        batch.process.send_signal(19)
        for number in range(9000):
            (either.root / f"f{number}").write_text("x")
        either.write("late/.env", "plum")
        batch.process.send_signal(18)
        assert probe(batch, "r", "late/.env").startswith(STAND_IN)


def test_a_socket_in_the_workspace_leads_nowhere(either):
    connect = "socket.socket(socket.AF_UNIX).connect('s'); print('in')"
    either.write("connect.py", f"import os, socket; os.chdir({str(either.root)!r}); {connect}")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"/proc/self/fd/{os.open(either.root, os.O_PATH)}/s")
        server.listen()
        assert os.system(f"cd {either.root} && python3 connect.py >/dev/null") == 0
        error = "PermissionError" if either.capabilities.private_root else "ConnectionRefusedError"
        assert error in either.call("bash", command="python3 connect.py")["output"]


def test_a_new_protected_path_is_refused_and_reported(either):
    paths = [".envrc", ".github/workflows/a.yml", ".git/commondir", "byleave.toml"]
    (either.root / ".github/workflows").mkdir(parents=True)
    either.write("plant.sh", f"for p in {' '.join(paths)}; do echo planted > $p; done; echo kept > beside")
    result = either.call("bash", command="sh plant.sh")
    assert [path for path in paths if (either.root / path).exists()] == []
    assert (either.root / "beside").exists()
    assert sorted((each["resource"], each["nature"], each["observed"]) for each in result["denials"]) == [
        (path, "write", True) for path in sorted(paths)
    ]


def test_existing_protected_paths_are_read_only_and_a_new_repository_is_left_alone(either):
    with either.batch("--policy", "dev") as batch:
        assert_cannot_append(either, batch, ".git/config")
        assert "[core]" in probe(batch, "r", ".git/config")
        made = batch.bash("git init -q sub && cp /etc/passwd sub/a && git -C sub add a")
        assert (made["status"], made["denials"]) == ("ok", [])
        assert_cannot_append(either, batch, "sub/.git/config")


def test_a_template_gets_what_it_names_and_no_more(project):
    project.write("build/old", "")
    project.write(".env.test", "PRESS_KEY=made-up-111\n")
    project.write(
        "t.sh",
        "echo a > build/out; echo b > src; echo c > /tmp/byleave-left; wc -c < .env.test; cat .env.test",
    )
    rules = (
        '[allow]\nexecute = ["cat *"]\n[[template]]\nname = "t"\nmatch = "sh t.sh"\n'
        'write = ["build/**"]\nreveal = [".env.test"]'
    )
    with project.batch("--policy", project.policy(rules)) as batch:
        result = batch.bash("sh t.sh")
        assert batch.bash("cat /tmp/byleave-left")["status"] == "failed"
        assert batch.bash("cat .env.tes?")["output"].startswith(STAND_IN)
    assert (project.root / "build/out").read_text() == "a\n"
    assert not (project.root / "src").exists()
    assert result["output"].endswith("22\nPRESS_KEY=[secret]\n")
    assert [(denial["resource"], denial["observed"]) for denial in result["denials"]] == [("src", True)]


@pytest.mark.parametrize(("preset", "writes"), [("readonly", False), ("dev", True)])
def test_readonly_runs_commands_but_the_kernel_stops_their_writes(either, preset, writes):
    either.call("bash", preset, command="python3 -c \"open('new', 'w')\"")
    assert (either.root / "new").exists() == writes


def test_a_job_with_more_authority_takes_no_settings_from_the_shared_home(either):
    (either.root / ".env").write_text("A=1")
    rules = '[[template]]\nname = "t"\nmatch = "sh t.sh"\nreveal = [".env"]'
    either.write("t.sh", "ls -A ~")
    with either.batch("--policy", either.policy(rules, "dev")) as batch:
        assert ".planted" in batch.bash("touch ~/.planted; ls -A ~")["output"]
        assert ".planted" not in batch.bash("sh t.sh")["output"]


def test_no_secret_reaches_a_cell_a_result_or_the_ledger(either):
    either.env["PRESS_TOKEN"] = "made-up-2x2y2z"
    either.write(".env", "\ufeffPRESS_KEY='made-up-1x1y1z'\r\nMODE=development\r\n")
    either.write("copy.txt", "made-up-1x1y1z development\n")
    with either.batch("--policy", "dev") as batch:
        assert "PRESS_TOKEN" not in batch.bash("env; cat /proc/*/environ")["output"]
        assert batch.bash("cat copy.txt")["output"] == "[secret] development\n"
        batch.bash("echo made-up-2x2y2z")
        batch.call("write", path=".env", content="NEW_KEY=made-up-333", overwrite=True)
    stored = b"".join(path.read_bytes() for path in either.base.glob("byleave/state/*/ledger.db*"))
    assert b"cat copy.txt" in stored
    assert b"made-up-" not in stored
