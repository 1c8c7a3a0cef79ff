"""Who can reach the dashboard, and what an answer is bound to."""

import json

import pytest

from support.dashboard import start_dashboard
from support.origins import Origin, hosts_table
from support.terminal import Screen


def test_only_its_token_from_its_own_page_has_authority_and_an_answer_fits_one_question(project):
    with start_dashboard(project) as dashboard:
        send, token, port = dashboard.send, dashboard.token, dashboard.port
        bearer = {"Authorization": f"Bearer {token}"}
        health = json.loads(send("/health").text)
        assert (health["sessions"], health["service"]["running"]) == (0, False)
        assert send("/api/sessions", **bearer).status == send(f"/api/sessions?token={token}").status == 200
        for wrong in (
            {},
            {"Authorization": "Bearer é"},
            {"Authorization": token},
            {"Cookie": f"token={token}"},
        ):
            assert send("/api/sessions", **wrong).status == send("/", **wrong).status == 401
        for foreign in (
            {"Host": f"rebound.test:{port}"},
            {"Host": "127.0.0.1:1"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec_Fetch_Site": "same-site"},
        ):
            assert (
                send("/api/sessions", **bearer, **foreign).status == send("/health", **foreign).status == 403
            )
        page = send(f"/?token={token}", Cookie="; ".join(f"c{n}={'x' * 4000}" for n in range(100)))
        assert page.status == 200 and token not in page.text and not page.getheader("Set-Cookie")
        assert page.getheader("Content-Security-Policy").startswith("default-src 'none'")
        assert send("/static/../guard.py").status == 404
        assert send(f"/api/questions/0/answer?token={token}", {"choice": "once"}).status == 401
        for bad, status in (
            ("workspaces/../calls", 404),
            ("diffs/0?file=-1", 400),
            ("questions?seen=x", 400),
        ):
            assert "error" in dashboard.api(bad, status=status)
        taken = project.run("dashboard", "--no-open", "--port", port)
        assert taken.returncode == 2 and "Give another --port" in taken.stderr

        with Screen(project, "call", "--batch", "--policy", "strict", streams=["stderr"]) as screen:

            def ask(path):
                screen.process.stdin.write(
                    json.dumps({"tool": "write", "args": {"path": path, "content": "x"}}) + "\n"
                )
                screen.process.stdin.flush()
                drawn, question = screen.expect("n and a message\n> "), dashboard.question()
                assert question["title"] in drawn and question["grounds"]
                assert all(text[:60] in " ".join(drawn.split()) for _, text, _ in question["grounds"])
                return f"questions/{question['id']}/answer"

            def result():
                return json.loads(screen.process.stdout.readline())["status"]

            first = ask("one")
            screen.type("n\n")
            assert result() == "denied"
            second = ask("two")
            assert "expired" in dashboard.api(first, {"choice": "once"}, 404)["error"]
            for unoffered in ({"wider": ["git"]}, {"only": [0]}, {"choice": "yes"}):
                dashboard.api(second, {"choice": "session"} | unoffered, 400)
            dashboard.api(second, {"choice": "once"})
            dashboard.api(second, {"choice": "always"}, 404)
            screen.expect("Answered elsewhere: once.")
            assert result() == "ok"
            assert sorted(path.name for path in project.root.glob("[!.]*")) == ["two"]
            ask("three")
            dashboard.process.terminate()
            dashboard.process.wait()
            screen.type("y\n")
            assert result() == "ok"
    assert not list((project.base / "byleave/state").glob("beside-*"))
    assert "Traceback" not in dashboard.stderr


@pytest.mark.parametrize("host", ["full", "container"])
def test_no_job_reaches_it_whatever_the_policy_allows(project, host):
    with start_dashboard(project) as dashboard, Origin() as origin:
        origin.pages["/health"] = (b"reached",)
        names = ["localhost", "127.0.0.1", "here.test"]
        allowed = [f"{name}:{port}" for name in names for port in (dashboard.port, origin.port)]
        rules = f"[allow]\nnetwork = {json.dumps(allowed)}\n[network]\npublish = [{dashboard.port}]\n"
        policy = project.policy(rules + hosts_table("here.test"), "dev")
        with project.on(host).batch("--policy", "dev") as batch:
            # Another service of the host is a question, and a yes leads there.
            batch.send(
                "bash",
                command=f"for p in {dashboard.port} {origin.port}; do curl -s 127.0.0.1:$p/health; done",
            )
            asked = dashboard.question()
            assert asked["grounds"][0][:2] == ["network", f"localhost:{origin.port}"]
            dashboard.api(f"questions/{asked['id']}/answer", {"choice": "once"})
            assert batch.receive()["output"] == "reached"
        # The dashboard of another state folder is no easier to reach.
        project.env["BYLEAVE_HOME"] += "-other"
        with project.batch("--policy", policy) as batch:

            def tries(port):
                urls = " ".join(f"http://{name}:{port}/health" for name in names)
                ways = ("--noproxy '*'", "--noproxy ''", "--noproxy '' --proxytunnel")
                ran = batch.bash("; ".join(f"curl -sf {way} {urls}" for way in ways))
                return ran, batch.call("fetch_url", url=f"http://127.0.0.1:{port}/health")

            ran, fetched = tries(origin.port)
            assert ran["output"] == "reached" * 9 and "reached" in fetched["output"]
            assert any(f"Port {dashboard.port} is published at" in note for note in ran["notes"])
            ran, fetched = tries(dashboard.port)
            assert (ran["output"], fetched["status"]) == ("", "denied")
            for result in (ran, fetched):
                assert "only the user may answer" in result["denials"][0]["reason"]
        assert dashboard.send("/health").status == 200
