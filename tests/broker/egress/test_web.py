"""The web tools, through a real session."""

import json
import random

from support.origins import hosts_table

HTML = {"Content-Type": "text/html"}


def session(project, *hosts, rules=""):
    rules = f"[allow]\nnetwork = {json.dumps(hosts)}\n{rules}\n{hosts_table('a.example.test')}"
    return project.batch("--policy", project.policy(rules, "ci"))


def test_fetch_url(project, origin):
    host = f"localhost:{origin.port}"
    page = (
        '<meta charset="latin1"><title>Cidre</title><script>x()</script><h1>Pressé</h1><a href="b">next</a>'
    )
    origin.pages |= {
        "/docs/a": (page.encode("latin-1"), 200, HTML),
        "/long": (b"".join(b"line %d\n" % n for n in range(20000)),),
        "/binary": (b"\0\1",),
        "/odd": (b"a-b", 200, {"Content-Type": "text/plain; charset=punycode"}),
        "/deep": (b"<div>" * 3000, 200, HTML),
    }
    with session(project, host) as batch:

        def fetch(path, **more):
            return batch.call("fetch_url", url=f"http://{host}{path}", **more)

        markdown = f"Title: Cidre\n\n# Pressé\n\n[next](http://{host}/docs/b)\n"
        assert fetch("/redirect?to=docs/a")["output"] == markdown
        assert fetch("/docs/a", mode="text")["output"] == "Title: Cidre\n\nPressé\nnext\n"
        assert "<script>" in fetch("/docs/a", mode="raw")["output"]
        assert fetch("/odd")["output"] == "a-b"
        assert fetch("/zipped?size=3")["output"] == "zzz"
        assert "line 5000\n" in batch.call("job_output", job=fetch("/long")["job"], offset=4990)["output"]
        origin.pages["/loop"] = (b"", 302, {"Location": "/loop"})
        for path, said in {
            "/missing": "HTTP 404",
            "/deep": "nested too deeply",
            "/binary": "Use save_url",
            "/endless": "limit of 5 MiB",
            "/zipped?size=30000000": "limit of 5 MiB",
            "/loop": "limit of 10",
            "/redirect?to=file:///etc/passwd": "only http",
        }.items():
            result = fetch(path)
            assert (result["status"], said in result["output"]) == ("failed", True), result
        for url in (
            "ftp://a.test",
            "a.test",
            "http://",
            "http://u:p@a.test",
            "http://127.1",
            "http://a\n.test",
        ):
            assert batch.call("fetch_url", url=url)["status"] == "invalid"


def test_each_redirect_is_decided_and_keys_stay_with_their_host(project, origin, other, secure):
    here, there = f"localhost:{origin.port}", f"localhost:{other.port}"
    with session(project, here, there) as batch:

        def post(query):
            given = {"method": "post", "headers": {"X-Key": "k"}, "body": "cider"}
            return batch.call("http_request", url=f"http://{here}/redirect?{query}", **given)

        def seen(query):
            echoed = json.loads(post(query)["output"].partition("\n\n")[2])
            return echoed["method"], echoed["body"], echoed["headers"].get("X-Key")

        assert seen("to=/echo&status=307") == ("POST", "cider", "k")
        assert seen(f"to=http://{there}/echo") == ("GET", "", None)
        away = f"to=https://localhost:{secure.port}/"
        result = batch.call("fetch_url", url=f"http://{here}/redirect?{away}")
        assert (result["status"], result["denials"][0]["resource"]) == ("denied", f"localhost:{secure.port}")
        assert post(away)["status"] == "failed"
        for headers in ({"Host": "b.test"}, {"X": "a\r\nY: b"}, {"X": "a\n"}):
            assert batch.call("http_request", url=f"http://{here}/", headers=headers)["status"] == "invalid"
    assert secure.connections == 0


def test_save_url(project, origin):
    data = random.Random(1).randbytes(20 << 20)
    origin.pages["/file"] = (data,)
    origin.pages["/short"] = lambda request: request.answer(
        b"a", 200, {"Content-Length": 9, "Connection": "close"}
    )
    project.write("kept", "mine")
    with session(project, host := f"localhost:{origin.port}") as batch:

        def save(path, destination):
            return batch.call("save_url", url=f"http://{host}{path}", destination=destination)

        assert save("/ping", ".env")["status"] == "denied"
        assert origin.connections == 0
        assert save("/file", "new/file")["changes"] == [{"path": "new/file", "kind": "added"}]
        for path, destination in (("/ping", "kept"), ("/endless", "x"), ("/missing", "x"), ("/short", "x")):
            assert save(path, destination)["status"] == "failed"
    assert (project.root / "new/file").read_bytes() == data
    assert ((project.root / "kept").read_text(), (project.root / "x").exists()) == ("mine", False)


def test_an_unknown_certificate_and_a_stalled_server(project, origin, secure):
    hosts = f"a.example.test:{secure.port}", f"localhost:{origin.port}"
    with session(project, hosts[0]) as batch:
        assert (
            "CERTIFICATE_VERIFY_FAILED" in batch.call("fetch_url", url=f"https://{hosts[0]}/ping")["output"]
        )
    with session(project, hosts[1], rules="[limits]\ntimeout_secs = 0.3") as batch:
        assert batch.call("fetch_url", url=f"http://{hosts[1]}/stall")["status"] == "timeout"


def test_web_search(project, origin):
    results = [{"title": f"Cider\n{n}", "url": f"https://a.test/{n}", "content": "Apples."} for n in (1, 2)]
    origin.pages["/search"] = (json.dumps({"results": results}).encode(),)
    project.env["TAVILY_API_KEY"] = "tvly-0123456789"
    config = project.base / "byleave/config/config.toml"
    with session(project, host := f"localhost:{origin.port}") as batch:
        assert "No search engine" in batch.call("web_search", query="x")["output"]
        config.parent.mkdir(parents=True, exist_ok=True)
        for provider in ("searxng", "tavily"):
            config.write_text(f'[search]\nprovider = "{provider}"\nurl = "http://{host}/"')
            found = batch.call("web_search", query="a&b=c", max_results=1)
            assert found["output"] == "1. Cider 1\n   https://a.test/1\n   Apples.\n"
        assert batch.call("web_search", query="\ud800")["status"] == "invalid"
        origin.pages["/search"] = (b"<html>",)
        assert "no list of results" in batch.call("web_search", query="x")["output"]
    searxng, tavily, _ = origin.requests
    assert (searxng.query, searxng.headers["Authorization"]) == ({"q": "a&b=c", "format": "json"}, None)
    assert json.loads(tavily.body) == {"query": "a&b=c", "max_results": 1}
    assert tavily.headers["Authorization"] == "Bearer tvly-0123456789"
