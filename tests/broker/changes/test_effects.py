"""`byleave preflight --effects`."""

import http.server
import json
import threading

from support.trees import kinds, tree


def preflight(project, *operations, flags=("--json",)):
    given = [f"--operation={tool}={json.dumps(args)}" for tool, args in operations]
    return project.run("preflight", "--effects", *flags, *given)


def bash(command, **more):
    return "bash", {"command": command, **more}


def test_operations_build_on_each_other_and_nothing_lasts(project):
    project.write("notes.txt", "one\n")
    project.write(
        "tidy.sh", "sed -i s/two/three/ notes.txt; mkdir -p dist; echo x > dist/x; echo K=hush > .env"
    )
    (project.outside / "private").write_text("not granted")
    before = tree(project.root, skip=())
    policy = project.policy('[deny]\nwrite = ["dist/**"]\nexecute = ["touch *"]\n', "default")
    done = preflight(
        project,
        ("edit", {"path": "notes.txt", "old_string": "one", "new_string": "two"}),
        bash("sh tidy.sh; mkdir -p ~/.cache; echo > ~/.cache/planted"),
        bash("touch never"),
        bash(f"cp {project.outside}/private copy", needs={"read": [f"{project.outside}/private"]}),
        bash(f"echo > {project.outside}/new"),
        ("write", {"path": f"{project.outside}/new", "content": "x"}),
        ("delete", {"path": "notes.txt"}),
        flags=("--json", "--policy", policy),
    )
    edit, tidy, denied, read, _, write, delete = (report := json.loads(done.stdout))["operations"]
    assert (
        "-one\n+two\n" in edit["diff"] and "-two\n+three\n" in tidy["diff"] and "-three\n" in delete["diff"]
    )
    decisions = {each["path"]: each["decision"] for each in tidy["changes"]}
    assert decisions == {".env": "ask", "dist/x": "deny", "notes.txt": "ask"}
    assert (tidy["exit_code"], "hush" in done.stdout, "not granted" in done.stdout) == (0, False, False)
    assert (denied["ran"], write["ran"], read["exit_code"]) == (False, False, 1)
    assert kinds(delete) == {"notes.txt": "deleted"}
    assert any("Operation 4 did not succeed" in note for note in report["notes"])
    assert (done.returncode, tree(project.root, skip=())) == (0, before)
    assert set(tree(project.outside)) == {"private"} and not list(project.base.rglob("planted"))


def test_a_pass_from_effects_lets_a_staged_command_through(project):
    flags = ("--policy", "review", "--check", "--out", path := project.base / "pass.toml")
    done = preflight(project, bash("echo hi > out.txt"), flags=flags)
    assert done.returncode == 77 and "ask    added out.txt" in done.stdout and "| +hi" in done.stdout
    with project.batch("--policy", "review", "--pass", path) as batch:
        assert batch.bash("echo hi > out.txt")["status"] == "ok"
        assert batch.bash("echo hi > other.txt")["status"] == "denied"


def test_hosts_are_listed_and_only_allowed_ones_are_reached_online(project):
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.server.server_port)
            self.send_response(204)
            self.end_headers()

    with (
        http.server.HTTPServer(("127.0.0.1", 0), Handler) as allowed,
        http.server.HTTPServer(("127.0.0.1", 0), Handler) as other,
    ):
        for server in (allowed, other):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hosts = [f"localhost:{server.server_port}" for server in (allowed, other)]
        policy = project.policy(f'[allow]\nnetwork = ["{hosts[0]}"]\n', "dev")
        fetch = bash("; ".join(f"curl -s --noproxy '' http://{host}/" for host in hosts))
        for online in (False, True):
            done = preflight(project, fetch, flags=("--json", "--policy", policy, *["--online"] * online))
            assert json.loads(done.stdout)["operations"][0]["hosts"] == [
                {"host": hosts[0], "decision": "allow", "reached": online},
                {"host": hosts[1], "decision": "ask", "reached": False},
            ]
            assert heard == [allowed.server_port] * online
        for server in (allowed, other):
            server.shutdown()
