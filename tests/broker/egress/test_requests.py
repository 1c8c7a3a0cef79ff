"""Rules on requests and pushes, and credentials, with real programs in real cells and servers on loopback."""

import json
import random

import pytest

from support.origins import Origin, git_server, hosts_table

CURL = "curl -sS -m 30"
SECRET = "pear-0123456789"


@pytest.fixture
def host(project, secure, certificates):
    project.env |= {"SSL_CERT_FILE": certificates[0], "CURL_CA_BUNDLE": certificates[0], "KEY": SECRET}
    secure.pages["*"] = (b"ok",)
    return f"a.example.test:{secure.port}"


def policy(project, more="", extends="ci", **verdicts):
    tables = "".join(
        f"[{verdict}]\n" + "".join(f"{nature} = {json.dumps(rules)}\n" for nature, rules in lists.items())
        for verdict, lists in verdicts.items()
    )
    return project.policy(tables + more + hosts_table("a.example.test", "b.example.test"), extends)


def sent(origin):
    return [f"{each.command} {each.path}" for each in origin.requests]


def denied(result):
    return [(each["nature"], each["resource"]) for each in result["denials"]]


def credential(host, more=""):
    return f'[[credential]]\nname = "api"\nhost = "{host}"\nsecret_env = "KEY"\n{more}'


def test_an_allow_opens_a_host_for_its_requests_alone_and_what_was_judged_is_sent(project, secure, host):
    rules = {
        "allow": {"request": [f"GET {host}/repos/**"]},
        "deny": {"request": [f"* {host}/repos/vault/**"]},
    }
    with project.batch("--policy", policy(project, extends="dev", **rules)) as batch:

        def curl(path, options=""):
            return batch.bash(f"{CURL} --path-as-is -w ' %{{http_code}}' {options} 'https://{host}{path}'")

        assert curl("/x/../repos/%61pp?q=%2e")["output"] == "ok 200"
        assert curl("/repos/direct", "--noproxy '*'")["output"] == "ok 200"
        refused = curl("/repos/app/../vault/key")
        assert "policy.toml:6" in refused["output"] and refused["output"].endswith(" 403")
        assert denied(refused) == [("request", f"GET {host}/repos/vault/key")]
        unruled = curl("/repos/app", "-X DELETE")
        assert unruled["denials"][0]["fix"] == f'[allow] request = ["DELETE {host}/repos/app"]'
        for path, options in [
            ("/repos/VAULT/key", ""),
            ("/repos/app%2F..%2Fvault", ""),
            ("/repos/app", "-H 'X-HTTP-Method-Override: DELETE'"),
            ("/repos/app", "-H 'Host: b.example.test'"),
            ("/repos/app", "-H 'Upgrade: websocket' -H 'Connection: Upgrade'"),
        ]:
            result = curl(path, options)
            assert (result["output"][-4:], len(result["denials"])) == (" 403", 1), (path, options)
        assert batch.call("fetch_url", url=f"https://{host}/repos/tool")["output"] == "ok"
        assert batch.call("http_request", url=f"https://{host}/repos/a", method="PUT")["status"] == "denied"
        secure.pages["/repos/moved"] = (b"", 302, {"Location": "/elsewhere"})
        assert batch.call("fetch_url", url=f"https://{host}/repos/moved")["status"] == "denied"
    assert sent(secure) == [f"GET /repos/{each}" for each in ("app?q=%2e", "direct", "tool", "moved")]
    assert secure.connections == 4
    assert f"GET {host}/repos/vault/key" in project.run("log").stdout
    assert (
        f'"DELETE {host}/repos/app",'
        in project.run("policy", "learn", "--policy", project.base / "policy.toml").stdout
    )


def test_plain_http_is_judged_by_every_way_there(project, origin):
    origin.pages["*"] = (b"ok",)
    hosts = [f"a.example.test:{origin.port}", f"localhost:{origin.port}"]
    path = policy(project, allow={"network": hosts}, deny={"request": [f"DELETE {h}/**" for h in hosts]})
    ways = [f"http://{hosts[0]}/a", f"-p http://{hosts[0]}/a", f"--noproxy '*' http://{hosts[0]}/a"]
    with project.batch("--policy", path) as batch:
        for way in [*ways, f"--http2 http://{hosts[1]}/a"]:
            result = batch.bash(f"{CURL} {way} --next -X DELETE {way}")
            assert result["output"].startswith("okByleave denied DELETE "), way
        other = batch.bash(f"printf 'SSH-2.0-x\\r\\n\\r\\n' | {CURL} telnet://{hosts[1]}")
        assert other["denials"][0]["reason"] == "Only well-formed HTTP/1.1 may go to this host."
    assert sent(origin) == ["GET /a"] * 4


def test_graphql_queries_are_told_from_mutations(project, secure, host):
    allow = {"request": [f"QUERY {host}/graphql", f"MUTATION {host}/graphql#addStar"]}
    texts = ['{ a(x: "mutation { b }") }', "mutation { x: addStar }", "mutation { addStar deleteRef }"]
    with project.batch("--policy", policy(project, allow=allow)) as batch:
        for text, denials in zip(
            texts, [[], [], [("request", f"MUTATION {host}/graphql#deleteRef")]], strict=True
        ):
            url, body = f"https://{host}/graphql", json.dumps({"query": text})
            assert denied(batch.bash(f"{CURL} -H 'Expect: 100-continue' -d '{body}' {url}")) == denials
            assert denied(batch.call("http_request", url=url, method="POST", body=body)) == denials
    assert [json.loads(each.body)["query"] for each in secure.requests] == sorted(texts[:2] * 2, reverse=True)


@pytest.mark.parametrize("tier", ["full", "container"])
def test_read_anything_push_only_agent_branches_and_delete_nothing(project, secure, host, tier):
    project.on(tier)
    secure.pages["*"] = git_server(project)
    project.git("commit", "-q", "--allow-empty", "-m", "First")
    project.git("clone", "-q", "--bare", ".", bare := str(project.outside / "r.git"))
    allow = {"request": [f"GET {host}/**"], "push": [f"{host}/r agent/*"]}
    project.write("git.sh", 'git -C "$TMPDIR/r" "$@"')
    project.write(
        "work.sh",
        f"git clone -q https://{host}/r.git $TMPDIR/r; cd $TMPDIR/r; head -c 3M /dev/urandom > big\n"
        "git add big; git commit -qm Second",
    )
    with project.batch("--policy", policy(project, allow=allow)) as batch:
        assert batch.bash("sh -e work.sh")["output"] == ""
        assert batch.bash("sh git.sh push -q origin HEAD:refs/heads/agent/fix/1")["status"] == "ok"
        for refs, ref in [
            ("HEAD:refs/heads/agent/b HEAD:main", "main"),
            (":agent/fix/1", ":agent/fix/1"),
            ("HEAD:refs/tags/agent/v1", "refs/tags/agent/v1"),
        ]:
            result = batch.bash(f"sh git.sh push -q origin {refs}")
            assert (denied(result), "403" in result["output"]) == ([("push", f"{host}/r {ref}")], True)
    refs = project.git("-C", bare, "for-each-ref", "--format=%(refname:short) %(subject)")
    assert refs.splitlines() == ["agent/fix/1 Second", "main First"]


def test_a_preflight_makes_the_pass_for_a_request_and_explain_names_its_rule(project, secure, host):
    path = policy(project, ask={"request": [f"POST {host}/pulls"]})
    command = f"{CURL} -d x https://{host}/pulls"
    assert (
        "policy.toml:4"
        in project.run("policy", "explain", "--policy", path, "request", f"POST {host}/pulls").stdout
    )
    assert denied(project.call("bash", path, command=command)) == [("request", f"POST {host}/pulls")]
    calls = f"--operation=bash={json.dumps({'command': command})}"
    made = project.run(
        "preflight", "--policy", path, "--effects", "--out", saved := project.base / "pass.toml", calls
    )
    assert (f"POST {host}/pulls" in made.stdout, sent(secure)) == (True, []), made
    with project.batch("--policy", path, "--pass", saved) as batch:
        assert batch.bash(command)["output"] == "ok"


def test_a_credential_signs_ordinary_requests_to_its_own_host_and_port(project, secure, host, certificates):
    body = random.Random(1).randbytes(3 << 20)
    secure.pages["/big"] = (body[:-9] + SECRET.encode() + body[-9:],)
    with Origin(certificates[1]) as beside:
        others = [f"a.example.test:{beside.port}", f"b.example.test:{secure.port}"]
        secure.pages["/away"] = (b"", 302, {"Location": f"https://{others[0]}/echo"})
        with project.batch(
            "--policy", policy(project, credential(host), allow={"network": [host, *others]})
        ) as batch:
            batch.bash(f"{CURL} -i https://{host}/echo -o echo https://{host}/big -o big; env > env")
            assert secure.connections == 1
            batch.bash(f"{CURL} -L https://{host}/away https://{others[1]}/echo")
            for client in (
                f"node -e 'fetch(\"https://{host}/ping\").then(r => r.text()).then(console.log)'",
                f"python3 -c 'import urllib.request as u; print(u.urlopen(\"https://{host}/ping\").read().decode())'",
            ):
                assert batch.bash(client)["output"] == "pong\n"
            issuers = [
                batch.bash(f"{CURL} -v https://{each}/ping 2>&1 | grep issuer") for each in (host, others[1])
            ]
            assert ["Byleave" in each["output"] for each in issuers] == [True, False]
            distrusting = batch.bash(f"{CURL} --cacert {certificates[0]} https://{host}/ping; sleep 1")
            assert "$SSL_CERT_FILE" in " ".join(distrusting["notes"])
    for request in secure.requests + beside.requests:
        expected = f"Bearer {SECRET}" if request.headers["Host"] == host else None
        assert (request.headers["Authorization"], request.headers["Byleave-Found"]) == (expected, None)
    assert len(beside.requests) == 1
    assert (project.root / "big").read_bytes().endswith(body[:-9] + b"[secret]*******" + body[-9:])
    assert [name for name in ("echo", "env") if SECRET in (project.root / name).read_text()] == []


def test_a_server_that_is_not_trusted_gets_no_credential(project, secure, host):
    del project.env["SSL_CERT_FILE"], project.env["CURL_CA_BUNDLE"]
    path = policy(project, credential(host), allow={"network": [host]})
    result = project.call("bash", path, command=f"{CURL} https://{host}/echo")
    assert ("CERTIFICATE_VERIFY_FAILED" in result["output"], secure.requests) == (True, [])


def test_a_new_rule_ends_a_tunnel_that_it_could_not_see_into(project, secure, host):
    project.write("hold.sh", f"{CURL} https://{host}/stall; echo $? > /tmp/ended")
    with project.batch("--policy", policy(project, allow={"network": [host]})) as batch:
        batch.bash("sh hold.sh", background=True)
        while not secure.requests:
            batch.bash("sleep 0.1")
        policy(project, allow={"network": [host]}, deny={"request": [f"DELETE {host}/**"]})
        assert batch.bash("until test -s /tmp/ended; do sleep 0.1; done; cat /tmp/ended")["output"] == "56\n"
