"""Real programs in cells, against servers on the host's loopback."""

import base64
import glob
import io
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
import zipfile

import pytest

from support.origins import Origin, UpstreamHandler, free_port, git_server, hosts_table
from support.project import Batch
from support.terminal import Screen

CURL = "curl -sS --max-time 20"


def allowing(project, *resources, more="", extends="ci", mapped=("a.example.test", "b.example.test")):
    rules = f"[allow]\nnetwork = {json.dumps(resources)}\n{more}\n{hosts_table(*mapped)}"
    return project.batch("--policy", project.policy(rules, extends))


def denied(result):
    return [(each["resource"], each["observed"]) for each in result["denials"]]


def test_curl_over_tls(project, secure, certificates):
    project.env["SSL_CERT_FILE"] = certificates[0]
    good, bad = f"a.example.test:{secure.port}", f"b.example.test:{secure.port}"
    with allowing(project, good) as batch:
        refused = batch.bash(f"{CURL} https://{bad}/ping")
        assert (denied(refused), secure.connections) == ([(bad, True)], 0)
        for how in ("", "--noproxy '*'"):
            assert batch.bash(f"{CURL} {how} https://{good}/ping")["output"] == "pong"
            fronted = batch.bash(f"{CURL} {how} --connect-to {bad}:{good} https://{bad}/ping")
            assert "server name was 'b.example.test'" in fronted["denials"][0]["reason"]
    assert (len(secure.requests), batch.status) == (2, 77)


def test_node_fetch_which_ignores_the_proxy(project, origin):
    project.write("pull.mjs", "console.log(await (await fetch(process.argv[2])).text())")
    with allowing(project, host := f"a.example.test:{origin.port}") as batch:
        assert batch.bash(f"node --no-warnings pull.mjs http://{host}/ping")["output"] == "pong\n"


def test_a_wildcard_reaches_no_loopback_address_even_through_needs(project, origin):
    host = f"a.example.test:{origin.port}"
    with allowing(project, f"*.example.test:{origin.port}") as batch:
        plain = batch.bash(f"{CURL} http://{host}/ping")
        needing = batch.bash(f"{CURL} http://{host}/ping", needs={"network": [host]})
        fetched = batch.call("fetch_url", url=f"http://{host}/ping")
    assert denied(plain) == denied(needing) == denied(fetched) == [(host, True)]
    assert origin.connections == 0


def test_only_the_granted_loopback_port_is_reached(project, origin, other):
    silent = socket.socket()
    silent.bind(("127.0.0.1", 0))
    closed = silent.getsockname()[1]
    with silent, allowing(project, f"localhost:{origin.port}", f"localhost:{closed}") as batch:
        for host in ("127.0.0.1", "localhost", "[::1]"):
            assert batch.bash(f"{CURL} http://{host}:{origin.port}/ping")["output"] == "pong"
        direct = batch.bash(f"{CURL} http://127.0.0.1:{other.port}/ping")
        proxied = batch.bash(f"{CURL} --noproxy '' http://127.0.0.1:{other.port}/ping")
        down = batch.bash(f"{CURL} http://127.0.0.1:{closed}/")
    assert (direct["status"], denied(direct)) == ("failed", [(f"localhost:{other.port}", False)])
    assert (denied(proxied), other.connections) == ([(f"localhost:{other.port}", True)], 0)
    assert f"Cannot reach localhost:{closed}" in " ".join(down["notes"])


def test_a_dev_server_serves_the_next_call_and_the_host(project, origin):
    project.write("site/index.html", "cider")
    port = free_port()
    with allowing(project, more=f"[network]\npublish = [{port}, {origin.port}]") as batch:
        assert f"Port {origin.port} is published at" in " ".join(batch.bash("touch first")["notes"])
        batch.bash(f"python3 -m http.server {port} --bind 127.0.0.1 -d site", background=True)
        url = f"http://localhost:{port}/"
        assert batch.bash(f"until curl -s {url}; do sleep 0.05; done")["output"] == "cider"
        assert batch.bash(f"{CURL} --noproxy '' {url}")["output"] == "cider"
        assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read() == b"cider"
    assert batch.status == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_template_s_host_ends_with_its_call(project, origin):
    url = f"http://localhost:{origin.port}/ping"
    template = f'[[template]]\nname = "ping"\nmatch = "curl -s {url}"\nnetwork = ["localhost:{origin.port}"]'
    with allowing(project, more=template) as batch:
        assert batch.bash(f"curl -s {url}")["output"] == "pong"
        assert batch.bash(f"{CURL} {url}")["exit_code"] == 7
    assert origin.connections == 1


def test_a_question_holds_the_connection_and_stops_the_clock(project, origin):
    policy = project.policy(hosts_table("a.example.test"), "dev")
    url = f"http://a.example.test:{origin.port}/ping"
    with Screen(project, "call", "--batch", "--policy", policy, streams=["stderr"]) as screen:
        batch = Batch(screen.process)
        batch.send("bash", command=f"{CURL} {url} {url}", timeout_secs=2)
        assert f"a.example.test:{origin.port}" in screen.expect("n and a message\n> ")
        time.sleep(2.1)
        assert origin.connections == 0
        screen.type("y\n")
        assert batch.receive()["output"] == "pongpong"
        batch.send("bash", command=f"{CURL} {url} {url}")
        screen.answer("n not there")
        assert "not there" in batch.receive()["denials"][0]["reason"]
        assert batch.bash(f"curl -s --max-time 0.5 {url}")["exit_code"] == 28
        screen.expect("n and a message\n> ")
        batch.send("bash", command=f"{CURL} {url}")
        screen.answer("s")
        assert batch.receive()["output"] == "pong"
        assert batch.bash(f"{CURL} --noproxy '*' {url}")["output"] == "pong"
    assert origin.connections == 4


def test_an_upstream_proxy_gets_only_what_is_allowed(project, secure, certificates):
    good = f"mirror.example.test:{secure.port}"
    with Origin(handler=UpstreamHandler) as upstream:
        upstream.behind = secure
        proxy = f"http://me:p%40ss@127.0.0.1:{upstream.port}"
        project.env |= {"HTTPS_PROXY": proxy, "http_proxy": proxy, "SSL_CERT_FILE": certificates[0]}
        with allowing(project, good, "plain.example.test") as batch:
            assert batch.bash(f"{CURL} https://{good}/ping")["output"] == "pong"
            assert batch.call("fetch_url", url=f"https://{good}/ping")["output"] == "pong"
            assert batch.bash(f"{CURL} http://plain.example.test/ping")["output"] == "pong"
            assert batch.bash(f"{CURL} https://other.example.test/")["status"] == "failed"
            assert batch.bash(f"{CURL} --noproxy '*' http://plain.example.test/ping")["output"] == "pong"
            assert batch.bash(f"{CURL} --noproxy '*' https://plain.example.test/ping")["output"] == "pong"
            for scheme, port in (("http", 80), ("https", 443), ("sftp", 22)):
                captured = batch.bash(f"{CURL} -fk --noproxy '*' {scheme}://other.example.test/")
                assert denied(captured) == [(f"other.example.test:{port}", True)]
            assert "p%40ss" not in batch.bash("env")["output"]
    plain = ["http://plain.example.test/ping"] * 2
    assert [each.path for each in upstream.requests] == [good, good, *plain, "plain.example.test:443"]
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert {each.headers["Proxy-Authorization"] for each in upstream.requests} == {login}


def test_an_address_that_a_rule_names_needs_no_proxy_variable(project, origin):
    with Origin(handler=UpstreamHandler) as upstream:
        upstream.behind = origin
        project.env["ALL_PROXY"] = f"127.0.0.1:{upstream.port}"
        with allowing(project, "192.0.2.1:8080") as batch:
            assert batch.bash(f"{CURL} --noproxy '*' http://192.0.2.1:8080/ping")["output"] == "pong"
    assert [each.path for each in upstream.requests] == ["192.0.2.1:8080"]


def test_damaged_queries_leave_the_resolver_working(project):
    script = """
import random, socket
chance, sock = random.Random(1), socket.socket(type=socket.SOCK_DGRAM)
for size in range(0, 2000, 10):
    sock.sendto(bytes([0, 1, 0, 0, 0, 1]) + chance.randbytes(size), ("127.0.0.53", 53))
    if size % 100 == 0:
        found = socket.gethostbyname("a.example.test")
print(found, socket.gethostbyname("app.localhost"))
"""
    project.write("ask.py", script)
    with allowing(project) as batch:
        assert batch.bash("python3 ask.py")["output"] == "198.18.0.1 127.0.0.1\n"
    assert batch.status == 0


def test_a_credential_is_used_but_never_held(project, secure, certificates):
    project.env |= {"TRACKER": "pear-0123456789", "SSL_CERT_FILE": certificates[0]}
    host = f"a.example.test:{secure.port}"
    tables = [
        ("on", host, "TRACKER"),
        ("off", f"b.example.test:{secure.port}", "TRACKER"),
        ("unset", host, "NO"),
    ]
    more = "".join(
        f'[[credential]]\nname = "{name}"\nhost = "{to}"\nsecret_env = "{variable}"\nenv = "TOKEN"\n'
        f'base_url_env = "URL_{name}"\n'
        for name, to, variable in tables
    )
    with allowing(project, host, more=f'[environment]\npass = ["TRACKER"]\n{more}') as batch:
        batch.bash(f'env > seen; {CURL} -i -H "Authorization: Bearer $TOKEN" $URL_on/echo >> seen')
        assert "Byleave denied b.example.test" in batch.bash(f"{CURL} $URL_off/echo")["output"]
        assert "needs one line of ASCII in NO" in batch.bash(f"{CURL} $URL_unset/echo")["output"]
    assert [each.headers["Authorization"] for each in secure.requests] == ["Bearer pear-0123456789"]
    seen = (project.root / "seen").read_text()
    assert ("Bearer [secret]" in seen, "pear-" in seen) == (True, False)


def test_git_clone_and_push(project, origin):
    origin.pages["*"] = git_server(project)
    project.git("commit", "-q", "--allow-empty", "-m", "First")
    project.git("clone", "-q", "--bare", ".", bare := str(project.outside / "r.git"))
    host = f"a.example.test:{origin.port}"
    # Over 1 MiB, git sends its pack in chunks.
    project.write(
        "work.sh",
        f"git clone -q http://{host}/r.git /tmp/r; cd /tmp/r; head -c 2M /dev/urandom > big\n"
        "git add big; git commit -qm Second; git push -q",
    )
    with allowing(project, host) as batch:
        result = batch.bash("sh -e work.sh")
    assert result["status"] == "ok", result
    assert project.git("-C", bare, "log", "--format=%s").split() == ["Second", "First"]


def test_pip_installs_from_the_index_that_the_person_set_up(project, origin):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("cider.py", "print('pressed')")
        archive.writestr("cider-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: cider\nVersion: 1\n")
        archive.writestr("cider-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("cider-1.dist-info/RECORD", "")
    name = "/cider-1-py3-none-any.whl"
    origin.pages[name] = (wheel.getvalue(),)
    origin.pages["/simple/cider/"] = (
        f'<a href="{name}">cider</a>'.encode(),
        200,
        {"Content-Type": "text/html"},
    )
    host = f"a.example.test:{origin.port}"
    (project.home / ".pip").mkdir()
    (project.home / ".pip/pip.conf").write_text(
        f"[global]\nindex-url = http://{host}/simple\ntrusted-host = {host}"
    )
    # Debian's python3-venv brings this wheel, which runs as it is.
    pip = f"/usr/bin/python3 {max(glob.glob('/usr/share/python-wheels/pip-*.whl'))}/pip"
    with allowing(project, "@package-indexes") as batch:
        result = batch.bash(
            f"{pip} install -q --disable-pip-version-check -t lib cider && python3 lib/cider.py"
        )
    assert result["output"].endswith("pressed\n"), result


@pytest.fixture
def postgres():
    """The port and the socket of a server of our own. It refuses to run as root."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            options["user"] = pwd.getpwnam("nobody").pw_uid
            shutil.chown(folder, options["user"])
        subprocess.run([f"{programs}/initdb", "-NA", "trust", "-U", "me", "data"], check=True, **options)
        start = [f"{programs}/postgres", "-FD", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        os.chmod(folder, 0o755)
        with subprocess.Popen(start, **options) as server:
            try:
                ready = [f"{programs}/pg_isready", "-qh", "127.0.0.1", "-p", str(port)]
                while subprocess.call(ready):
                    assert server.poll() is None
                    time.sleep(0.05)
                yield port, folder
            finally:
                server.terminate()


def test_psql_by_port_name_and_socket(project, postgres):
    port, folder = postgres
    places = ("localhost", "a.example.test", folder)
    queries = [
        f"psql -XAtc 'select 6 * 7' 'host={each} port={port} user=me dbname=postgres'" for each in places
    ]
    with allowing(
        project, f"localhost:{port}", f"a.example.test:{port}", f"unix:{folder}/.s.PGSQL.{port}"
    ) as batch:
        assert [batch.bash(each)["output"] for each in queries] == ["42\n"] * 3
    with allowing(project) as batch:
        assert [batch.bash(each)["exit_code"] for each in queries] == [2] * 3


@pytest.fixture
def agent(project):
    """An SSH agent of the test's own, with one key."""
    with tempfile.TemporaryDirectory() as folder:
        path = project.env["SSH_AUTH_SOCK"] = f"{folder}/agent"
        with subprocess.Popen(["ssh-agent", "-Da", path], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                subprocess.run(
                    ["ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "cider", "-f", f"{folder}/key"]
                )
                subprocess.run(["ssh-add", "-q", f"{folder}/key"], env=project.env, check=True)
                yield path
            finally:
                process.terminate()


def test_an_agent_s_socket_is_a_grant_of_its_own(project, agent):
    with allowing(project, f"unix:{agent}") as batch:
        assert "cider" in batch.bash("ssh-add -l")["output"]
        assert batch.bash('ssh-add -l >/dev/null; ls "${SSH_AUTH_SOCK%/*}"')["output"] == "agent\n"
    with allowing(project) as batch:
        assert batch.bash('echo "$SSH_AUTH_SOCK"')["output"] == "\n"
        assert batch.bash(f"SSH_AUTH_SOCK={agent} ssh-add -l")["exit_code"] == 2


def test_a_job_cannot_lend_its_socket(project, agent):
    probe = "readlink /proc/self/ns/net; echo >> /tmp/left"
    project.write("probe.sh", f"{probe}; ssh-add -l")
    template = (
        f'[[template]]\nname = "keys"\nmatch = "sh probe.sh"\nwrite = ["**"]\nnetwork = ["unix:{agent}"]'
    )
    with allowing(project, more=template) as batch:
        shared = batch.bash(probe)["output"]
        holder = batch.bash("sh probe.sh")["output"]
        assert ("cider" in holder, shared in holder) == (True, False)
        assert batch.bash(f"{probe}; wc -l < /tmp/left")["output"] == f"{shared}2\n"


def test_a_link_that_a_job_could_change_leads_to_no_socket(project, agent):
    (link := project.root / "app.sock").symlink_to(agent)
    with allowing(project, f"unix:{link}") as batch:
        assert batch.bash("SSH_AUTH_SOCK=app.sock ssh-add -l")["exit_code"] == 2
        assert "could change the link" in batch.bash("true", needs={"network": [f"unix:{link}"]})["output"]
