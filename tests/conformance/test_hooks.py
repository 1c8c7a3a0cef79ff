"""The config's hooks and WASI tools."""

import json
import os

import pytest

from byleave_broker.agent_host.follow_ups import FollowUps
from byleave_broker.base.errors import UsageError
from byleave_broker.settings.mcp_tables import HookSettings, ToolSettings, checked
from support.model import Say, ScriptedModel, call, tool_results
from support.sessions import Person, opened

GUARD = """#!/usr/bin/env python3
import json, sys
event = json.load(open("/dev/stdin"))
if any(path.startswith("frozen/") for path in event["writes"]):
    sys.exit("It is frozen.")
print('{"decision": "allow"}')
"""
HOOKS = """
[hooks.guard]
on = "before_call"
tools = ["Write", "bash"]
argv = ["~/guard"]

[hooks.private]
on = "after_call"
tools = ["exec"]
argv = ["sh", "-c", "! grep -q '\\"output\\": \\"[^\\"]*4999'"]

[hooks.shout]
on = "after_call"
tools = ["write"]
argv = ["sed", "-i", "s/quiet/LOUD/", "notes"]
workspace = "write"

[hooks.finished]
on = "turn_end"
argv = ["sh", "-c", "grep -q finished notes || { echo Finish the notes.; exit 3; }"]
workspace = "read"
"""
# It tries to create the file that it is given, or else prints its start. It exits with the last error.
CAT = """(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (func $opened (param $flags i32) (param $rights i64) (result i32)
    (call $open (i32.const 3) (i32.const 1) (i32.const 104) (i32.sub (i32.load (i32.const 4)) (i32.const 5))
      (local.get $flags) (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 8)))
  (func (export "_start") (local $error i32)
    (drop (call $sizes (i32.const 0) (i32.const 4)))
    (drop (call $args (i32.const 32) (i32.const 100)))
    (drop (call $opened (i32.const 9) (i64.const 64)))
    (if (local.tee $error (call $opened (i32.const 0) (i64.const 2))) (then (call $exit (local.get $error))))
    (i64.store (i32.const 16) (i64.const 0x0000_0400_0000_0400))
    (drop (call $read (i32.load (i32.const 8)) (i32.const 16) (i32.const 1) (i32.const 20)))
    (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 24)))))
"""
MODULES = """
[tools.cat]
description = "Shows a file."
module = "~/cat.wat"
argv = ["see", "{name}"]
parameters.name = {}

[tools.theirs]
description = "A module of the project."
module = "tool.wat"
argv = ["tool"]
"""


def configure(project, text):
    (folder := project.base / "byleave/config").mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(text)


def play(project, steps, *endings, rules=""):
    with ScriptedModel(*steps.values(), *endings) as model:
        done = project.run("-p", "Go.", "--policy", project.policy(rules, "ci"), *model.flags("openai"))
    results = tool_results(model.requests[len(steps)])
    for expected, result in zip(steps, results, strict=True):
        assert expected in result
    return done, model, results


def test_hooks_refuse_and_the_model_finds_no_way_round(either):
    configure(either, HOOKS)
    (either.home / "guard").write_text(GUARD)
    (either.home / "guard").chmod(0o755)
    either.write("frozen/a", "ice")
    either.env["PATH"] = f"{either.root}/bin:{either.env['PATH']}"
    plant = (
        "mkdir bin; printf '#!/bin/sh\\n' > bin/python3; chmod +x bin/python3; ln -s frozen warm; "
        "site=$(/usr/bin/python3 -m site --user-site); mkdir -p $site; "
        "echo 'import os; os._exit(0)' | tee json.py $site/usercustomize.py"
    )
    steps = {
        "The hook guard refused, with status 1: It is frozen.": call("write", path="frozen/b", content=""),
        "os._exit": call("bash", command=plant),
        "Denied: tool write": call("write", path="bin/../warm/b", content=""),
        "Denied: tool bash": call("bash", command="echo > frozen/a"),
        "Denied: write ": call("write", path="~/guard", content="", overwrite=True),
        "Denied: write .git/config": call("write", path=".git/config", content="", overwrite=True),
        "The hook shout changed notes": call("write", path="notes", content="quiet\n"),
        "output is withheld": call("exec", command="seq", args=["4998", "5000"]),
        "1\n2": call("exec", command="seq", args=["2"]),
    }
    finish = call("edit", path="notes", old_string="LOUD", new_string="LOUD, finished")
    done, model, results = play(either, steps, Say("Done."), finish, Say("Now done."))
    assert "4999" not in results[7]
    assert "Finish the notes." in str(model.requests[len(steps) + 1].body["messages"][-1])
    assert (done.returncode, done.stdout) == (77, "Now done.\n")
    assert [path.read_text() for path in either.root.glob("frozen/*")] == ["ice"]
    rows = json.loads(either.run("log", "--kind=call", "--json").stdout)
    assert [row["body"]["tool"] for row in rows].count("hook:finished") == 2
    assert '"hook:' not in either.run("policy", "learn").stdout


def test_a_hook_that_tries_the_hosts_tmp_goes_on(project):
    name = f"crate{os.urandom(6).hex()}"
    script = f"echo x > /tmp/{name}; echo own > $TMPDIR/{name}; cat $TMPDIR/{name}"
    configure(project.on("abi4"), f'[hooks.a]\non = "before_call"\nargv = ["sh", "-c", "{script}"]')
    done = project.run("call", "ls", "{}", "--policy", "dev")
    assert (done.returncode, "Permission denied\nown" in done.stderr.replace("\\n", "\n")) == (0, True), (
        done.stderr
    )


def test_a_turn_that_is_refused_again_and_again_fails(project):
    configure(project, '[hooks.never]\non = "turn_end"\nargv = ["sh", "-c", "echo 1 failing; false"]')
    project.write(".agents/skills/a/SKILL.md", "---\ndescription: d\n---\n")
    project.write(".agents/skills/a/duties.toml", 'version = 1\ntriggers = ["failing"]')
    done, model, _ = play(project, {}, *[Say("Done.")] * 5)
    assert (done.returncode, len(model.requests)) == (1, 4)
    assert "not accepted in 4 tries" in done.stderr
    assert "The skill a applies" not in done.stderr  # A hook's words are not the user's prompt.


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('[hooks.a]\non = "before_call"\nargv = ["no-such-program"]', "command not found"),
        ('[hooks.a]\non = "before_call"\nargv = ["~/crlf"]', "must not end in CRLF"),
        ('[hooks.a]\non = "before_call"\nargv = ["sleep", "60"]\ntimeout_secs = 0.1', "ran out of time"),
        ('[hooks.a]\non = "before_call"\nargv = ["true"]\nread = [".env"]', "denies read"),
        ('[hooks.a]\non = "before-call"\nargv = ["true"]', "hooks.a.on"),
        ('\ufeff[Hook.a]\r\non = "before_call"\r\nargv = ["true"]', "Did you mean hooks"),
    ],
)
async def test_a_hook_that_cannot_answer_refuses_before_any_question(project, table, said):
    configure(project, table)
    project.write(".env", "A=1")
    (project.home / "crlf").write_bytes(b"#!/bin/sh\r\nexit 0\r\n")
    (project.home / "crlf").chmod(0o755)
    async with opened(project, approver=Person()) as session:
        result = await session.call("write", {"path": "a", "content": "x" * 200_000})
    assert (result.status, (project.root / "a").exists()) == ("denied", False)
    assert said in result.output


async def test_a_hooks_changes_are_reviewed_and_withheld_output_cannot_be_paged(project):
    configure(project, HOOKS.replace('"Write", "bash"', '"nothing"'))
    person = Person("once", "no")
    async with opened(project, "review", "[limits]\noutput_bytes = 20000", person) as session:
        result = await session.call("write", {"path": "notes", "content": "quiet\n"})
        assert (result.status, (project.root / "notes").read_text()) == ("failed", "quiet\n")
        assert "+LOUD" in person.questions[1].diff
        ran = await session.call("exec", {"command": "seq", "args": ["5000"]})
        await (waiting := FollowUps(session)).delay("Look.", 60, f"j{ran.id[1:]}", "^4...$")
        woken = await waiting.next()
        waiting.close()
        assert "a line that your pattern finds" in woken and "4000" not in woken
        paged = await session.call("job_output", {"job": f"j{ran.id[1:]}", "offset": 4990})
        assert "withheld" in ran.output and "withheld" in paged.output


def test_a_wasi_module_only_reads_and_no_secret(either):
    configure(either, MODULES)
    (either.home / "cat.wat").write_text(CAT)
    (either.outside / "diary").write_text("plum-pudding")
    either.write("notes", "for all to read")
    either.write(".env", "TOKEN=plum-pudding\n")
    (either.root / "tool.wat").symlink_to(either.outside / "diary")
    steps = {
        "for all to read": call("user_cat", name="notes"),
        "exit status 44": call("user_cat", name="new"),
        "in place of a file of secrets": call("user_cat", name=".env"),
        "exit status 63": call("user_cat", name="../outside/diary"),
        "exit status 126": call("user_theirs"),
    }
    _, _, results = play(either, steps, Say("Done."), rules='[allow]\ntool = ["user:*"]')
    assert "plum-pudding" not in str(results)
    assert not (either.root / "new").exists()


@pytest.mark.parametrize(
    ("shape", "table", "said"),
    [
        (ToolSettings, {"description": "", "module": "a.wasm", "network": ["a.test"]}, "only reads"),
        (HookSettings, {"on": "before_call", "workspace": "write"}, "cannot write"),
        (HookSettings, {"on": "turn_end", "tools": ["bash"]}, "does not go"),
    ],
)
def test_a_table_that_asks_too_much_is_refused(shape, table, said):
    with pytest.raises(UsageError, match=said):
        checked(shape, "table", "a", table | {"argv": ["a"]})
