"""Promise 4 for hosts, and a loopback of the session's own, on each back end."""

import errno
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from byleave_executor.linux.landlock.network.twins import new_socket
from support.origins import Origin, free_port, hosts_table
from support.processes import eventually, listening_ports

CURL = "curl -sS --max-time 20"
WAIT = "until curl -s {}; do sleep 0.05; done"
HOSTS = ["full", "container", "abi4"]

REACH = """
import socket
here = "127.0.0.1", port
def send(family, address):
    socket.socket(family, socket.SOCK_DGRAM).sendmsg([b"."], [], 0, address)
for way in (
    lambda: socket.create_connection(here),
    lambda: socket.create_connection(("0.0.0.0", port)),
    lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", port)),
    lambda: socket.socket().sendto(b".", socket.MSG_FASTOPEN, here),
    lambda: socket.socket(socket.AF_UNIX).connect(f"{folder}/stream"),
    lambda: socket.socket(socket.AF_UNIX).connect("\\0" + folder),
    lambda: send(socket.AF_INET, ("127.0.0.1", datagram_port)),
    lambda: send(socket.AF_UNIX, f"{folder}/datagram"),
    lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b".", f"{folder}/datagram"),
):
    try:
        way()
    except OSError:
        pass
print("tried")
"""


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


def session(project, *allowed, more="", task="t"):
    rules = (
        f"[allow]\nnetwork = {json.dumps(allowed)}\n{more}\n{hosts_table('a.example.test', 'b.example.test')}"
    )
    return project.batch("--policy", project.policy(rules, "ci"), "--task", task)


def denied(result):
    return [(each["resource"], each["observed"]) for each in result["denials"]]


def fetched(port):
    return (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/").read()
    )


def arrivals(server):
    """How many connections or datagrams wait at it."""
    server.setblocking(False)
    count = 0
    while True:
        try:
            server.recv(1) if server.type == socket.SOCK_DGRAM else server.accept()[0].close()
        except BlockingIOError:
            return count
        count += 1


@pytest.mark.parametrize("host", HOSTS)
def test_a_jobs_own_sockets_work_as_outside(project, host):
    project.write("calls.py", Path(__file__).with_name("socket_calls.py").read_text())
    port = str(free_port())
    outside = subprocess.check_output([sys.executable, "calls.py", port], cwd=project.root, text=True)
    with socket.create_server(("127.0.0.1", int(port))) as taken:
        inside = project.on(host).run("run", "--policy", "ci", "--", "python3", "calls.py", port)
        assert (inside.stdout, inside.returncode, arrivals(taken)) == (outside, 0, 0), inside.stderr


@pytest.mark.parametrize("host", HOSTS)
def test_no_service_of_the_host_is_reached_without_leave(project, host):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        servers = [
            socket.create_server(("127.0.0.1", 0)),
            socket.create_server(f"{folder}/stream", family=socket.AF_UNIX),
            socket.create_server(f"\0{folder}", family=socket.AF_UNIX),
            udp := socket.socket(type=socket.SOCK_DGRAM),
            datagram := socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
        ]
        for each in servers:
            stack.enter_context(each)
        udp.bind(("127.0.0.1", 0))
        datagram.bind(f"{folder}/datagram")
        ports = [each.getsockname()[1] for each in (servers[0], udp)]
        project.write("reach.py", f"port, datagram_port, folder = {(*ports, folder)}{REACH}")
        inside = project.on(host).run("run", "--policy", "ci", "--", "python3", "reach.py")
        assert (inside.stdout, [*map(arrivals, servers)]) == ("tried\n", [0] * 5)
        subprocess.run([sys.executable, "reach.py"], cwd=project.root, check=True)
        assert all(map(arrivals, servers))


@pytest.mark.parametrize("host", HOSTS)
def test_each_connection_is_decided_and_a_refusal_fails_the_run(project, host, origin):
    good, bad = (f"{name}.example.test:{origin.port}" for name in "ab")
    project.write("hasty.sh", "exec 3<>/dev/tcp/b.example.test/443")
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as unix,
    ):
        with session(project.on(host), good, f"localhost:{origin.port}", f"unix:{folder}/s") as batch:
            for way in (f"http://{good}", f"--noproxy '*' http://{good}", f"http://localhost:{origin.port}"):
                assert batch.bash(f"{CURL} {way}/ping")["output"] == "pong"
            assert denied(batch.bash(f"{CURL} http://{bad}/ping; true")) == [(bad, True)]
            direct = batch.bash(f"{CURL} --noproxy '*' http://b.example.test/ping; true")
            assert denied(direct) == [("b.example.test:80", True)]
            for _ in range(5):  # It ends as soon as it has connected.
                hasty = batch.bash("bash hasty.sh")
                assert denied(hasty) == [("b.example.test:443", True)]
            batch.bash(f"""python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{folder}/s")'""")
        assert (batch.status, origin.connections, arrivals(unix)) == (77, 3, 1)
    rows = json.loads(project.run("log", "--json").stdout)
    verdicts = [row["body"]["verdict"] for row in rows if row["kind"] == "connection"]
    assert verdicts == ["allow"] * 3 + ["deny"] * 7


@pytest.mark.parametrize("host", HOSTS)
def test_two_sessions_and_the_host_serve_one_port_at_once(project, host, origin):
    port, published = origin.port, free_port()
    project.write("unix.py", UNIX)
    more = f"[network]\npublish = [{published}]"
    with session(project.on(host), more=more) as first:
        first.bash("echo first > index.html")
        with session(project, more=more, task="u") as second:
            second.bash("echo second > index.html")
            for batch, each in ((first, port), (second, port), (first, published)):
                batch.bash(f"python3 -m http.server {each} --bind 127.0.0.1", background=True)
            first.bash("python3 unix.py serve", background=True)
            said = [batch.bash(WAIT.format(f"localhost:{port}"))["output"] for batch in (first, second)]
            assert said == ["first\n", "second\n"]
            first.bash(WAIT.format(f"localhost:{published}"))
            assert (fetched(published), origin.connections) == (b"first\n", 0)
            assert second.bash(f"{CURL} localhost:{published}")["exit_code"] == 7
            # In the full tier, Landlock keeps an abstract socket to its own cell, where it can.
            reached = ("0 0 0\n", "0 1 0\n") if host == "full" else ("0 0 0\n",)
            assert eventually(lambda: first.bash("python3 unix.py")["output"] in reached)
            chosen = int(first.bash('touch first; cat "$TMPDIR/port"')["output"])
            assert second.bash(f"PORT={chosen} python3 unix.py")["output"].split() == ["2", "111", "111"]


UNIX = """
import os, socket, sys, time
os.chdir(os.environ["TMPDIR"])
names = "press.sock", "\\0press"
if sys.argv[1:]:
    servers = [socket.create_server(name, family=socket.AF_UNIX) for name in names]
    servers.append(socket.create_server(("127.0.0.1", 0)))
    print(servers[2].getsockname()[1], file=open("port", "w"), flush=True)
    time.sleep(600)
port = int(os.environ.get("PORT") or open("port").read())
errors = [socket.socket(socket.AF_UNIX).connect_ex(name) for name in names]
print(*errors, socket.socket().connect_ex(("localhost", port)))
"""

STALE = """
import socket
server = socket.create_server(("127.0.0.1", 0))
address = server.getsockname()
server.close()
print(address[1], flush=True)
input()
print(socket.socket().connect_ex(address))
"""


def test_a_port_that_a_job_has_closed_does_not_lead_to_its_next_owner(project):
    project.write("stale.py", STALE)
    with (
        project.on("container").start("run", "--policy", "ci", "--", "python3", "stale.py") as job,
        socket.create_server(("127.0.0.1", int(job.stdout.readline()))) as heir,
    ):
        assert (job.communicate("\n")[0], arrivals(heir)) == ("111\n", 0)


CROWDING = """
import os, socket
kept = [socket.socket() for _ in range(200)]
for _ in range(1000):
    socket.socket().close()
os.chdir(os.environ["TMPDIR"])
for _ in range(300):
    with socket.socket(socket.AF_UNIX) as named:
        named.bind("name")
    os.remove("name")
try:
    while True:
        kept.append(socket.socket())
except OSError as error:
    print(error.strerror)
open("written", "w").close()
for each in kept[1:]:
    each.close()
print(len([socket.socket() for _ in range(200)]), kept[0].bind(("127.0.0.1", 0)))
"""


def test_sockets_never_use_up_a_cells_few_descriptors(project):
    project.write("crowding.py", CROWDING)
    command = [*project.on("container").program, "run", "--policy", "ci", "--", "python3", "crowding.py"]
    limited = ["prlimit", "--nofile=512", *command]
    output = subprocess.check_output(limited, cwd=project.root, env=project.env, text=True)
    assert output == "Too many open files\n200 None\n"


PROCESSORS = """
import os, socket
def look():
    print(len(os.sched_getaffinity(0)), len(os.sched_getaffinity(os.getppid())))
look()
for _ in range(8):
    socket.socket().close()
look()
open(os.devnull, "w")
look()
"""


def test_a_cell_keeps_to_one_processor_only_while_it_makes_sockets_and_its_job_never_does(project):
    project.write("processors.py", PROCESSORS)
    seen = project.on("container").run("run", "--policy", "ci", "--", "/usr/bin/python3", "processors.py")
    count = len(os.sched_getaffinity(0))
    assert seen.stdout == f"{count} {count}\n{count} 1\n{count} {count}\n"


def test_a_signal_ends_a_twins_connect_that_the_job_has_made_block():
    name = f"\0full-{os.getpid()}"
    usual = signal.signal(signal.SIGUSR1, lambda *_: None)
    ended = threading.Event()

    def interrupt():
        while not ended.wait(0.01):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    with socket.create_server(name, family=socket.AF_UNIX, backlog=0):
        first, second = (new_socket(socket.AF_UNIX, socket.SOCK_STREAM) for _ in range(2))
        (thread := threading.Thread(target=interrupt)).start()
        errors = first.connect_ex(name), second.connect_ex(name)
        ended.set()
        thread.join()
        first.close()
        second.close()
    signal.signal(signal.SIGUSR1, usual)
    assert errors == (0, errno.EINTR)


def test_without_namespaces_any_address_is_decided_and_strangers_get_nothing_from_the_broker(project, origin):
    good = f"a.example.test:{origin.port}"
    with session(project.on("container"), good) as batch:
        odd = batch.bash(f"{CURL} --noproxy '*' http://b.example.test:{origin.port}/ping")
        assert denied(odd) == [(f"b.example.test:{origin.port}", True)]
        batch.bash("sleep 600", background=True)
        assert batch.bash(f"{CURL} http://{good}/ping")["output"] == "pong"
        ports = listening_ports(batch.process.pid)
        assert len(ports) >= 2
        for port in ports:
            with pytest.raises(ConnectionError), socket.create_connection(("127.0.0.1", port)) as stranger:
                stranger.sendall(f"GET http://{good}/ping HTTP/1.1\r\nHost: {good}\r\n\r\n".encode())
                stranger.recv(1)
    assert origin.connections == 1


def test_a_waiver_gives_the_hosts_network_and_its_certificates_unless_a_rule_denies(project, origin):
    (bundle := project.outside / "ca.pem").write_text("made up\n")
    project.env["SSL_CERT_FILE"] = str(bundle)
    script = f'cat "$SSL_CERT_FILE"; echo "$https_proxy"; curl -s localhost:{origin.port}/ping'
    words = ("run", "--waive", "network", "--policy")
    waived = project.on("container").run(*words, "ci", "--", "sh", "-c", script)
    assert waived.stdout == "made up\n\npong"
    held = project.run(
        *words, project.policy('[deny]\nnetwork = ["b.example.test"]', "ci"), "--", "sh", "-c", script
    )
    assert (re.fullmatch(r"made up\nhttp://\S+\n", held.stdout) is not None, origin.connections) == (True, 1)
    assert project.run("run", "--waive", "netwrok", "--", "true").returncode == 2
