"""The home, and any folder that holds it, is no workspace unless a trusted policy says so."""

import json
import os
import pwd

import pytest

from byleave import Client, Error, address

DIARY = "No list of secrets names this file.\n"
READ = ("call", "--policy", "dev", "read", '{"path": "diary.txt"}')
OPT_IN = "version = 1\nhome_workspace = true\n"


@pytest.fixture
def home(project):
    (project.home / "diary.txt").write_text(DIARY)
    return project.home


def is_refused(done):
    fixes = ("--workspace", "home_workspace = true")
    return (done.returncode, done.stdout) == (2, "") and all(fix in done.stderr for fix in fixes)


@pytest.mark.parametrize(
    "words",
    [
        READ,
        ("call", "--batch"),
        ("run", "--policy", "dev", "--", "cat", "diary.txt"),
        ("preflight", "--operation", "ls={}"),
        ("validate", "plan"),
        ("mcp",),
        ("mcp", "setup", "claude", "--write"),
        ("serve",),
        ("init",),
    ],
    ids=" ".join,
)
def test_each_front_refuses_the_home(project, home, words):
    assert is_refused(project.run(*words, cwd=home))
    assert sorted(each.name for each in home.iterdir()) == [".gitconfig", "diary.txt"]


def test_the_hook_and_the_client_refuse_the_home(project, home, monkeypatch):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Read", "cwd": str(home)}
    event["tool_input"] = {"file_path": str(home / "diary.txt")}
    assert is_refused(project.run("hook", input=json.dumps(event), cwd=home))
    for name in ("HOME", "BYLEAVE_HOME"):
        monkeypatch.setenv(name, project.env[name])
    with pytest.raises(Error, match="holds your home"), Client(workspace=home) as client:
        client.call("ls")


def test_a_folder_above_the_home_and_a_link_to_it_are_refused(project, home):
    (link := project.outside / "link").symlink_to(home)
    for folder in (project.base, link):
        assert is_refused(project.run(*READ, "--workspace", folder))
    assert project.run(*READ, "--workspace", "/").returncode == 2


def test_the_home_is_known_under_each_of_its_names(project, monkeypatch):
    (real := project.outside / "disk/me").mkdir(parents=True)
    (project.home / "me").symlink_to(real)
    monkeypatch.setenv("HOME", str(project.home / "me"))
    accounts = {os.geteuid(): project.root / "own", 54321: project.root / "of-sudo"}
    for folder in (*accounts.values(), project.root / "beside", real / "below"):
        folder.mkdir()
    monkeypatch.setenv("SUDO_UID", "54321")
    monkeypatch.setattr(
        pwd, "getpwuid", lambda uid: pwd.struct_passwd(("me", "", uid, uid, "", str(accounts[uid]), ""))
    )
    for folder in (real, real.parent, project.home, *accounts.values(), project.root, "/"):
        assert address.holds_home(str(folder)), folder
    accounts.clear()
    for folder in (project.root / "beside", project.root / "own", real / "below"):
        assert not address.holds_home(str(folder)), folder


@pytest.mark.parametrize("host", ["full", "container"])
def test_only_a_trusted_policy_opts_in(project, home, host):
    project.on(host)
    (home / "byleave.toml").write_text(OPT_IN)
    assert is_refused(project.run(*READ, cwd=home))
    assert project.run("policy", "check", cwd=home).returncode == 0
    assert "home_workspace = true" in project.run("policy", "trust", cwd=home).stdout
    assert DIARY in project.run(*READ, cwd=home).stdout
    last = project.policy("home_workspace = false")
    assert is_refused(project.run("call", "ls", "--policy", last, cwd=home))


def test_what_was_stored_for_the_home_can_still_be_read_and_undone(project, home):
    opted = project.policy("home_workspace = true", "dev")
    project.run("call", "write", '{"path": "a", "content": "x"}', "--policy", opted, cwd=home)
    assert (home / "a").exists()
    assert "write" in project.run("log", cwd=home).stdout
    for words in (("storage", "status"), ("undo", "--yes"), ("mcp", "setup", "gemini")):
        assert project.run(*words, cwd=home).returncode == 0
    assert not (home / "a").exists()


def test_doctor_names_the_workspace_and_passes(project, home):
    done = project.run("doctor", "--json", cwd=home)
    first = json.loads(done.stdout)["findings"][0]
    assert (done.returncode, first["name"], first["state"]) == (0, "workspace", "weaker")


def test_a_repository_or_policy_in_the_home_leaves_the_projects_below_it_usable(project, home):
    project.git("init", "-q", str(home))
    (home / "byleave.toml").write_text("This is no policy.")
    (plain := home / "plain").mkdir()
    project.git("init", "-q", str(home / "tracked"))
    (home / "tracked/src").mkdir()
    assert address.enclosing(str(home / "tracked/src")) == str(home / "tracked")
    script = "touch made; cat $(echo ~)/diary.txt $(echo ~)/.git/HEAD"
    done = project.run("run", "--policy", "dev", "--", "sh", "-c", script, cwd=plain)
    assert (plain / "made").exists() and done.stdout == ""
