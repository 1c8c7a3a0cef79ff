"""A session's own servers beside the host's services, on each back end."""

import re
import urllib.request

import pytest

from support.origins import Origin, free_port
from support.processes import eventually


def serve(project, batch, port):
    project.write("site/ping", "own")
    command = f"python3 -u -m http.server {port} -b 127.0.0.1 -d site"
    job = batch.bash(command, background=True)["job"]
    eventually(lambda: "Serving" in batch.call("job_output", job=job)["output"])
    return job


def test_leave_for_the_hosts_port_yields_to_a_jobs_server_and_comes_back(either):
    with Origin() as host:
        url = f"http://localhost:{host.port}/ping"
        policy = either.policy(f'[allow]\nnetwork = ["localhost:{host.port}"]', "dev")

        def seen():
            return batch.bash(f"curl -sS {url}")["output"], batch.call("fetch_url", url=url)["output"]

        with either.batch("--policy", policy) as batch:
            assert seen() == ("pong", "pong")
            job = serve(either, batch, host.port)
            assert seen() == ("own", "own")
            batch.call("job_stop", job=job)
            assert seen() == ("pong", "pong")


def test_a_server_at_a_port_of_the_kernels_choice_is_fetched_unasked(either):
    with either.batch("--policy", "dev") as batch:
        job = serve(either, batch, 0)
        port = re.search(r"port (\d+)", batch.call("job_output", job=job, offset=0)["output"])[1]
        assert batch.call("fetch_url", url=f"http://127.0.0.1:{port}/ping")["output"] == "own"


def test_a_running_server_is_fetched_unasked_and_published_only_with_leave(either):
    port = free_port()
    url = f"http://127.0.0.1:{port}/ping"
    with either.batch("--policy", either.policy(f'[grant]\ntool = ["publish:{port}"]', "dev")) as batch:
        assert batch.call("fetch_url", url=url)["status"] == "denied"
        serve(either, batch, port)
        assert batch.call("fetch_url", url=url)["output"] == "own"
        assert batch.bash("true", needs={"publish": [free_port()]})["status"] == "denied"
        with pytest.raises(OSError, match="refused"):
            urllib.request.urlopen(url)
        assert f"published at 127.0.0.1:{port}" in batch.bash("true", needs={"publish": [port]})["notes"][0]
        with urllib.request.urlopen(url) as page:
            assert page.read() == b"own"
