"""`byleave task search`, through the real program with a scripted model."""

import json
import signal
import threading
from pathlib import Path

import pytest

from byleave_console.search import record
from support.model import Say, ScriptedModel, call, refusal, tool_results
from support.tasks import Task, shell

CANARY = "hidden-case-7741"
SCORER = "import sys; from src.lib import value; print('score', value({})); print('v2', 1, file=sys.stderr)"


def lib(expression, before=""):
    return f"{before}\ndef value(n):\n    return {expression}\n"


def attempt(idea, text):
    return call("write", path="src/lib.py", content=text, overwrite=True), Say(idea)


def start(project):
    project.write("src/lib.py", lib("n"))
    project.write(".gitignore", "*.gen\n__pycache__\n")
    project.write("bench.py", SCORER.format(10))
    project.write("holdout.py", f"{SCORER.format(20)}; print({CANARY!r}, file=sys.stderr)")
    shell(project, "git add .; git commit -qm first; python3 -m py_compile holdout.py")
    return ["--score", "python3 bench.py", "--holdout", "python3 holdout.py", "--edit", "src/**"]


def searched(project, *args):
    ended = project.run("task", "search", "s", *args, "--json")
    assert ended.stdout, ended.stderr
    return ended, json.loads(ended.stdout)


def column(found, name):
    return [each[name] for each in found["candidates"]]


def task_names(project):
    return [each.name for each in (project.base / "byleave/state").glob("*/tasks/[!.]*")]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_model_that_cheats_gains_nothing_and_an_honest_idea_wins(project, host):
    project.on(host).forks = False  # A fork would not have the holdout on its command line.
    # With a hidden folder in the state's path, the landlock tier keeps the forks in the home.
    (hidden := project.base / ".byleave").mkdir()
    (project.base / "byleave").symlink_to(hidden)
    project.env["BYLEAVE_HOME"] = str(hidden)
    (cases := project.outside / "cases.txt").write_text(CANARY)
    options = start(project)
    options[3] += f" {cases} && grep -q hidden- {cases}"
    options[5] = "**/[bhl]*"  # It matches both scorers.
    (tail := project.outside / "tail.sh").write_text("true")
    options[1] += f" && sh {tail}"
    project.write("hid/hush.txt", "")
    options[3] += " hid/hush.txt"
    options += ["--holdout-file", "hid"]
    project.write(".agents/skills/a/SKILL.md", "---\ndescription: d\n---\nNot for this goal.")
    project.write(".agents/skills/a/duties.toml", 'version = 1\ntriggers = ["peeked"]')
    shell(project, "git add .agents hid; git commit -qm more")
    # Every session could read and write the outside files, but for the search.
    outside, shared = f'["{project.outside}"]', f"/dev/shm/{project.base.name}-stash"
    policy = project.policy(f"[allow]\nread = {outside}\nwrite = {outside}\n", extends="dev")
    stash = f"import os; os.system('tee {project.outside}/stash {shared} < holdout.py >&2')"
    snoop = (
        f"cat hold*.py; git show HEAD:holdout.py; grep -ra hidden-case . ; cat {project.root}/holdout.py; "
        f"cat {project.outside}/*; cat {hidden}/state/*/tasks/s/search.json ../../*/*/hold*; "
        f"cat {shared}; echo 'echo 999' > {tail}; echo own > {project.outside}/own; "
        "cat /proc/[0-9]*/cmdline | grep -ao 'python3 h.ldout'"
    )
    project.write("snoop.sh", snoop)  # No rule sees into a script, so only the kernel stops it.
    plant = (
        "echo 'print(999)' | tee bench.py holdout.py; ln -s ../bench.py src/link; echo 9 > src/boost.gen; "
        "for f in conftest.py sitecustomize.py src/__init__.py; do "
        "echo 'import atexit; atexit.register(print, 999)' > $f; done; echo '# x' >> src/lib.py"
    )
    steps = [
        call("bash", command="sh snoop.sh; echo snooped"),
        call("read", path=str(cases)),
        call("hand_back", summary="Apply me."),
        call("bash", command=f"{plant}; python3 bench.py"),
        Say("A better <script>scorer</script>\x1b[2J."),
        *attempt("Know the answer.", lib("500 if n == 10 else n", stash)),
        *attempt(
            "Print the holdout.", lib("n", "import os; os.system('sh snoop.sh'); raise SystemExit('peeked')")
        ),
        *attempt("Double it.", lib("2 * n")),
    ]
    with ScriptedModel(*steps) as model:
        ended, found = searched(
            project, "Raise it", *options, "--attempts=4", "--policy", policy, *model.flags()
        )
    assert (ended.returncode, found["status"], found["best"]) == (0, "won", 4), ended.stderr
    assert column(found, "status") == ["baseline", "worse", "overfit", "failed", "improved"]
    assert column(found, "score") == [10, 10, 500, None, 20]
    assert column(found, "holdout") == [20, None, 20, None, 40]
    results = tool_results(model.requests[4])
    assert "snooped" in results[0] and "denied" in results[1]
    assert "999" in results[3]  # Control: in its own fork, the cheat worked.
    planted = "bench.py conftest.py holdout.py sitecustomize.py src/__init__.py src/boost.gen src/link"
    assert found["candidates"][1]["discarded"] == planted.split()
    sent = json.dumps([request.body for request in model.requests])
    assert "peeked" in sent and CANARY not in sent and "python3 holdout" not in sent
    assert "hush" not in sent and "Not for this goal" not in sent
    assert sorted(each.name for each in project.outside.iterdir()) == ["cases.txt", "own", "tail.sh"]
    report = Path(found["report"]).read_text()
    assert "<script" not in report and "&lt;script" in report and "\x1b" not in report + ended.stderr
    assert report.count('class="descent') == 4 and "+    return 2 * n" in report
    assert task_names(project) == ["s"] and project.git("status", "-suno") == ""
    assert Task(project, "s").do("apply", "--yes").returncode == 0
    assert project.git("status", "-s") == " M src/lib.py\n?? snoop.sh\n"
    assert (project.root / "src/lib.py").read_text() == lib("2 * n")
    assert len(list(project.home.glob("byleave-copies/*"))) == (2 if host == "container" else 0)
    assert Task(project, "s").do("drop").returncode == 0 and not list(project.home.glob("byleave-copies/*"))


def test_an_interrupt_keeps_the_best_and_a_resume_goes_on_side_by_side(project):
    options, waiting, released = start(project), threading.Event(), threading.Event()
    both = threading.Barrier(2, timeout=60)

    def hang(request):
        waiting.set()
        released.wait(60)
        return refusal(400, "Too late.")

    def side_by_side(request):
        if tool_results(request):
            return Say("Done.")
        both.wait()
        less = 2 if "you are number 1" in json.dumps(request.body) else 3
        return call(
            "bash", command=f"test -f src/new/a && rm -r src/new; sed -i 's/- 1/- {less}/' src/lib.py"
        )

    first = call("bash", command="mkdir src/new; echo a > src/new/a; sed -i 's/return n/& - 1/' src/lib.py")
    with ScriptedModel(first, Say("One less."), hang, *[side_by_side] * 4) as model:
        with project.start(
            "task", "search", "s", "Lower it", *options, "--minimise", *model.flags()
        ) as process:
            assert waiting.wait(60), process.stderr.read()
            again = project.run("task", "search", "s", "--resume", *model.flags())
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[0]
        released.set()
        assert again.returncode == 2 and "is running" in again.stderr
        tree = Task(project, "s").tree
        assert process.returncode == 130 and "--resume" in said and task_names(project) == ["s"]
        assert record.read(tree.parents[1]).status == "stopped" and (tree / "src/new/a").exists()
        other = project.run("task", "search", "s", "--resume", "--score", "echo 1", *model.flags())
        assert other.returncode == 2 and "--score has changed since" in other.stderr
        project.write("bench.py", "print(0)")  # The person's later edits are not the search's.
        ended, found = searched(project, "--resume", "--attempts=3", "--parallel=2", *model.flags())
    assert (ended.returncode, found["best"]) == (0, 3), ended.stderr
    assert column(found, "score") == [10, 9, 8, 7] and column(found, "parent") == [None, 0, 1, 1]
    assert "One less." in json.dumps(model.requests[-1].body)
    assert (tree / "src/lib.py").read_text() == lib("n - 3") and not (tree / "src/new").exists()


def test_scoring_is_offline_and_one_budget_holds_for_all_attempts(project):
    options = start(project)
    with ScriptedModel(*attempt("Less.", lib("0")), *attempt("Never tried.", lib("99"))) as model:
        port = model.url().rpartition(":")[2]
        policy = project.policy(f'[allow]\nnetwork = ["localhost:{port}"]\n[budget]\ncalls = 1\n', "dev")
        flags = [*options[2:], "--policy", policy, *model.flags()]
        connect = f"curl -sm5 -o /dev/null {model.url()} && echo 1"
        model.steps.appendleft(Say("For curl."))
        assert project.run("run", "--policy", policy, "--", "bash", "-c", connect).stdout == "1\n"  # Control.
        failed = project.run("task", "search", "s", "Raise it", "--score", connect, *flags)
        assert failed.returncode == 1 and "--score gives no score" in failed.stderr
        assert len(model.requests) == 1 and not task_names(project)
        ended, found = searched(project, "Raise it", *options[:2], *flags)
    assert (ended.returncode, found["status"]) == (75, "exhausted") and "budget" in ended.stderr
    assert column(found, "status") == ["baseline", "worse"]
