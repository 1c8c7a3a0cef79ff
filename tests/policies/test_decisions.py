"""The rarer turns of a decision, what a policy tells the sandbox, and the memory of decisions."""

import re

import pytest

from byleave_broker.sandbox import other_names
from byleave_policies import globs, hosts
from byleave_policies.decision_cache import DecisionCache
from byleave_policies.errors import PolicyError
from byleave_policies.load import scopes
from byleave_policies.load.merging import outside_globs
from byleave_policies.model import Authority, Facet, Request, Scope


def test_a_file_tool_may_not_change_a_file_that_has_a_stand_in(under, tmp_path):
    (tmp_path / "work/.git").mkdir()
    (tmp_path / "work/.git/config").write_text('[remote "a"]\nurl = https://me:hunter2@git.test/a\n')
    (ruling,) = under("dev").use("write", ".git/config").deciding
    assert (ruling.verdict, ruling.fix) == ("deny", "Change it with a command, such as `git config`.")


def test_a_write_that_a_template_gives_needs_no_other_leave(under):
    judged = under("strict", '[[template]]\nmatch = "touch *"\nwrite = ["out/**"]')
    decision = judged.bash("touch out/a")
    assert (decision.verdict, decision.authority.write_globs) == ("allow", ("out/**",))
    assert judged.bash("touch other").authority == Authority("read", write_globs=("out/**",))


def test_listing_the_root_needs_no_leave_since_it_is_the_cells_own(under):
    decision = under("dev").bash("ls /")
    assert (decision.verdict, decision.authority.read) == ("allow", ())


def test_making_a_secret_file_is_asked_about_and_changing_one_is_denied(under, tmp_path):
    judged = under("dev")
    assert judged.use("write", ".env").verdict == "ask"
    (tmp_path / "work/.env").write_text("KEY=hunter2\n")
    assert judged.use("write", ".env").verdict == "deny"


def test_a_template_can_reveal_a_secret_but_not_what_a_rule_denies(under, tmp_path):
    for name in (".env", "payroll"):
        (tmp_path / "work" / name).write_text("KEY=hunter2\n")
    judged = under(
        "dev", '[deny]\nread = ["payroll"]\n[[template]]\nmatch = "cat *"\nreveal = [".env", "payroll"]'
    )
    assert [judged.bash(f"cat {name}").verdict for name in (".env", "payroll")] == ["allow", "deny"]


def test_adding_a_submodule_is_asked_about_before_it_runs(under, place):
    decision = under("dev").bash("git submodule add ../lib")
    asked = {each.facet.resource for each in decision.deciding if each.facet.nature == "write"}
    assert decision.verdict == "ask"
    assert asked == {f"{place.workspace}/.git/config", f"{place.workspace}/.gitmodules"}


def test_a_command_is_not_judged_apart_from_its_script(under):
    decision = under("dev").use("execute", "make")
    assert (decision.verdict, decision.authority) == ("deny", Authority())
    assert "judged with the rest of its script" in decision.deciding[0].reasons[0].reason


def test_what_a_policy_tells_the_sandbox(under, place):
    rules = """[allow]
read = ["/opt/a/*.txt"]
write = ["/opt/b", "src/**"]
network = ["a.test"]
[deny]
read = ["/opt/c/*.txt", "/opt/d[[]1]"]
network = ["b.test"]
[grant]
network = ["c.test:443"]
[secrets]
reveal = ["/opt/e.pem"]"""
    policy = under("strict", rules).policy
    assert outside_globs(policy, "read") == ("/opt/a/*.txt", "/opt/e.pem")
    assert outside_globs(policy, "write") == ("/opt/b",)
    assert {"/opt/c", "/opt/d[1]"} <= set(policy.guarded_folders())
    for name, secret in [(".env.local", True), ("server.pem", True), ("main.py", False)]:
        assert bool(policy.doubtful(f"{place.workspace}/{name}")) == secret
        assert bool(re.search(policy.secret_names, name)) == secret


def test_a_new_protected_path_is_forbidden_but_a_new_secret_is_not(under, place):
    policy = under("dev").policy
    assert policy.forbids_new(f"{place.workspace}/.git/hooks/pre-commit").verdict == "ask"
    assert policy.forbids_new(f"{place.workspace}/.env") is None


def test_only_a_job_that_writes_the_workspace_and_sees_no_secret_is_plain():
    authorities = Authority("write"), Authority("write", reveal=(".env",)), Authority("stage")
    assert [each.is_plain for each in authorities] == [True, False, False]


def test_a_walk_goes_on_only_where_a_glob_has_names_left(place):
    index = globs.Globs([(globs.anchor("/a/*/b", place), "found", False)])
    assert [index.find(path).continues for path in ("/a/x", "/a/x/b", "/c")] == [True, False, False]


def test_globs_match_the_same_after_many_folders(place):
    index = globs.Globs([(globs.anchor("/a/*7/b", place), "found", False)])
    assert [n for n in range(20_100) if index.find(f"/a/{n}/b").file] == list(range(7, 20_100, 10))


@pytest.mark.parametrize(("text", "said"), [("@indexes", "`@package-indexes`"), ("[::g]", "IPv6 address")])
def test_what_is_no_host_is_refused(text, said):
    with pytest.raises(ValueError, match=said):
        hosts.normalise_pattern(text)


def test_a_name_that_ends_with_a_digit_is_no_private_address():
    assert [hosts.is_local(each) for each in ("db1:80", "10.0.0.1:80")] == [False, True]


def test_a_grant_that_is_not_text_cannot_be_saved():
    with pytest.raises(PolicyError, match="not UTF-8"):
        scopes.write_table([Scope("read", "path", "a\udcff", "path")])


class Remembering:
    def __init__(self, judged):
        self.judged, self.recall = judged, DecisionCache(judged.policy)

    def bash(self, script):
        request = Request("bash", script=script, cwd=self.judged.policy.place.workspace)
        return self.recall.judge(request, self.judged.grants, self.judged.resolver)


def test_a_decision_is_used_again_until_many_others_have_been_made(under):
    session = Remembering(under("dev"))
    first = session.bash("echo a")
    assert session.bash("echo a") is first
    for number in range(64):
        session.bash(f"echo {number}")
    again = session.bash("echo a")
    assert again == first and again is not first


def test_a_remembered_call_is_denied_once_its_path_cannot_be_resolved(under, tmp_path):
    session = Remembering(under("dev"))
    assert session.bash("cat loop").verdict == "allow"
    (tmp_path / "work/loop").symlink_to("loop")
    assert session.bash("cat loop").verdict == "deny"


def test_a_remembered_call_is_denied_once_its_file_is_a_link_to_a_secret(under, tmp_path):
    session, work = Remembering(under("dev")), tmp_path / "work"
    (work / ".env").write_text("KEY=x\n")
    (work / "notes").write_text("plain\n")
    assert session.bash("cat notes").verdict == "allow"
    (work / "notes").unlink()
    (work / "notes").hardlink_to(work / ".env")
    other_names.search(session.judged.policy, [str(work)])
    assert session.bash("cat notes").verdict == session.bash("cat ./notes").verdict == "deny"


def test_a_tool_of_a_server_is_asked_about_by_its_exact_name(under):
    (ruling,) = under("strict").request(Request("mcp:a:b")).rulings
    assert (ruling.facet, ruling.verdict) == (Facet("tool", "mcp:a:b"), "ask")
    assert ruling.scope == Scope("tool", "tool", "mcp:a:b", "exact")
