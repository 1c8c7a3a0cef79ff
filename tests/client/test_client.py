import asyncio
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

from byleave import Answer, Client, Error
from support.processes import command_line, descendants, eventually
from support.serving import serving


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.root)


def ours(word):
    return [pid for pid in descendants(os.getpid()) if word in command_line(pid)]


def test_a_client_starts_its_own_broker_and_ends_it(project):
    with Client(policy="ci") as client:
        assert (client.welcome.session, client.welcome.preset) == ("s1", "ci")
        assert (
            client.call("write", {"content": "é\n"}, path=project.root / "a.txt").changes[0].path == "a.txt"
        )
        assert client.call("bash", command="cat a.txt; exit 3").output == "é\n"
        assert client.call("bash", command="git push").denials[0].nature == "execute"
        planned = client.preflight(("bash", {"command": "git push"}), ("ls", {}), ("nope", {}))
        assert [each["current_decision"] for each in planned["operations"]] == ["deny", "allow", "invalid"]
        assert "command" in next(t for t in client.tools() if t["name"] == "bash")["schema"]["properties"]
        for args in ({"content": "x" * (32 << 20)}, json.loads('{"a":' * 70 + "1" + "}" * 70)):
            with pytest.raises(Error, match="limit"):
                client.call("write", args)
        assert client.call("exec", command="sleep", args=["601"], background=True).job
        eventually(lambda: ours("sleep 601"))
    assert not ours("serve --stdio")
    with pytest.raises(Error, match="closed"):
        client.call("ls")
    assert project.run("report", "--check").returncode == 77


def test_the_tools_of_the_config_are_planned_and_listed(project, caplog):
    (config := project.base / "byleave/config").mkdir(parents=True)
    tables = '[tools.greet]\ndescription = "Greets."\nargv = ["echo", "hi"]\n[tools.broken]\nargv = 1\n'
    (config / "config.toml").write_text(f"version = 1\n{tables}")
    with Client(policy="ci") as client:
        assert client.preflight(("user:greet", {}))["operations"][0]["current_decision"] != "invalid"
        added = [(tool["name"], tool["model_name"]) for tool in client.tools() if ":" in tool["name"]]
        assert added == [("user:greet", "user_greet")]
    assert "broken" in caplog.text


def test_failures_are_errors_with_a_code(project):
    with pytest.raises(Error, match="No `byleave serve` answers"):
        Client.connect()
    with pytest.raises(Error, match=r"policy\.toml:3") as bad, Client(policy=project.policy("nonsense = 1")):
        pass
    with Client(policy=project.policy("[budget]\ncalls = 1", "ci")) as client:
        assert client.call("ls").status == "ok"
        with pytest.raises(Error) as spent:
            client.call("ls")
    assert (bad.value.code, spent.value.code) == ("usage", "budget")
    with (
        serving(project, "--policy", "dev") as server,
        Client.connect() as client,
        ThreadPoolExecutor() as pool,
    ):
        waiting = pool.submit(client.call, "exec", command="sleep", args=["602"])
        eventually(lambda: ours("sleep 602"))
        server.kill()
        assert waiting.exception().code == "closed"


def test_each_client_has_its_own_approver_and_grants(project, caplog):
    questions, answers = [], [Answer("session"), Answer("no", "Use b."), "yes", None]

    def approve(question):
        questions.append(question)
        return answers.pop(0)

    with serving(project, "--policy", "strict"), Client.connect(approve=approve) as asked:
        for content in ("one\x1b[2J\n", "two\n"):
            assert asked.call("write", path="a", content=content, overwrite=True).status == "ok"
        [question] = questions
        assert [(ask.nature, ask.resource) for ask in question.asks] == [("write", "a")]
        assert ("+one\x1b[2J" in question.diff, "\x1b" in question.text) == (True, False)
        with Client.connect(workspace=project.root) as other:
            assert "byleave approve" in other.call("write", path="a", content="", overwrite=True).output
        assert "Use b." in asked.call("write", path="c", content="").output
        # A true value that is not True, a forgotten return, and an exception.
        assert {asked.call("write", path="c", content="").status for _ in range(3)} == {"denied"}
        answers += [Answer("session", wider=("git",)), Answer("session", wider=("edits",))]
        assert {asked.call("write", path=name, content="").status for name in "def"} == {"ok"}
        assert ([*questions[-1].wider], questions[-1].asks[0].resource) == (["edits"], "e")
    assert caplog.text.count("The approver failed") == 3
    for choice, wider in (("once", ("edits",)), ("session", "edits")):
        with pytest.raises(ValueError, match="wider"):
            Answer(choice, wider=wider)
    with (
        serving(project, "--policy", "strict", "--headless"),
        Client.connect(approve=lambda _: True) as client,
    ):
        assert client.call("write", path="c", content="").status == "denied"
    assert not (project.root / "c").exists()


async def cancel_in_asyncio(work, when):
    task = asyncio.ensure_future(work())
    await asyncio.to_thread(eventually, when)
    task.cancel()


async def cancel_in_trio(work, when):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(work)
        await trio.to_thread.run_sync(eventually, when)
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("library", [asyncio, trio])
def test_async_code_approves_in_its_own_loop_and_cancels(project, library):
    cancel, seen = cancel_in_trio if library is trio else cancel_in_asyncio, []

    async def approve(question):
        try:
            seen.append(question.subject)
            await library.sleep(600 if "never" in question.subject else 0)
            return True
        finally:
            seen.append("done")

    async def main():
        async with Client(policy="strict", approve=approve) as client:
            await cancel(lambda: client.acall("bash", command="touch never"), lambda: seen)
            while seen[-1] != "done":
                await library.sleep(0.01)
            await cancel(lambda: client.acall("bash", command="sleep 603"), lambda: ours("sleep 603"))
            while ours("sleep 603"):
                await library.sleep(0.01)
            assert (await client.apreflight(("ls", {})))["operations"][0]["current_decision"] == "allow"
            assert "read" in [tool["name"] for tool in await client.atools()]
            return await client.acall("bash", command="echo hi")

    assert (trio.run(main) if library is trio else asyncio.run(main())).output == "hi\n"
    assert not (project.root / "never").exists()


def test_64_clients_lose_no_call(project):
    calls = 20
    for number in range(calls):
        project.write(f"{number}.txt", f"<{number}>")

    def work(client):
        results = [client.call("read", path=f"{number}.txt") for number in range(calls)]
        client.close()
        assert all(f"<{number}>" in result.output for number, result in enumerate(results)), results
        return [result.id for result in results]

    with serving(project, "--policy", "dev"), ThreadPoolExecutor(64) as pool:
        ids = [id for each in pool.map(work, [Client.connect() for _ in range(64)]) for id in each]
    counts = json.loads(project.run("report", "--all", "--json").stdout)["counts"]
    assert len(set(ids)) == counts["calls"]["ok"] == 64 * calls
    assert counts["sessions"] == {"started": 64, "ended": 64}


def test_the_client_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); from byleave import *; "
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'byleave'}\n"


def test_the_examples_in_the_manual_run():
    manual = (Path(__file__).parents[2] / "docs/client.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.S)
    plain, asking = (subprocess.check_output([sys.executable, "-c", each], text=True) for each in examples)
    assert plain.startswith("denied [")
    assert ("+hello" in asking, asking.endswith("\ndenied\n")) == (True, True)


def test_threads_share_a_client_with_requests_larger_than_the_socket_holds(project):
    contents = {f"{number}.txt": str(number) * (600_000 if number % 2 else 1) for number in range(8)}
    with Client(policy="ci") as client, ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda path: client.call("write", path=path, content=contents[path]), contents)
        )
    assert {result.status for result in results} == {"ok"}
    assert {path: (project.root / path).read_text() for path in contents} == contents


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_client_reaches_its_task_either_way_and_never_the_workspace(project, host):
    project.write("a.txt", "mine\n")
    with Client(task="t") as client:
        assert client.welcome.task == "t"
        assert client.call("bash", command="echo its > a.txt").status == "ok"
    with serving(project.on(host)), serving(project, "--task", "t"):
        for task, text in ((None, "mine\n"), ("t", "its\n")):
            with Client.connect(task=task) as client:
                assert (client.welcome.task, client.call("bash", command="cat a.txt").output) == (task, text)
        with pytest.raises(Error, match="No `byleave serve` answers"):
            Client.connect(task="other")
