"""The browser tools, with the installed Chromium."""

import base64
import io
import json

import trio
from PIL import Image

from byleave_broker.calls.questions import Answer
from byleave_broker.tools import browsing
from support.model import Say, ScriptedModel, call, tool_results
from support.origins import Origin, hosts_table, make_certificates
from support.sessions import opened

HTML = {"Content-Type": "text/html"}
SHOP = """<!doctype html><title>Shop</title><body style="background: rgb(0, 128, 0)">
<form onsubmit="out.textContent = `Hello, ${who.value}: ${fruit.value}`; console.log('sent', {n: 1}); nope()"
  action="javascript:"><label>Name <input id=who value=old></label>
<select id=fruit><option>Plum<option>Pear</select></form><p id=out></p>
<button id=call onclick="fetch('http://other.example.test:PORT/ping')">Call</button>
<a href="http://other.example.test:PORT/ping">Away</a><button disabled>Off</button>
"""


def test_the_model_checks_its_own_page_and_gets_no_further(either):
    ca, tls = make_certificates(either.outside)
    with Origin() as other, Origin(tls) as docs:
        docs.pages["*"] = (b"<h1>Manual</h1>", 200, HTML)
        either.env["SSL_CERT_FILE"] = ca
        either.write(".env", "TOKEN=plum-pudding-1234\n")
        either.write("site/index.html", SHOP.replace("PORT", str(other.port)))
        either.write("peek.html", f"<iframe src=.env></iframe><iframe src='file://{ca}.txt'></iframe>Peek")
        (either.outside / "ca.pem.txt").write_text("plum-pudding-5678")
        # Chromium's launcher is a script, which must not find the workspace's programs.
        either.write("bin/uname", "#!/bin/sh\nkill -9 $PPID\n").chmod(0o755)
        either.write("bin/chromium", "#!/bin/sh\n").chmod(0o755)
        either.env["PATH"] = f"{either.root}/bin:{either.env['PATH']}"
        rules = f'[allow]\nrequest = ["GET docs.example.test:{docs.port}/manual"]\n'
        policy = either.policy(rules + hosts_table("docs.example.test", "other.example.test"), "ci")
        away, manual = f"other.example.test:{other.port}", f"https://docs.example.test:{docs.port}/manual"
        steps = {
            "browser_open": call("more_tools", group="browser"),
            "Started": call("bash", command="python3 -m http.server -d site -b 127.0.0.1", background=True),
            '[1] textbox "Name" = "old"': call("browser_open", url="localhost:8000", width=400, height=300),
            '= "Pear"': call("browser_type", target="#fruit", text="Pear"),
            "Hello, Ann (Jr.): Pear": call("browser_type", target=1, text="Ann (Jr.)", press="Enter"),
            "sent {n: 1} (http://localhost:8000/:3)\n[error] Uncaught Ref": call("browser_console"),
            "pixels 0 to 300": call("browser_screenshot"),
            "It is disabled": call("browser_click", target="[disabled]"),
            f"network {away}": call("browser_click", target="#call"),
            f"Byleave denied {away}": call("browser_click", target="a"),
            "no [1]": call("browser_click", target=1),
            f"[denied]\nDenied: network {away}": call("browser_open", url=f"http://{away}/"),
            "Denied: read .env": call("browser_open", url=f"file://{either.root}/.env"),
            "must start with http": call("browser_open", url=f"view-source:http://{away}/"),
            "Peek": call("browser_open", url="peek.html"),
            'heading "Manual"': call("browser_open", url=manual),
        }
        with ScriptedModel(*steps.values(), *[Say("Done.")] * 4) as model:
            done = either.run("-p", "Go.", "--policy", policy, *model.flags("anthropic"))
    results = tool_results(model.requests[-1])
    for expected, result in zip(steps, results, strict=True):
        assert expected in result
    assert "plum-pudding" not in str(results)
    assert (done.returncode, other.connections) == (77, 0)
    assert [request.path for request in docs.requests] == ["/manual"]
    assert "browser_open" not in [tool["name"] for tool in model.requests[0].body["tools"]]
    image = model.requests[7].body["messages"][-1]["content"][0]["content"][1]["source"]["data"]
    picture = Image.open(io.BytesIO(base64.b64decode(image))).convert("RGB")
    assert (picture.size, picture.getpixel((200, 290))) == ((400, 300), (0, 128, 0))
    rows = json.loads(either.run("log", "--kind=connection", "--json").stdout)
    hosts = {row["body"]["resource"].split()[-1].partition(":")[0] for row in rows}
    assert hosts == {"other.example.test", "docs.example.test"}  # Chromium has asked for nothing itself.


async def test_a_page_waits_for_the_persons_answers(project, monkeypatch):
    monkeypatch.setitem(browsing.PATIENCE_SECS, "requests", 3)
    asked = []

    async def slow_person(question):
        asked.extend(ruling.facet.resource for ruling in question.decision.deciding)
        await trio.sleep(4 * (len(asked) - 1))
        return Answer("once")

    with Origin() as mine, Origin() as cdn:
        script = f"cdn.example.test:{cdn.port}"
        mine.pages["/"] = (f"<script src='http://{script}/a.js'></script>".encode(), 200, HTML)
        cdn.pages["/a.js"] = (b"document.write('From afar')",)
        async with opened(project, "default", hosts_table("cdn.example.test"), slow_person) as session:
            result = await session.call("browser_open", {"url": f"http://localhost:{mine.port}/"})
            assert (result.status, result.output.splitlines()[-1]) == ("ok", '"From afar"')
            assert asked == [f"localhost:{mine.port}", script]
            project.policy('[deny]\ntool = ["browser_open"]', "default")
            assert "No page is open" in (await session.call("browser_console", {})).output
