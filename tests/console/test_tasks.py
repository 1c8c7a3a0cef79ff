"""Each front in a task, in both tiers."""

import json
import socket
import termios
import urllib.request

import pytest

from support.mcp import Wire
from support.model import Say, ScriptedModel, call
from support.origins import free_port
from support.processes import eventually
from support.serving import serving
from support.terminal import Screen

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c6360606060000000050001a5f645400000000049454e44ae426082"
)


@pytest.fixture(params=["full", "container"])
def either(project, request):
    project.write("sub/a.txt", "mine\n")
    project.tier = request.param
    return project.on(request.param)


def sessions(project):
    return [row["body"] for row in json.loads(project.run("log", "--all", "--kind=session", "--json").stdout)]


def tasks(project):
    return sorted(path.name for path in project.base.glob("byleave/state/*/tasks/[!.]*"))


def test_a_server_keeps_brokers_only_for_its_own_task(project):
    project.forks = False
    project.write("sub/a.txt", "mine\n")

    def run(*options, script="cat a.txt"):
        return project.run("run", *options, "--", "sh", "-c", script, cwd=project.root / "sub").stdout

    with serving(project, "--task", "one"):
        assert run("--task=one", script="echo one > a.txt; pwd") == f"{project.root}/sub\n"
        assert [run("--task", "one"), run("--task", "two"), run(), run()] == ["one\n", *["mine\n"] * 3]
        assert "already runs for the task one" in project.run("serve", "--task", "ONE").stderr
    first, again, *others = (each["pid"] for each in sessions(project))
    assert (first, len({first, *others})) == (again, 4)


def test_a_preflight_makes_no_task_and_its_pass_lands_in_the_real_folder(either):
    append = ("--operation", 'bash={"command": "echo more >> sub/a.txt; cat sub/a.txt"}')

    def preflight(*more):
        done = either.run("preflight", "--task", "t", *append, "--effects", "--check", "--json", *more)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["operations"][0]["output"]

    assert (preflight(), tasks(either)) == ("mine\nmore\n", [])
    either.run("run", "--task", "t", "--", "sh", "-c", "echo its > sub/a.txt")
    assert preflight("--out", "p.toml") == "its\nmore\n"
    assert (either.root / "sub/a.txt").read_text() == "mine\n"
    done = either.run("run", "--task", "t", "--pass", "p.toml", "--", "sh", "-c", "cat sub/a.txt; ls")
    assert (done.stdout, (either.root / "p.toml").exists()) == ("its\nsub\n", True)
    assert done.stderr.count("has a path of its own") == (either.tier == "container")


def test_undo_checks_and_the_records_know_the_task(either):
    policy = either.policy('[checks]\ndefault = ["grep -q its sub/a.txt"]', "default")
    assert (either.run("undo", "--task", "t", "--yes").returncode, tasks(either)) == (2, [])
    with either.batch("--task", "t") as batch:
        batch.bash("echo its > sub/a.txt")
        assert f"s1  {either.root}  (task t, call" in either.run("ps", "--workspace", ".").stdout
    assert either.run("validate", "run", "--task", "t", "--policy", policy).returncode == 0
    assert "byleave undo --task t " in either.run("undo", "--task", "t", "--yes").stdout
    assert either.run("run", "--task", "t", "--", "cat", "sub/a.txt").stdout == "mine\n"
    either.run("call", "ls")
    assert [(each["workspace"], each.get("task")) for each in sessions(either)] == [
        (str(either.root), task) for task in ("t", "t", "t", "t", None)
    ]
    assert "s4 session    run, task t," in either.run("log", "--task", "T").stdout
    assert ["Task", "t"] in [
        line.replace(":", "").split() for line in either.run("report", "--task", "t").stdout.splitlines()
    ]


def test_an_mcp_client_is_told_and_its_question_names_the_task(either):
    (either.outside / "b.txt").write_text("outside\n")
    with Screen(either, "approve", "--workspace", ".") as screen:
        screen.expect("Waiting for questions")
        with Wire(either, "--task", "t", modern=True) as wire:
            told = wire.request("server/discover")["result"]["instructions"]
            wire.send("tools/call", name="read", arguments={"path": str(either.outside / "b.txt")})
            assert f"In the task t of {either.root}." in " ".join(screen.answer("n").split())
            wire.receive()
    assert "the task t, a private copy" in told
    assert ("cannot be read" in told) == (either.tier == "container")


def test_mcp_setup_passes_the_task_on_but_not_to_the_hook(project):
    assert project.run("mcp", "setup", "claude", "--task", "t", "--write").returncode == 0
    written = json.loads((project.root / ".mcp.json").read_text())
    assert (written["mcpServers"]["byleave"]["args"][2:], tasks(project)) == (["mcp", "--task", "t"], [])
    assert project.run("mcp", "setup", "claude-hook", "--task", "t").returncode == 2
    assert project.run("mcp", "setup", "claude", "--task", "a/b").returncode == 2


def test_a_conversation_goes_on_in_its_task_with_the_persons_own_image(either):
    steps = (call("bash", command="echo its > sub/a.txt"), Say("Done."), Say("Hello."))
    steps += (call("bash", command="cat sub/a.txt"), Say("Seen."), Say("Moved."))
    with ScriptedModel(*steps) as model:

        def ask(*options):
            done = either.run("-p", "--json", *model.flags(), *options, "Go.")
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout)

        first, plain = ask("--task", "t"), ask()
        either.write("shot.png", PNG)
        either.write(".env", PNG)
        again = ask("--resume", first["session"], "--attach", "shot.png")
        assert (again["session"], again["task"], plain["task"]) == (first["session"], "t", None)
        assert "its\\n" in (seen := str(model.requests[-1])) and "image/png" in seen
        assert ["Your task: t" in str(each) for each in model.requests[1:4]] == [True, False, True]
        for refused in (("-c", "--attach", ".env"), ("-c", "--task", "other")):
            assert either.run("-p", *model.flags(), *refused, "Go.").returncode == 2
        assert tasks(either) == ["t"]
        assert ask("--resume", plain["session"], "--task", "t")["task"] == "t"
        assert "was in the workspace" in str(model.requests[-1])
    assert (either.root / "sub/a.txt").read_text() == "mine\n"


def test_tasks_serve_one_port_at_once_beside_the_person(project):
    def fetch(port):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{port}/who").read()
        except OSError:
            return None

    def moved(note):
        return int(note.partition("127.0.0.1:")[2].partition(",")[0])

    port = free_port()
    policy = ("--policy", project.policy(f"[network]\npublish = [{port}]", "default"))
    serve = f"printf $0 > who; exec python3 -m http.server {port} --bind 127.0.0.1"
    with project.batch("--task", "a", *policy) as a, project.batch("--task", "b", *policy) as b:
        first, second = (
            each.call("exec", command="sh", args=["-c", serve, name], background=True)["notes"]
            for each, name in ((a, "a"), (b, "b"))
        )
        with project.start("run", "--task", "c", *policy, "--", "sh", "-c", serve, "c") as c:
            try:
                ports = [port, moved(second[0]), moved(c.stderr.readline())]
                assert [eventually(lambda each=each: fetch(each)) for each in ports] == [b"a", b"b", b"c"]
            finally:
                c.terminate()
        assert (first, b.bash(f"curl -s localhost:{port}/who")["output"]) == ([], "b")
        assert f"port {port} is at 127.0.0.1:{ports[1]}" in project.run("ps").stdout
    with (
        socket.create_server(("127.0.0.1", port)),
        ScriptedModel(call("bash", command="touch x"), Say("Ok.")) as model,
    ):
        said = project.run("-p", "--task", "a", *policy, *model.flags(), "Go.").stderr
    assert f"Port {port} is published at" in said and "is published at" in str(model.requests[-1])


def test_the_chat_offers_each_change_and_passes_a_word_back_on(either):
    def send(line, wanted):
        screen.until(lambda: not termios.tcgetattr(screen.slave)[0] & termios.ICRNL)
        screen.type(f"{line}\r")
        return screen.expect(wanted)

    either.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    mine = either.root / "sub/a.txt"
    steps = (call("bash", command="echo one > sub/a.txt"), Say("Wrote one."))
    steps += (call("bash", command="echo two > sub/a.txt", background=True),)
    steps += (call("bash", command="until grep -q two sub/a.txt; do sleep 0.05; done"), Say("Wrote two."))
    steps += (call("bash", command="cat sub/a.txt"), Say("It says two."))
    with ScriptedModel(*steps) as model, Screen(either, "--task", "t", *model.flags()) as screen:
        screen.expect("In the task t")
        send("Go.", "Byleave asks")
        assert {"  | Wrote one.", "  | +one"} <= set(screen.answer("n Make it two.").splitlines())
        assert "+two" in screen.answer("n")
        screen.expect("/apply offers it again")
        send("What does it say?", "It says two.")
        assert "Byleave asks" not in send("/export talk.md", "Saved as talk.md")
        assert mine.read_text() == "mine\n"
        send("/apply", "Byleave asks")
        screen.answer("y")
        screen.expect("Applied the task t")
    assert (mine.read_text(), "Make it two." in (either.root / "talk.md").read_text()) == ("two\n", True)
    assert "Make it two." in str(model.requests[2]) and "hand_back" not in str(model.requests[0])


def test_cleanup_removes_only_finished_tasks(project):
    def cleanup(*options):
        found = json.loads(project.run("storage", "cleanup", "--json", *options).stdout)["tasks"]
        return [each["name"] for each in found if not each["kept"]]

    project.write("a.txt", "mine\n")
    for name in ("applied", "broken", "edited"):
        project.run("run", "--task", name, "--", "touch", name)
    project.run("run", "--task", "committed", "--", "git", "commit", "--allow-empty", "-m", "Empty")
    assert project.run("task", "apply", "applied", "--yes").returncode == 0
    next(project.base.glob("byleave/state/*/tasks/broken/task.json")).write_text("{")
    with project.batch("--task", "live") as batch:
        batch.call("ls")
        status = json.loads(project.run("storage", "status", "--json").stdout)
        assert (len(status["tasks"]), status["bytes"]["tasks"] > status["bytes"]["other"]) == (5, True)
        assert (cleanup("--apply"), cleanup("--all"), len(tasks(project))) == ([], ["applied"], 5)
        assert cleanup("--older-than", "0", "--apply") == ["applied"]
    assert (cleanup("--all", "--apply"), tasks(project)) == (["live"], ["broken", "committed", "edited"])
