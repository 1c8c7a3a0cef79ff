"""`policy learn`: connections, stages and answers, beside the plain calls of tests/policies."""

import json
import tomllib

from byleave.results import Denial
from support.ledgers import Recorder
from support.origins import Origin, hosts_table

MANY = [f"out/{number:02}" for number in range(12)]


def learn(project, *options):
    done = project.run("policy", "learn", "--json", *options)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found["text"], tomllib.loads(found["text"]), found["left_out"]


def test_made_and_refused_connections_are_learnt_and_nothing_else_is_reached(project):
    with Origin() as allowed, Origin() as refused, Origin() as other:
        hosts = [f"site.test:{each.port}" for each in (allowed, refused, other)]
        table = hosts_table("site.test")

        def reach(wanted, *options):
            project.write("get.sh", "".join(f"curl -s http://{host}/ping\n" for host in wanted))
            return project.run("run", *options, "--", "sh", "get.sh")

        recorded = reach(
            hosts[:2], "--policy", project.policy(f'[allow]\nnetwork = ["{hosts[0]}"]\n{table}', "ci")
        )
        assert (recorded.returncode, refused.requests) == (77, [])
        text, policy, _ = learn(project, "--policy", project.policy(table), "--out", "../learnt.toml")
        assert sorted(policy["allow"]["network"]) == sorted(hosts[:2])
        assert [hosts[1] in line for line in text.splitlines() if "was denied" in line] == [True]
        assert reach(hosts, "--policy", "../learnt.toml").returncode == 77
    assert [len(each.requests) for each in (allowed, refused, other)] == [2, 1, 0]


def test_a_stages_changes_are_learnt_one_by_one_and_only_for_a_stage(project):
    project.write("build.sh", f"mkdir -p out __pycache__; touch top __pycache__/a.pyc {' '.join(MANY)}")
    build = ("--", "sh", "build.sh")
    assert project.run("run", "--policy", "review", *build).returncode == 77
    _, policy, _ = learn(project)
    assert (policy.get("allow"), policy["grant"]) == (
        None,
        {"execute": [{"exact": "sh build.sh", "tool": "exec"}]},
    )
    _, granted, _ = learn(project, "--policy", "review", "--as", "pass", "--out", "../build.pass")
    assert [each["exact"] for each in granted["grant"]["write"]] == [*MANY, "top"]
    assert project.run("run", "--policy", "review", "--pass", "../build.pass", *build).returncode == 0
    assert all((project.root / name).exists() for name in MANY)
    assert learn(project, "--policy", "review")[1]["allow"] == {"write": [*MANY, "top"]}


def test_what_a_person_or_a_guard_refused_is_left_out_and_a_denied_command_is_marked(project):
    def command(text, decision="allow"):
        return session.begin(
            "bash", {"command": text}, decision, rulings=[{"nature": "execute", "resource": text}]
        )

    with Recorder(project) as session:
        call = command("sh sync.sh")
        session.append("connection", {"resource": "docs.example.test:443", "verdict": "allow"}, call)
        session.append("answer", {"answer": "no"}, call)
        session.append("connection", {"resource": "ads.example.test:443", "verdict": "ask"}, call)
        session.finish(call, denials=(Denial("network", "ads.example.test:443", "dev.toml:9", "", ""),))
        guarded = Denial("network", "inner.example.test:443", "built-in", "It is private.", "")
        session.finish(command("sh sync.sh"), denials=(guarded,))
        session.finish(command("git push", "deny"), "denied")
        session.finish(session.begin("write", {}, rulings=[{"nature": "write", "resource": "caf\udce9"}]))
    text, policy, left_out = learn(project)
    assert policy["allow"] == {"network": ["docs.example.test:443"]}
    assert [each["exact"] for each in policy["grant"]["execute"]] == ["git push", "sh sync.sh"]
    assert "# execute git push: It was denied in the session." in text
    assert left_out == [
        "network ads.example.test:443: The user said no.",
        "network inner.example.test:443: It is private.",
        r"The grant for 'caf\udce9' cannot be saved: it is not UTF-8.",
    ]
