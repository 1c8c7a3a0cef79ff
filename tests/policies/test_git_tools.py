import pytest

from byleave_broker.session.preflight import Preflight


@pytest.mark.parametrize(
    ("rules", "tool", "args", "verdict"),
    [
        ('[allow]\nexecute = ["git status"]', "git_status", {}, "allow"),
        ('[allow]\nexecute = ["git status --short --branch"]', "git_status", {}, "allow"),
        ('[allow]\nexecute = ["git log"]', "git_log", {}, "allow"),
        ('[allow]\nexecute = ["git branch -r"]', "git_branch_list", {"remote": True}, "allow"),
        ('[allow]\nexecute = ["git commit -am *"]', "git_commit", {"message": "a", "all": True}, "allow"),
        ('[allow]\nexecute = ["git commit -am *"]', "git_commit", {"message": "a"}, "ask"),
        ('[allow]\nexecute = ["git checkout main"]', "git_checkout", {"branch": "main"}, "allow"),
        ('[allow]\nexecute = ["git push"]', "git_push", {"force": True}, "ask"),
        ('[deny]\nexecute = ["git checkout -- *"]', "git_checkout", {"branch": "main"}, "ask"),
        ('[deny]\nexecute = ["git switch *"]', "git_checkout", {"branch": "main"}, "deny"),
        ('[deny]\nexecute = ["git diff --cached *"]', "git_diff", {"staged": True, "path": "a"}, "deny"),
    ],
)
def test_a_git_tool_is_judged_as_people_spell_it(under, rules, tool, args, verdict):
    assert Preflight(under("strict", rules).policy).operation(tool, args).decision.verdict == verdict
