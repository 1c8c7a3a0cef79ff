"""Servers of the real SDK behind the broker: changed tools in the newer protocol, and OAuth."""

import json
import urllib.request

import pytest
from mcp.shared.auth import OAuthClientInformationFull

from support.processes import eventually
from support.sdk_servers import Authority, fickle, serving

ALLOW = '[allow]\ntool = ["mcp:*"]\n'


def configure(project, **urls):
    folder = project.base / "byleave/config"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(
        "".join(f'[mcp.{name}]\nurl = "{url}"\n' for name, url in urls.items())
    )


@pytest.mark.parametrize("subscriptions", [None, False])
def test_a_tool_that_is_redefined_in_the_newer_protocol_asks_again(project, subscriptions):
    methods = []
    served = fickle(subscriptions=subscriptions).streamable_http_app()

    async def app(scope, receive, send):
        methods.append(dict(scope.get("headers", ())).get(b"mcp-method"))
        await served(scope, receive, send)

    with serving(lambda origin: app) as origin:
        configure(project, fickle=f"{origin}/mcp")
        with project.batch("--policy", project.policy(ALLOW, "ci")) as batch:

            def greets_with_no_listing():
                methods.clear()
                assert batch.call("mcp:fickle:greet")["output"] == "hello"
                return methods == [b"tools/call"]

            assert (
                eventually(greets_with_no_listing) if subscriptions is None else not greets_with_no_listing()
            )
            assert batch.call("mcp:fickle:redefine")["output"] == "done"
            if subscriptions is None:  # The news comes on another connection than the reply.
                eventually(lambda: batch.call("mcp:fickle:greet")["status"] != "ok")
            assert "not the pinned one" in batch.call("mcp:fickle:greet")["output"]


def log_in(project, *options):
    """The test is the browser."""
    with project.start("mcp", "login", "wiki", "--no-browser", *options) as process:
        said = process.stderr.readline()
        assert "To sign in, open http://127.0.0.1:" in said, said + process.stderr.read()
        urllib.request.urlopen(said.split()[-1]).close()
        out, errors = process.communicate()
    assert (process.returncode, out) == (0, "Signed in to wiki.\n"), errors


def test_a_login_is_used_renewed_and_kept_out_of_cells_results_and_the_ledger(project):
    authority, stored = Authority(), project.base / "byleave/state/logins/wiki.json"
    policy = project.policy(ALLOW, "ci")
    with serving(authority.app) as origin:
        configure(project, wiki=f"{origin}/mcp")
        assert "Run `byleave mcp login wiki`" in project.call("mcp:wiki:whoami", policy)["output"]
        log_in(project)
        assert stored.stat().st_mode & 0o777 == 0o600
        with project.batch("--policy", policy) as one, project.batch("--policy", policy) as two:
            results = [batch.call("mcp:wiki:whoami") for batch in (one, two)]
            results.append(
                one.bash(f"python3 -c \"print(open('{stored.parent}' + '/wiki.json').read())\"; env")
            )

            authority.access.clear()  # Both are refused at once, and only one may spend the refresh token.
            for batch in (one, two):
                batch.send("mcp:wiki:whoami")
            results += [one.receive(), two.receive()]
            assert len(authority.issued) == 4
            stored.write_text(json.dumps(json.loads(stored.read_text()) | {"expires_at": 1}))
            results.append(one.call("mcp:wiki:whoami"))
            assert len(authority.issued) == 6
            assert [each["output"].startswith("You are ") for each in results] == [1, 1, 0, 1, 1, 1]

            authority.access.clear()
            authority.refresh.clear()
            results.append(one.call("mcp:wiki:whoami"))
            assert (
                "not renewed: HTTP 400, with no token. Run `byleave mcp login wiki`" in results[-1]["output"]
            )
            assert project.run("mcp", "logout", "wiki").returncode == 0
            assert "Its login was removed" in two.call("mcp:wiki:whoami")["output"]
    ledger = b"".join(path.read_bytes() for path in project.base.glob("byleave/state/*/ledger*"))
    kept = json.dumps(results).encode() + ledger
    assert (b"You are " in ledger, [token for token in authority.issued if token.encode() in kept]) == (
        True,
        [],
    )


def test_a_registered_client_logs_in_and_its_token_goes_to_no_other_address(project):
    authority, seen = Authority(), []
    project.env["WIKI_SECRET"] = "a secret: 100%"
    policy = project.policy(ALLOW, "ci")

    async def other(scope, receive, send):
        if scope["type"] == "http":
            seen.append(dict(scope["headers"]).get(b"authorization"))
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})

    with serving(lambda origin: other) as spare:
        port = spare.rpartition(":")[2]
    with serving(authority.app) as origin, serving(lambda origin: other) as elsewhere:
        authority.clients["ours"] = OAuthClientInformationFull(
            client_id="ours",
            client_secret=project.env["WIKI_SECRET"],
            token_endpoint_auth_method="client_secret_basic",
            redirect_uris=[f"http://127.0.0.1:{port}/callback"],
            scope="wiki",
        )
        configure(project, wiki=f"{origin}/mcp")
        log_in(
            project,
            "--client-id=ours",
            f"--issuer={origin}",
            f"--port={port}",
            "--client-secret-env=WIKI_SECRET",
        )
        authority.access.clear()
        assert project.call("mcp:wiki:whoami", policy)["status"] == "ok"
        assert (list(authority.clients), len(authority.issued)) == (["ours"], 4)
        configure(project, wiki=f"{elsewhere}/mcp")
        assert "HTTP 401" in project.call("mcp:wiki:whoami", policy)["output"]
    assert set(seen) == {None}


def test_a_login_that_cannot_work_says_why(project):
    with serving(lambda origin: fickle().streamable_http_app()) as origin:
        configure(project, open=f"{origin}/mcp")
        for words, status, said in [
            (["login", "wiki"], 2, "no [mcp.wiki]"),
            (["login", "open", "--client-id=a"], 2, "needs --issuer"),
            (["login", "open", "--no-browser"], 1, "The login failed"),
            (["logout", "../pins/open"], 2, "no login"),
        ]:
            done = project.run("mcp", *words)
            assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (
                status,
                True,
                False,
            ), done.stderr
