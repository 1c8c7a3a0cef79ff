"""Troubles that users of similar tools reported, and preflight beside the real call."""

import json
import random

ALLOWS = """[allow]
execute = ["git log *", "git commit *", "sort *", "uniq *", "make check", "grep *", "wc *", "echo *"]
"""
COMMIT = "git commit -m \"$(cat <<'NOTE'\nCount crates per row\n\nRows with no trees are skipped.\nNOTE\n)\""


def orchard(project):
    project.write("orchard/rows.txt", "old\n")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "Plant"], ["tag", "v0.3"]):
        project.git("-C", "orchard", *args)


def test_allowed_commands_meet_no_question(project):
    orchard(project)
    project.write("harvest.txt", "pear\nplum\npear\n")
    project.write("Makefile", "check:\n\t@echo $$TZ\n")
    project.write("rules.txt", rule := "ripe && weight > 40 | keep\n")
    project.git("add", "rules.txt")
    with project.batch("--policy", project.policy(ALLOWS)) as batch:
        assert "Plant" in batch.bash("cd orchard && git log -3 --oneline")["output"]
        assert batch.bash("sort harvest.txt | uniq -c")["output"].split() == ["2", "pear", "1", "plum"]
        assert batch.bash("TZ=UTC make check")["output"] == "UTC\n"
        assert batch.bash(f"grep -F '{rule.strip()}' rules.txt")["output"] == rule
        assert batch.bash(COMMIT)["status"] == "ok"
        assert batch.bash("wc -l tally.csv 2>/dev/null || echo none")["output"] == "none\n"
        scripts = ("sort harvest.txt | tac", "SHELL=x make check", "wc -l tally.csv 2>log")
        (pipe,), (variable,), (redirect,) = (batch.bash(script)["denials"] for script in scripts)
    assert (pipe["resource"], redirect["nature"], redirect["resource"]) == ("tac", "write", "log")
    assert "SHELL" in variable["reason"]
    assert not (project.root / "40").exists()
    assert project.git("log", "--format=%B") == "Count crates per row\n\nRows with no trees are skipped.\n\n"


def test_the_preview_names_the_folder(under):
    assert under("strict", ALLOWS).bash("cd orchard && git log -3").descriptions == (
        "run git log -3 in orchard/",
    )


def test_denies_hold_for_every_tool(project):
    orchard(project)
    files = {
        ".env": "PRESS_KEY=made-up-111\n",
        ".env.example": "PRESS_KEY=fill-me\n",
        "app.py": "PRESS_KEY\n",
    }
    files |= {"apps/press/.envrc": "made-up-333", "apps/press/main.py": "pass\n", "orchard/rows.txt": "new\n"}
    for name, text in files.items():
        project.write(name, text)
    rules = '[allow]\nexecute = ["git *"]\n[ask]\nexecute = ["git tag *"]\n'
    rules += '[deny]\nread = ["**/.env", "**/.envrc"]\nexecute = ["git restore *"]'
    with project.batch("--policy", project.policy(rules, "dev")) as batch:
        shell, tool = batch.bash("grep -rn PRESS_KEY ."), batch.call("grep", pattern="PRESS_KEY=", path=".")
        assert "app.py:1" in shell["output"]
        assert ".env" in [denial["resource"] for denial in shell["denials"]]
        assert (".env.example" in tool["output"], "withheld" in str(tool["notes"])) == (True, True)
        refused = [
            batch.bash("git -C orchard restore rows.txt"),
            batch.bash("cd orchard && LC_ALL=C git tag -d v0.3"),
        ]
        refused += [batch.call("read", path="apps/press/.envrc"), batch.bash("cat apps/press/.envrc")]
        assert batch.bash("git -C orchard status")["status"] == "ok"
        beside = batch.bash("cd apps/press && cat main.py && touch main.py new.py && cat .env?c")
    assert [(each["status"], each["denials"][0]["rule"][-1]) for each in refused] == [
        ("denied", n) for n in "9688"
    ]
    assert beside["output"] == "pass\ncat: .envrc: Permission denied\n"
    assert "made-up" not in json.dumps([shell, tool]) + project.run("log", "--jsonl").stdout
    assert (project.root / "orchard/rows.txt").read_text() == "new\n"
    assert project.git("-C", "orchard", "tag") == "v0.3\n"


def test_preflight_and_the_real_call_agree(project):
    pick = random.Random(3)
    paths = [
        "a",
        "src/a",
        "docs/a",
        "link",
        ".env",
        ".git/config",
        str(project.outside / "a"),
        "/tmp/byleave-new",
    ]
    scripts = ["cat {}", "touch {}", "echo a >> {}", "ls {} | wc", "echo $(cat {})", "cd src && tac {}"]
    calls = [
        {"tool": "bash", "args": {"command": pick.choice(scripts).format(pick.choice(paths))}}
        for _ in range(24)
    ]
    calls += [{"tool": "read", "args": {"path": path}} for path in paths]
    calls += [{"tool": "write", "args": {"path": path, "content": ""}} for path in paths]
    for name in ("a", "src/a", "docs/a", "../outside/a"):
        project.write(name, "")
    (project.root / "link").symlink_to("docs/a")
    listed = project.write("../calls.jsonl", "\n".join(map(json.dumps, calls)))
    rules = (
        '[allow]\nwrite = ["src"]\nexecute = ["touch *"]\n[ask]\nread = ["docs"]\n[deny]\nexecute = ["tac *"]'
    )
    for preset in ("default", "ci"):
        options = ("--policy", project.policy(rules, preset))
        told = json.loads(project.run("preflight", "--json", "--operations", listed, *options).stdout)
        assert {each["current_decision"] for each in told["operations"]} == {"allow", "ask", "deny"}
        with project.batch(*options) as batch:
            for call, operation in zip(calls, told["operations"], strict=True):
                result = batch.call(call["tool"], **call["args"])
                assert (result["status"] == "denied") == (operation["current_decision"] != "allow"), call
                if result["status"] == "denied":
                    assert result["denials"][0]["rule"] in [each["rule"] for each in operation["reasons"]]
