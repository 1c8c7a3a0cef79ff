"""A running `byleave dashboard`, its API, and Debian's Chromium to look at it."""

import http.client
import json
import os
import shutil
import time
from contextlib import closing, contextmanager
from urllib.parse import parse_qs, urlsplit

from support.browser import QUIET


class Dashboard:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        parts = urlsplit(self.url)
        self.port, [self.token] = parts.port, parse_qs(parts.query)["token"]

    def send(self, path, body=None, **headers):
        """With just these headers. Gives the response, with its `text`."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            data = None if body is None else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, data, named)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def api(self, path, body=None, status=200):
        response = self.send(f"/api/{path}", body, Authorization=f"Bearer {self.token}")
        assert response.status == status, response.text
        return json.loads(response.text)

    @property
    def workspace(self):
        """The start of the paths of the one that was used last."""
        return f"workspaces/{self.api('workspaces')['workspaces'][0]['key']}"

    def question(self):
        """Wait for one, and give it whole."""
        found, deadline = self.api("questions"), time.monotonic() + 60
        while not found["questions"]:
            assert time.monotonic() < deadline, "No question came."
            found = self.api(f"questions?seen={found['version']}")
        return self.api(f"questions/{found['questions'][0]['id']}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.stderr = self.process.communicate(timeout=30)[1]


def start_dashboard(project):
    return Dashboard(project.start("dashboard", "--no-open"))


@contextmanager
def chromium(home):
    """Playwright drives it over a pipe. It can reach 127.0.0.1, and no host name resolves in it."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            env={"PATH": os.environ["PATH"], "HOME": str(home)},
        )
