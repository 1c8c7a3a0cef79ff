"""What jobs that overlap share, and what they do not."""

import socket
import urllib.request

import pytest

from support.origins import free_port, hosts_table
from support.processes import eventually
from support.project import Batch
from support.repository import ok, refused
from support.terminal import Screen

SERVER = """
import http.server, sys
print(open(".env").read(), flush=True)
http.server.test(http.server.SimpleHTTPRequestHandler, port=int(sys.argv[1]), bind="127.0.0.1")
"""


def from_the_host(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    except OSError:
        return None


@pytest.mark.parametrize("table", ["allow", "grant"])
def test_a_server_with_a_secret_is_published_and_other_jobs_need_leave_for_it(project, table):
    project.write(".env", "PRESS_KEY=made-up-111\n")
    project.write("index.html", "cider")
    project.write("serve.py", SERVER)
    port, closed = free_port(), free_port()
    rules = f'[network]\npublish = [{port}, {closed}]\n[{table}]\nnetwork = ["localhost:{port}"]\n'
    for each in (port, closed):
        rules += f'[[template]]\nname = "{each}"\nmatch = "python3 serve.py {each}"\nreveal = [".env"]\n'
    url = f"http://localhost:{port}/"
    with project.batch("--policy", project.policy(rules, "dev")) as batch:
        jobs = [batch.bash(f"python3 serve.py {each}", background=True)["job"] for each in (port, closed)]
        for each in (port, closed):
            assert eventually(lambda each=each: from_the_host(f"http://localhost:{each}/")) == b"cider"
        assert "PRESS_KEY=[secret]" in batch.call("job_output", job=jobs[0])["output"]
        assert ".env was read as a stand-in" in batch.bash("python3 -c 'open(\".env\")'")["notes"][0]
        assert ok(batch.bash(f"curl -sS {url}")) == "cider"
        assert refused(batch.bash(f"curl -sS http://localhost:{closed}/")) == [f"localhost:{closed}"]
        for job in jobs:
            batch.call("job_stop", job=job)
        assert from_the_host(url) is None
        batch.bash(f"python3 -m http.server {port} --bind 127.0.0.1", background=True)
        assert eventually(lambda: from_the_host(url)) == b"cider"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_leave_for_a_port_that_was_moved_leads_to_the_sessions_own_server(project, origin):
    project.write(".env", "PRESS_KEY=made-up-111\n")
    project.write("index.html", "cider")
    project.write("serve.py", SERVER)
    port = origin.port
    rules = f'[network]\npublish = [{port}]\n[allow]\nnetwork = ["localhost:{port}"]\n'
    rules += f'[[template]]\nname = "serve"\nmatch = "python3 serve.py {port}"\nreveal = [".env"]\n'
    with project.batch("--policy", project.policy(rules, "dev")) as batch:
        [note] = batch.bash(f"python3 serve.py {port}", background=True)["notes"]
        moved = note.partition("published at ")[2].partition(",")[0]
        assert eventually(lambda: from_the_host(f"http://{moved}/")) == b"cider"
        assert (ok(batch.bash(f"curl -sS http://localhost:{port}/")), origin.connections) == ("cider", 0)


def test_a_connections_question_names_the_command_and_the_jobs_that_will_share(project, origin):
    policy = project.policy(hosts_table("a.example.test"), "dev")
    command = f"curl -sS http://a.example.test:{origin.port}/ping"
    with Screen(project, "call", "--batch", "--policy", policy, streams=["stderr"]) as screen:
        batch = Batch(screen.process)
        job = batch.bash("touch up; sleep 400", background=True)["job"]
        eventually((project.root / "up").exists)
        batch.send("bash", command=command)
        question = screen.expect("n and a message\n> ")
        screen.type("y\n")
        assert batch.receive()["output"] == "pong"
        batch.send("bash", command=command, needs={"network": [f"a.example.test:{origin.port}"]})
        assert f"{job} will share the permission: touch up" in screen.expect("n and a message\n> ")
        screen.type("n\n")
        assert batch.receive()["status"] == "denied"
    assert f"  | {command}\n" in question
    assert "write the workspace; connections go by policy" in question
    assert (
        f"{job} may have made this connection, and will share the permission: touch up; sleep 400" in question
    )
