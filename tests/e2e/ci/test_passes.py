"""What a pass is bound to, and what becomes of one that was edited, cut or saved by another editor."""

import pytest

from byleave_broker.base.errors import UsageError
from byleave_broker.base.options import Options
from byleave_broker.session.preflight import Preflight
from byleave_broker.settings.load import load
from byleave_broker.settings.policy_files import saved_file
from byleave_broker.settings.policy_saving import save_scopes
from byleave_policies.errors import PolicyError
from byleave_policies.grants import Grants
from byleave_policies.load import passes
from byleave_policies.model import Scope

RULES = '[deny]\nread = ["payroll/**", "keys/**"]\n'
PLAN = [
    ("write", {"path": "notes/a.txt", "content": ""}),
    ("bash", {"command": "sh build.sh", "needs": {"network": ["docs.example.test:443"]}}),
]


class Job:
    def __init__(self, project):
        self.project, self.file = project, project.outside / "job.pass"
        self.policy = load(Options(policy=project.policy(RULES))).policy
        decisions = [Preflight(self.policy).operation(*each).decision for each in PLAN]
        self.scopes = {scope for each in decisions for scope in each.scopes}
        self.text = passes.dump(self.policy, self.scopes)

    def load(self, text=None, rules=RULES):
        self.file.write_bytes((self.text if text is None else text).encode())
        return load(Options(policy=self.project.policy(rules), pass_file=str(self.file)))


@pytest.fixture
def job(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    monkeypatch.chdir(project.root)
    return Job(project)


def test_a_pass_cut_at_any_character_is_refused(job):
    for length in range(len(job.text.rstrip())):
        with pytest.raises(PolicyError, match=r"^job\.pass:"):
            passes.load(job.text[:length], "job.pass", job.policy)
    with pytest.raises(UsageError, match=r"it is empty\. Make it again"):
        job.load("")


def test_a_scope_that_is_not_text_is_not_saved(job):
    with pytest.raises(UsageError, match="not UTF-8"):
        save_scopes(job.policy.place, [Scope("write", "path", "caf\udce9", "path")])
    assert not saved_file(job.policy.place).exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [("a.txt", "b.txt"), ('"write,', '"bash,'), ("[grant]", '[grant]\nread = ["/etc"]'), (":443", ":22")],
)
def test_an_edited_pass_is_refused(job, old, new):
    with pytest.raises(UsageError, match=r"job\.pass:5: The pass was edited or cut short"):
        job.load(job.text.replace(old, new))


def test_line_ends_a_bom_and_comments_change_nothing(job):
    saved = "\ufeff" + job.text.replace("\n", "  # Read.\r\n\r\n")
    assert set(job.load(saved).passed) == job.scopes
    assert len(job.scopes) == 3


def test_it_is_bound_to_the_rules_and_not_to_their_spelling(job):
    assert job.load(rules='# Private.\n[deny]\nread = ["keys/**", "payroll/**"]\n[budget]\ncalls = 9').passed
    for rules in ('[deny]\nread = ["keys/**"]', f'{RULES}[allow]\nwrite = ["x"]'):
        with pytest.raises(UsageError, match="made under other rules"):
            job.load(rules=rules)


def test_the_users_own_deny_keeps_the_pass_and_wins_over_it(job):
    def verdicts():
        setup = job.load()
        preflight = Preflight(setup.policy, Grants(setup.passed))
        return [preflight.operation(*each).decision.verdict for each in PLAN]

    assert verdicts() == ["allow", "allow"]
    job.project.write("../byleave/config/policy.toml", 'version = 1\n[deny]\nwrite = ["notes/**"]')
    assert verdicts() == ["deny", "allow"]


def test_nothing_runs_under_a_bad_pass(job):
    job.file.write_text(job.text.replace("sh build.sh", "touch made"))
    done = job.project.run("run", "--policy", job.project.policy(RULES), "--pass", job.file, "touch", "made")
    assert (done.returncode, done.stderr.count("\n"), "edited" in done.stderr) == (2, 1, True)
    assert not (job.project.root / "made").exists()
