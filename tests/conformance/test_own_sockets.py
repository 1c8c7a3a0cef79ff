"""No job can use one of Byleave's own Unix sockets, even where the kernel lets it connect."""

import json
import socket
import subprocess
import sys

from byleave_broker.base.local_socket import is_trusted
from support.dashboard import start_dashboard
from support.project import BYLEAVE
from support.serving import serving

# A stray process, which has lost its parent and tries to shed the mark of its cell.
ASK = """import json, os, resource, socket
try: resource.setrlimit(10, (-1, -1))
except ValueError: pass
if os.fork():
    raise SystemExit
os.setsid()
for path, request in json.load(open("requests")):
    os.chdir(os.path.dirname(path))
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(30)
        sock.connect(os.path.basename(path))
        try:
            if request:
                sock.sendall(len(request).to_bytes(4, "big") + request.encode())
            print("answered" if sock.recv(1) else "refused")
        except ConnectionError:
            print("refused")
"""
SHOW = '{"do": "show", "version": 1}'


def test_a_job_with_the_hosts_network_is_refused_at_each(project):
    state = project.on("container").base / "byleave/state"
    project.write("ask.py", ASK)
    script = ("sh", "-c", "/usr/bin/python3 ask.py | cat")

    def at(pattern, request):
        return str(next(state.glob(pattern))), request

    with serving(project), start_dashboard(project), project.batch() as session:
        assert session.bash("true")["status"] == "ok"
        requests = [at("scratch/*/control", SHOW), at("serve/*.keeper", SHOW)]
        requests += [at("serve/*.sock", '{"type": "hello", "version": 1, "approver": true}')]
        subprocess.run([BYLEAVE, "run", "true"], cwd=project.root, env=project.env, check=True)
        requests += [at("serve/*.broker", "\0".join(["key", "/", "/", "0"]))]

        project.write("requests", json.dumps([*requests, at("beside-*inf", "")]))
        assert project.run("run", "--policy", "dev", "--waive", "network", *script).stdout == "refused\n" * 5
        project.write("requests", json.dumps(requests))
        assert project.run("run", "--policy", "dev", *script).stdout == ""
        assert subprocess.check_output(script, cwd=project.root) == b"answered\n" * 4


def test_a_peer_that_has_ended_is_not_trusted(tmp_path, monkeypatch):
    """It may have been a job, which has left the connection to its child."""
    monkeypatch.chdir(tmp_path)
    code = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('s'); input()"
    with socket.create_server("s", family=socket.AF_UNIX) as server:
        peer = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
        with server.accept()[0] as connection:
            assert is_trusted(connection)
            peer.communicate(b"\n")
            assert not is_trusted(connection)
