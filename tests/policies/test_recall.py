"""A repeated call is decided from memory only while nothing that it rests on has changed."""

from byleave_broker.base.options import Options
from byleave_broker.session.preflight import Preflight
from byleave_broker.settings.load import load


def test_a_repeated_call_follows_a_symlink_that_has_moved(project):
    project.write(".env", "KEY=hunter2-hunter2\n")
    project.write("notes.txt", "pear\n")
    link = project.root / "link"
    with project.batch("--policy", "dev") as batch:
        for target, status in [
            ("notes.txt", "ok"),
            ("notes.txt", "ok"),
            (".env", "denied"),
            ("notes.txt", "ok"),
        ]:
            link.unlink(missing_ok=True)
            link.symlink_to(target)
            assert (batch.bash("cat link")["status"], batch.call("read", path="link")["status"]) == (
                status,
                status,
            )


def test_a_repeated_call_asks_again_once_its_grant_is_revoked(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    preflight = Preflight(load(Options(workspace=str(project.root), policy="strict")).policy)

    def decide():
        return preflight.operation("bash", {"command": "make lint"}).decision

    [scope] = decide().scopes
    preflight.grants.add([scope])
    assert [decide().verdict, decide().verdict] == ["allow", "allow"]
    preflight.grants.revoke(scope)
    assert decide().verdict == "ask"


def test_a_repeated_call_asks_once_the_path_that_it_names_exists(project):
    memo = project.outside / "memo"
    project.write("show.sh", 'cat "$1"\n')
    with project.batch("--policy", "dev") as batch:
        assert batch.bash(f"sh show.sh {memo}")["status"] == "failed"
        memo.write_text("pear\n")
        assert batch.bash(f"sh show.sh {memo}")["status"] == "denied"
