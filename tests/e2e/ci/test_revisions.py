"""`--from-ref`: nothing in a pull request's checkout changes what the job may do."""

import os

import pytest

from byleave_broker.base.errors import UsageError
from byleave_broker.base.options import Options
from byleave_broker.session.preflight import Preflight
from byleave_broker.settings.load import load
from byleave_policies.grants import Grants
from byleave_policies.load.digests import digest

STRICT, DEV = (f'version = 1\nextends = "{preset}"\n' for preset in ("strict", "dev"))


@pytest.fixture
def base(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.chdir(project.root)
    project.write("ci/policy.toml", 'version = 1\nextends = "../shared.toml"\n')
    project.write("shared.toml", STRICT)
    project.write("byleave.toml", 'version = 1\n[deny]\nread = ["payroll/**"]\n')
    (project.root / "link.toml").symlink_to("shared.toml")
    project.git("add", "-A")
    project.git("commit", "-qm", "Base")
    return project


def setup(policy="ci/policy.toml", ref="main"):
    return load(Options(policy=str(policy), from_ref=ref, headless=True))


def test_a_file_that_the_policy_extends_comes_from_the_revision(base):
    base.write("shared.toml", DEV)
    assert (setup().policy.preset, setup(ref=None).policy.preset) == ("strict", "dev")
    assert [any("--from-ref" in each for each in setup(ref=ref).warnings) for ref in ("main", None)] == [0, 1]


@pytest.mark.parametrize("text", [None, "version = 1\n", "not TOML"])
def test_deleting_or_changing_the_workspaces_policy_lifts_no_deny(base, text):
    before = setup("ci")
    base.write("byleave.toml", text) if text else (base.root / "byleave.toml").unlink()
    after = setup("ci")
    read = Preflight(after.policy, Grants()).operation("read", {"path": "payroll/may.csv"})
    assert (read.decision.verdict, digest(after.policy)) == ("deny", digest(before.policy))
    assert [any("differs" in each for each in it.warnings) for it in (before, after)] == [False, True]


def test_a_symlink_may_lead_to_the_checkout_but_not_out_of_it(base):
    (checkout := base.base / "checkout").symlink_to(base.root)
    (base.outside / "policy.toml").write_text(DEV)
    (base.root / "ci").rename(base.root / "old")
    (base.root / "ci").symlink_to(base.outside)
    assert setup().policy.preset == setup(checkout / "ci/policy.toml").policy.preset == "strict"
    assert setup(base.outside / "policy.toml").policy.preset == "dev"
    (base.outside / "in.toml").symlink_to(base.root / "shared.toml")
    with pytest.raises(UsageError, match="through a symlink"):
        setup(base.outside / "in.toml")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("new.toml", "not in the revision"),
        ("*.toml", "not in the revision"),
        ("./ci", "not a regular file"),
        ("link.toml", "not a regular file"),
    ],
)
def test_only_a_file_of_the_revision_is_a_policy(base, name, words):
    base.write("new.toml", DEV)
    with pytest.raises(UsageError, match=words):
        setup(name)


def test_a_policy_whose_content_is_missing_is_not_taken_for_none(base):
    blob = base.git("rev-parse", "main:byleave.toml").strip()
    (base.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(UsageError, match=r"Cannot read the policy byleave\.toml"):
        setup("ci")


def test_a_ref_must_name_one_revision(base):
    base.git("update-ref", "refs/remotes/origin/main", "main")
    base.git("config", "core.warnAmbiguousRefs", "false")
    base.git("checkout", "-qb", "origin/main")
    base.write("shared.toml", DEV)
    base.git("commit", "-qam", "Loosen")
    assert setup(ref="refs/remotes/origin/main").policy.preset == "strict"
    with pytest.raises(UsageError, match="several refs"):
        setup(ref="origin/main")
    for ref in ("nowhere", "origin/", "--all", ""):
        with pytest.raises(UsageError, match="Fetch it first"):
            setup(ref=ref)


def test_gits_own_complaint_is_passed_on(base):
    (base.root / ".git").rename(base.outside / "git")
    with pytest.raises(UsageError, match=r"git says: .*not a git repository"):
        setup()


def test_every_way_into_the_workspace_is_warned_of(base):
    (outside := base.outside / "ci.toml").write_text(f'version = 1\nextends = "{base.root}/shared.toml"\n')
    (alone := base.outside / "alone.toml").write_text(DEV)
    (base.root / "out.toml").symlink_to(alone)
    warned = [
        any("--from-ref" in each for each in setup(path, None).warnings)
        for path in (outside, "out.toml", alone)
    ]
    assert warned == [True, True, False]


def test_a_pass_that_is_no_file_is_refused_at_once(base):
    os.mkfifo("fifo")
    for path in ("fifo", ""):
        with pytest.raises(UsageError, match="Cannot read the pass"):
            load(Options(pass_file=path))
