"""Workers, their blockers and waivers, through the real program."""

import json
import termios
import threading

import pytest

from support.model import Say, ScriptedModel, call, tool_results
from support.origins import Origin
from support.terminal import Screen

ROLES = {"qa": "as a user would", "reviewer": "Review the work", "explorer": "question about the repository"}
CHECK = "echo 1 passed"


def role_of(request):
    system = request.body["system"][0]["text"]
    return next((role for role, words in ROLES.items() if words in system), "lead")


def by_role(**scripts):
    """Workers ask side by side, so each role has a script of its own."""

    def step(request):
        reply = scripts[role_of(request)].pop(0)
        return reply() if callable(reply) else reply

    return ScriptedModel(*[step] * sum(map(len, scripts.values())))


def last_of(model, role):
    return [each for each in model.requests if role_of(each) == role][-1]


def delegate(*roles):
    return Say(calls=[("delegate", {"task": "Try it.", "role": role}) for role in roles])


@pytest.mark.parametrize("host", ["full", "container"])
def test_qa_works_in_a_fork_and_nothing_that_it_does_lasts(project, host):
    project.on(host).write("app.py", "print('old')\n")
    project.write(".env", "KEY=hunter2-secret\n")
    with Origin() as origin:
        policy = project.policy(
            f'[allow]\nnetwork = ["127.0.0.1:{origin.port}"]\nwrite = ["{project.outside}/**"]', "ci"
        )
        fetch = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{origin.port}/ping').read())"
        tries = [
            ("edit", {"path": "app.py", "old_string": "old", "new_string": "new"}),
            ("bash", {"command": "python3 app.py; echo made > made.txt; git add app.py; git commit -qm x"}),
            ("read", {"path": "made.txt"}),
            ("grep", {"pattern": "new", "include": "*.py"}),
            ("bash", {"command": "grep -r KEY . --include=.e*"}),
            ("bash", {"command": f"touch {project.outside}/a", "needs": {"plain": True}}),
            ("write", {"path": f"{project.outside}/b", "content": ""}),
            ("bash", {"command": "touch late", "background": True}),
            ("exec", {"command": "python3", "args": ["-c", fetch]}),
        ]
        lead = [delegate("qa"), Say(calls=[tries[-1]]), Say("Done.")]
        with by_role(lead=lead, qa=[Say(calls=tries), Say("It prints new: app.py:1.")]) as model:
            done = project.run("-p", "Go.", "--policy", policy, "--denials-ok", "--json", *model.flags())
        assert len(origin.requests) == 1  # The lead's, which is the control.
    _, ran, read, found, secret, _, outside, background, offline = tool_results(last_of(model, "qa"))
    assert "new" in ran and "made" in read and "app.py:1" in found and "hunter2" not in secret, done.stderr
    assert "only the workspace" in outside and "background job cannot" in background and "pong" not in offline
    assert tool_results(last_of(model, "lead"))[0] == "It prints new: app.py:1."
    assert (project.root / "app.py").read_text() == "print('old')\n" and not any(project.outside.iterdir())
    assert project.git("status", "--short").split() == ["??", ".env", "??", "app.py"]
    assert not any(each["changes"] for each in json.loads(done.stdout)["calls"])


def test_a_blocker_holds_the_gate_until_a_worker_of_its_role_has_looked_again(project):
    project.write("app.py", "a = 1\nb = a / 0\n")
    for key, value in (("workers.all.model", "cheap"), ("workers.explorer.calls", "1")):
        assert project.run("config", "set", key, value).returncode == 0
    flags = [
        "--policy",
        project.policy(f'[checks]\ndefault = ["{CHECK}"]', "ci"),
        "--require-checks",
        "--json",
    ]
    read, block = call("read", path="app.py"), call("blocker", text="app.py:2 divides by zero")
    answer = call("delegate", task="Just say OK.", role="explorer", answers="blocker:1")
    reviewer = [
        block,
        read,
        block,
        Say("See app.py:2 and lib.py:9."),
        Say("See app.py:2 and lib.py:9."),
        Say("CLEARED"),
    ]
    lead = [delegate("reviewer", "explorer"), call("bash", command=CHECK), Say("Done."), answer, Say("Done!")]
    with by_role(lead=lead, reviewer=reviewer, explorer=[read, read]) as model:
        done = project.run("-p", "Go.", *flags, *model.flags())
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["verdict"]) == (1, "blocker:1 is open: app.py:2 divides by zero.")
    assert {(role_of(each) == "lead", each.body["model"]) for each in model.requests} == {
        (1, "scripted"),
        (0, "cheap"),
    }
    reviewed, explored, _, lazy = tool_results(last_of(model, "lead"))
    assert "cites lines that it did not see: lib.py:9." in reviewed and "share of the budget" in explored
    assert "blocker:1 stays" in lazy and "divides by zero" in str(last_of(model, "reviewer").body["messages"])
    assert "You have not seen app.py:2" in str([each.body for each in model.requests])
    assert "fetch_url" not in str(last_of(model, "explorer").body["tools"])

    mend = call("edit", path="app.py", old_string="0", new_string="2")
    lead = [mend, answer, call("bash", command=CHECK), Say("Done.")]
    with by_role(lead=lead, reviewer=[read, Say("app.py:2 is mended.\nCLEARED")]) as model:
        done = project.run("-p", "Go on.", "--continue", *flags, *model.flags())
    assert done.returncode == 0 and "blocker:1 is cleared" in done.stderr


def test_the_person_stops_one_worker_and_waives_its_blocker_for_a_time(project):
    project.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    project.write("app.py", "b = 1 / 0\n")
    waits, stopped = threading.Event(), threading.Event()

    def until_stopped():
        waits.set()
        stopped.wait(60)
        return Say("Nothing to add.")

    def send(line, wanted):
        screen.until(lambda: not termios.tcgetattr(screen.slave)[0] & termios.ICRNL)
        screen.type(f"{line}\r")
        return screen.expect(wanted)

    reviewer = [call("read", path="app.py"), call("blocker", text="app.py:1 divides by zero"), until_stopped]
    lead = [delegate("reviewer", "explorer"), Say("Done."), Say("I cannot.")]
    with (
        by_role(lead=lead, reviewer=reviewer, explorer=[lambda: stopped.wait(60) and Say("Found.")]) as model,
        Screen(project, "--policy", "dev", *model.flags()) as screen,
    ):
        screen.expect("/help")
        number = send("Go.", "The worker reviewer ") and screen.expect(" starts").split()[0]
        screen.until(waits.is_set)
        assert "reviewer: Try it." in project.run("ps").stdout
        screen.type(f"/stop {number}\r")
        screen.expect("The user stopped the worker.")
        stopped.set()
        screen.expect("Not verified: blocker:1 is open")
        assert tool_results(last_of(model, "lead"))[1] == "Found."
        screen.expect("tokens in")
        send("/waive nothing", "Give what is open (blocker:1)")
        send("/waive blocker:1 30m", "(waived for 30 min)")
        send("/status", "no checks are known")
        send("/waive all 0s", "blocker:1: app.py:1")
        send("/status", "blocker:1 is open")
    rows = json.loads(project.run("log", "--kind=waiver", "--json").stdout)
    assert [row["body"]["seconds"] for row in rows] == [1800, 0]
