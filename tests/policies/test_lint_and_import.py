import json

import pytest

from byleave_policies.errors import PolicyError
from byleave_policies.imports import claude, codex
from byleave_policies.imports.imported import ImportedRules
from byleave_policies.load.lint import lint

DENIES = '[deny]\nread = ["payroll"]\nexecute = ["git push *", "make a"]\nnetwork = ["*.bad.test"]\n'


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ('write = ["payroll/*.csv"]', "deny at"),
        ('write = [".github/workflows/**"]', "[grant]"),
        ('read = ["~/.ssh/config"]', "reveal"),
        ('read = ["src"]', "readable anyway"),
        ('execute = ["git push origin *"]', "deny at"),
        ('execute = ["timeout *"]', "skipped in matching"),
        ('execute = ["ls", "ls"]', "repeats"),
        ('network = ["*.a.bad.test:443"]', "deny at"),
        ('network = ["localhost:*"]', "port is named"),
        ('tool = ["gerp"]', "`grep`"),
        ('[[template]]\nmatch = "git push"', "deny at"),
    ],
)
def test_a_rule_that_can_never_matter(under, rules, said):
    (warning,) = lint(under("strict", f"{DENIES}[allow]\n{rules}").policy, ["grep"])
    assert said in warning


def test_rules_that_can_matter_get_no_warning(under):
    rules = """[allow]
write = ["**", "*/a.csv", ".github/**", ".env.*", ".git"]
execute = ["*", "git *", "make a *", "bash *", "[ *", "pytest {path:tests/**}", "./run.sh *", "python* *"]
network = ["*", "bad.test", "*.bad.test:*", "unix:/a", "@package-indexes"]
tool = ["mcp:*", "gr*"]"""
    assert lint(under("strict", DENIES + rules).policy, ["grep"]) == []


def judged(under, draft):
    return under("strict", draft.text("a").partition("version = 1\n")[2])


def test_claude_code_settings(under):
    permissions = {
        "allow": [
            "Bash(npm run:*)",
            "Edit(/src/**)",
            "WebFetch(domain:*.a.test)",
            "mcp__wiki",
            "Bash(a && b)",
        ],
        "ask": ["Bash(npm run deploy*)"],
        "deny": [
            "Read(*.pem)",
            "Read(!public.pem)",
            "Edit(//srv/a)",
            "Read(vault/**)",
            "Write(x)",
            "WebSearch",
        ],
        "additionalDirectories": ["../outside"],
    }
    claude.read(json.dumps({"permissions": permissions, "hooks": {}}), "s.json", draft := ImportedRules())
    session = judged(under, draft)
    assert [session.bash(each).verdict for each in ("npm run a", "npm run deploy:a -x")] == ["allow", "ask"]
    allowed = [("write", "src/a"), ("read", "a/public.pem"), ("read", "../outside/a")]
    allowed += [("network", "b.a.test:443"), ("tool", "mcp:wiki:get")]
    denied = [("read", "a/b.pem"), ("write", "/srv/a"), ("read", "a/vault/b"), ("tool", "web_search")]
    assert [session.use(*each).verdict for each in allowed + denied] == ["allow"] * 5 + ["deny"] * 4
    assert session.use("write", "a/src/b").verdict == "ask"
    assert [each.split(": ")[1] for each in draft.left_out] == [
        "hooks",
        "deny Write(x)",
        "allow Bash(a && b)",
    ]


def test_claude_codes_sandbox_block(under):
    block = {
        "enabled": True,
        "excludedCommands": ["docker"],
        "network": {
            "allowedDomains": ["*.A.test"],
            "deniedDomains": ["b.a.test"],
            "allowUnixSockets": ["/run/s"],
        },
        "filesystem": {
            "denyRead": ["~/", "./vault/", "//srv/hr"],
            "allowRead": [".", "vault/open", "/srv/docs/"],
            "allowWrite": ["/srv/out", "/tmp"],
            "denyWrite": ["gen"],
        },
    }
    claude.read(json.dumps({"sandbox": block}), "s.json", draft := ImportedRules())
    session = judged(under, draft)
    allowed = [("network", "c.a.test:443"), ("network", "unix:/run/s"), ("write", "/srv/out/a")]
    allowed += [("read", each) for each in ("a", "vault/open/a", "/srv/docs/a")]
    denied = [("network", "b.a.test:443"), ("read", "vault/a"), ("read", "/srv/hr/a"), ("write", "gen/a")]
    assert [session.use(*each).verdict for each in allowed + denied] == ["allow"] * 6 + ["deny"] * 4
    assert [each.split(": ")[1].split(".")[-1] for each in draft.left_out] == [
        "excludedCommands",
        "denyRead ~/",
        "allowWrite /tmp",
    ]


def test_an_allow_that_now_loses_is_named_by_import_and_check(project):
    rules = {"allow": ["Bash(pnpm lint)", "Bash(git:*)", "Read(~/.ssh/config)", "Bash(make)"]}
    rules["deny"] = ["Bash(pnpm run:*)", "Bash(git push --force:*)"]
    project.write(".claude/settings.json", json.dumps({"permissions": rules}))
    changed = json.loads(project.run("policy", "import", "--json").stdout)["changed"]
    assert sorted(each.split("`")[1] for each in changed) == ["git *", "pnpm lint", "~/.ssh/config"]
    project.run("policy", "import", "--out", "byleave.toml")
    checked = project.run("policy", "check")
    assert "`pnpm lint` never matters" in checked.stdout + checked.stderr


def test_codex_rules(under):
    text = """
prefix_rule(pattern = ["git", ["fetch", "pull"]], decision = "forbidden", justification = "No\\nremote.")
prefix_rule(["make", "a *"])
host_executable(name = "git", paths = ["/usr/bin/git"])
prefix_rule(pattern = [PROGRAM])
prefix_rule(pattern = ["rm"], decison = "forbidden")
"""
    codex.read(text, "a.rules", draft := ImportedRules())
    session = judged(under, draft)
    scripts = ("git pull a", "git fetch", "make 'a *' b", "make 'a b'", "rm a")
    assert [session.bash(each).verdict for each in scripts] == ["deny", "deny", "allow", "ask", "ask"]
    assert [each.split(": ")[0] for each in draft.left_out] == ["a.rules:4", "a.rules:5", "a.rules:6"]


@pytest.mark.parametrize(
    ("reader", "text"),
    [(claude, "{,}"), (claude, "[]"), (claude, '{"permissions": {"deny": "a"}}'), (codex, "(")],
)
def test_a_file_that_is_no_rules(reader, text):
    with pytest.raises(PolicyError, match=r"^name"):
        reader.read(text, "name", ImportedRules())
