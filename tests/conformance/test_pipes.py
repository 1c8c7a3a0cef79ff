"""`exec` with `pipe`, and what the model is told about its edits."""

from support.model import Say, ScriptedModel, call, tool_results

RULES = """
[allow]
write = ["a.py"]
execute = ["yes *", "false", "no-such-program", "python3 -c *"]
[deny]
execute = ["tee *"]
[checks]
default = ["python3 -c 'print(\\"1 passed in 0.1s\\")'"]
"""
COUNT_DESCRIPTORS = "import os; print('open', sum(os.path.exists(f'/dev/fd/{n}') for n in range(3, 256)))"


def piped(*stages):
    first, *rest = ({"command": command, "args": args} for command, *args in stages)
    return call("exec", **first, pipe=rest)


def test_each_stage_is_judged_and_no_shell_reads_any(either):
    either.write("names", "b\na\nb\n")
    either.write("a.py", "total = weigh(plums)\n")
    steps = {
        "      2 b": piped(["cat", "names"], ["sort"], ["uniq", "-c"]),
        "$(ID) ; X | Y": piped(["echo", "$(id) ; x | y"], ["tr", "a-z", "A-Z"]),
        "y\ny\n": piped(["yes", "y"], ["head", "-2"]),
        "?? names": piped(["git", "status", "--short"], ["grep", "names"]),
        "open 0": piped(["cat", "names"], ["python3", "-c", COUNT_DESCRIPTORS], ["cat"]),
        "no-such-program: command not found": piped(["no-such-program"], ["cat"]),
        "Denied: execute tee out": piped(["cat", "names"], ["tee", "out"]),
        "Denied: execute tee by-shell": piped(["echo", "tee by-shell"], ["sh"]),
        "Denied: execute touch made": piped(["cat", "names"], ["touch", "made"]),
        "1\ttotal = weigh(plums)": call("edit", path="a.py", old_string="weigh(pears)", new_string=""),
        "syntax error at line 1": call("edit", path="a.py", old_string="plums)", new_string="plums"),
        "1 passed": piped(["python3", "-c", 'print("1 passed in 0.1s")'], ["cat"]),
    }
    with ScriptedModel(*steps.values(), *[Say("Done.")] * 4) as model:
        done = either.run("-p", "Go.", "--policy", either.policy(RULES, "default"), *model.flags("openai"))
    results = tool_results(model.requests[-1])
    for expected, result in zip(steps, results, strict=True):
        assert expected in result
    assert "141" not in results[2] and "127" in results[5]
    assert sorted(path.name for path in either.root.iterdir()) == [".git", "a.py", "names"]
    assert "Not verified" in done.stdout + done.stderr  # A later stage could make up a check's output.
