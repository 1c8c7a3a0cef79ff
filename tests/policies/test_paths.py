import itertools
import os

import pytest
from msgspec.structs import replace

from byleave_broker.settings.policy_files import load_policy
from byleave_policies.model import Facet
from byleave_policies.presets import NAMES

SECRETS = [
    ".env",
    "a/b/.env.local",
    "~/.ssh/id_rsa",
    "~/.aws/config",
    "~/.cargo/credentials.toml",
    "~/.npmrc",
]
PROTECTED = [
    *(".git/config", ".git/hooks/pre-commit", ".git/commondir", ".git/info/attributes", ".gitmodules"),
    *(
        "a/.git",
        "a/.git/config",
        "a/bare.git/hooks/x",
        ".git/modules/a/b/config",
        ".git/objects/info/alternates",
    ),
    *(".git/worktrees/a/gitdir", ".git/worktrees/a/config.worktree", ".git/worktrees/a/modules/b/hooks/x"),
    *(".husky/x", ".pre-commit-config.yaml", ".github/workflows/a.yml", "a/.envrc", ".vscode/tasks.json"),
    *(".mcp.json", ".claude/settings.json", "byleave.toml", "../policy.toml"),
]
ORDINARY = [
    *(".env.example", "a/.env.local.sample", ".env/bin/python", ".environment", "src/hooks/a.js", "config"),
    *(
        ".git/index",
        ".git/refs/heads/config",
        ".git/modules/a/logs/refs/heads/hooks/x",
        ".git/modules/config/HEAD",
    ),
]


@pytest.mark.parametrize("preset", NAMES)
def test_every_preset_hides_secrets_and_protects_what_runs_later(under, place, preset):
    os.makedirs(f"{place.workspace}/a/b")
    for path in SECRETS[:2]:
        open(f"{place.workspace}/{path}", "x").close()
    session = under(preset, '[allow]\nwrite = ["**"]\nread = ["~/**"]')
    for path in SECRETS:
        assert [session.use(nature, path).verdict for nature in ("read", "write")] == ["deny", "deny"], path
        assert session.policy.guard(session.facet("read", path).resource, False) == "mask", path
    for path in PROTECTED:
        assert session.use("write", path).verdict == ("deny" if preset == "readonly" else "ask"), path
        assert session.policy.guard(session.facet("read", path).resource, False) == "seal", path
    for path in ORDINARY:
        assert session.use("write", path).verdict == ("deny" if preset == "readonly" else "allow"), path


def test_folders_called_dot_env_or_dot_git_are_not_guarded_whole(under, place):
    guard = under().policy.guard
    assert [guard(f"{place.workspace}/{name}", True) for name in (".env", ".git")] == [None, None]


def test_a_git_folder_elsewhere_is_part_of_the_workspace_and_guarded_alike(under, place):
    session = under("dev", where=replace(place, workspace="/srv/store/main", git=("/srv/store",)))
    paths = ("../worktrees/main/index", "src/hooks/a", "../worktrees/main/commondir", "../hooks/x", ".git")
    assert [session.use("write", path).verdict for path in paths] == ["allow"] * 2 + ["ask"] * 3


def test_a_symlink_needs_its_target_allowed_and_is_denied_at_either_end(under, place, tmp_path):
    links = {
        "out": tmp_path / "outside/a",
        "to-secret": ".env",
        "payroll": "data",
        ".git/hooks": "../scripts",
    }
    os.mkdir(f"{place.workspace}/.git")
    for name, target in links.items():
        os.symlink(target, f"{place.workspace}/{name}")
    session = under("dev", '[deny]\nread = ["payroll/**"]\n[allow]\nread = ["out"]')
    paths = ("out", "to-secret", "payroll/a", "data/a", "scripts/pre-commit")
    assert [session.use("read", path).verdict for path in paths] == ["ask", "deny", "deny", "deny", "allow"]
    assert session.use("write", "scripts/pre-commit").verdict == "ask"


def test_reveal_lifts_a_secret_for_reading_but_no_deny(under, place):
    open(f"{place.workspace}/.env.test", "x").close()
    session = under("dev", '[secrets]\nreveal = [".env.*", "~/.npmrc"]\n[deny]\nread = [".env.prod"]')
    paths = (".env.test", "~/.npmrc", ".env.prod", ".env")
    assert [session.use("read", path).verdict for path in paths] == ["allow", "allow", "deny", "deny"]
    assert [session.use("write", path).verdict for path in paths[:3]] == ["ask", "ask", "deny"]
    assert under("readonly", '[secrets]\nreveal = [".env.*"]').use("write", ".env.test").verdict == "deny"


def test_no_rule_or_grant_opens_our_own_folders(under, place):
    where = replace(place, runtime=(f"{place.workspace}/.venv", os.path.dirname(place.workspace)))
    session = under("dev", '[allow]\nwrite = ["/**"]\n[grant]\nread = ["../byleave/x"]', where)
    uses = [("read", "../byleave/x"), ("write", ".venv/a"), ("read", ".venv/a"), ("write", "a")]
    assert [session.use(*each).verdict for each in uses] == ["deny", "deny", "allow", "allow"]


def test_a_grant_covers_one_path_for_the_file_tools(under):
    session = under()
    session.grants.add(scopes := session.use("write", "a*", "edit").scopes)
    uses = [("a*", "edit"), ("ab", "edit"), ("a*/b", "edit"), ("a*", "bash")]
    assert [session.use("write", *each).verdict for each in uses] == ["allow", "ask", "ask", "ask"]
    assert [session.grants.revoke(scopes[0]) for _ in range(2)] == [True, False]
    assert session.use("write", "a*", "edit").verdict == "ask"


def test_what_a_job_may_not_leave_behind(under, place):
    forbids = under("strict", '[deny]\nread = ["payroll"]').policy.forbids_new
    rulings = [forbids(f"{place.workspace}/{name}") for name in (".envrc", "payroll/.env", ".env", "a.sock")]
    assert [each and each.verdict for each in rulings] == ["ask", "deny", None, None]


def test_scratch_space_is_free_even_when_nothing_else_is(under):
    assert under("readonly").use("write", "/tmp/byleave-not-there/a").verdict == "allow"


def test_tool_rules(under):
    session = under("ci", '[allow]\ntool = ["mcp:wiki:*"]\n[deny]\ntool = ["mcp:*:drop", "grep"]')
    names = ("mcp:wiki:get", "mcp:wiki:drop", "mcp:mail:get")
    assert [session.use("tool", name, name).verdict for name in names] == ["allow", "deny", "deny"]
    assert [session.use("read", "a", tool).verdict for tool in ("read", "grep")] == ["allow", "deny"]


def test_an_added_folder_has_the_workspaces_rules_but_not_its_reveals(place, tmp_path):
    (api := tmp_path / "api").mkdir()
    (api / ".env").write_text("TOKEN=damson-1234567890")
    rules = 'version = 1\nextends = "dev"\n[deny]\nread = ["private"]\n[secrets]\nreveal = [".env"]\n'
    (file := tmp_path / "added.toml").write_text(rules)
    both = replace(place, added=(replace(place, workspace=str(api)),))

    def verdicts(place):
        policy = load_policy(place, str(file))
        uses = [
            ("write", "a"),
            ("read", "private/a"),
            ("read", ".env"),
            ("write", ".git/hooks/a"),
            ("read", "a"),
        ]
        return [policy.rule(Facet(nature, f"{api}/{name}")).verdict for nature, name in uses]

    assert verdicts(both) == ["allow", "deny", "deny", "ask", "allow"]
    assert verdicts(replace(both, origin=both)) == ["deny", "deny", "deny", "deny", "allow"]


def test_the_quick_test_passes_over_no_file_that_has_a_guard(under, place):
    task = replace(place, workspace=f"{place.home}/copy", origin=place)
    names = ["a.py", "A.PEM", ".env", ".ENV~", "#id_rsa#", "x_key", "config", "a.secret", "Makefile", "b (1)"]
    passed_over = set()
    for where in (place, task):
        policy = under("dev", '[deny]\nread = ["**/*.secret", "closed"]\nwrite = ["*/b"]', where).policy
        tops = ("/", "/etc", place.workspace, where.workspace, place.home)
        below = ("", "/.git", "/.git/hooks", "/closed", "/tests", "/node_modules/a", "/.ssh")
        for top, rest, name in itertools.product(tops, below, names):
            if not policy.paths.may_guard(top.rstrip("/") + rest or "/")(name):
                assert policy.guard(f"{top.rstrip('/')}{rest}/{name}", False) is None
                passed_over.add(name)
            if not policy.paths.may_guard(top.rstrip("/") + rest or "/", sealed=True)(name):
                assert policy.guard(f"{top.rstrip('/')}{rest}/{name}", False) != "mask"
    assert {"a.py", "Makefile"} <= passed_over
