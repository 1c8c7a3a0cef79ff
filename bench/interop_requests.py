"""Runs real clients in cells against real servers on loopback, under rules on requests, pushes and logins.

    micromamba create -p DIR/env -c conda-forge gitea git-lfs gh
    npm install --prefix DIR/node verdaccio pnpm
    python -m venv DIR/py && DIR/py/bin/pip install pypiserver passlib
    python bench/interop_requests.py DIR [CHECK...]

Run it as an ordinary user, since Gitea refuses root. No server has an uplink or checks for updates.
GitHub's API is a mock. The cargo check needs cargo on PATH.
"""

import base64
import json
import os
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
import zipfile
from contextlib import contextmanager
from pathlib import Path

from harness import Batch, spawn, workspace

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.origins import Origin, free_port, hosts_table, make_certificates

PASSWORD = "pear7Qx0123456789Zk"
NAME = "forge.example.test"


class Session(Batch):
    def __init__(self, **lists):
        rules = "".join(f"{nature} = {json.dumps(listed)}\n" for nature, listed in lists.items())
        path = Path("../policy.toml").resolve()
        path.write_text(
            f'version = 1\nextends = "ci"\n[limits]\ntimeout_secs = 600\n[allow]\nread = ["{main.tools}"]\n'
            f"{rules}{hosts_table(NAME)}"
        )
        super().__init__(str(path))

    def receive(self):
        return json.loads(self.stdout.readline())

    def expect(self, what, script, *, says="", denies=None):
        """In a script's file, so that no rule on commands is what stops it."""
        Path("step.sh").write_text(script)
        result = self.call("bash", command="bash -e step.sh")
        denied = [each["resource"] for each in result["denials"]]
        went = any(denies in each for each in denied) if denies else result["status"] == "ok" and not denied
        print(f"  {'ok    ' if went and says in result['output'] else 'FAILED'} {what}", flush=True)
        if not (went and says in result["output"]):
            main.failed = True
            print(json.dumps(result, indent=1)[:3000])

    def expect_no(self, *secrets):
        Path("step.sh").write_text('(env; grep -rIs "" "$HOME" "$TMPDIR"; git config -l) > seen || true')
        self.call("bash", command="bash step.sh")
        held = [each for each in secrets if each in Path("seen").read_text(errors="replace")]
        print(f"  {'FAILED' if held else 'ok    '} the job holds no secret")
        main.failed |= bool(held)


@contextmanager
def server(port, *argv):
    with (
        open("../server.log", "w") as log,
        subprocess.Popen(argv, stdout=log, stderr=log, cwd="..") as process,
    ):
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                if process.poll() is not None:
                    sys.exit(Path("../server.log").read_text())
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


def at_home(name, text):
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def basic():
    return base64.b64encode(f"me:{PASSWORD}".encode()).decode()


def api(url, method="GET", body=None):
    """From outside a cell, to our own server on loopback, whose certificate has another name."""
    headers = {"Authorization": f"Basic {basic()}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    context = ssl.create_default_context()
    context.check_hostname = False
    with urllib.request.urlopen(request, context=context) as answer:
        return json.load(answer)


@contextmanager
def running_gitea(base):
    port, config = free_port(), base / "app.ini"
    config.write_text(
        f"WORK_PATH={base}/gitea\n[server]\nPROTOCOL=https\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\n"
        f"ROOT_URL=https://{NAME}:{port}/\nLOCAL_ROOT_URL=https://127.0.0.1:{port}/\nOFFLINE_MODE=true\n"
        f"CERT_FILE={base}/origin.pem\nKEY_FILE={base}/origin.key\nDISABLE_SSH=true\nLFS_START_SERVER=true\n"
        "[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n"
        "[service]\nREQUIRE_SIGNIN_VIEW=true\n[actions]\nENABLED=false\n"
    )
    spawn("gitea", "-c", config, "migrate")
    user = ["--username", "me", "--password", PASSWORD, "--email", "me@example.test"]
    spawn("gitea", "-c", config, "admin", "user", "create", *user, "--must-change-password=false")
    with server(port, "gitea", "-c", config, "web"):
        yield f"{NAME}:{port}", f"https://127.0.0.1:{port}/api/v1"


def gitea(base, _):
    with running_gitea(base) as (host, url):
        api(f"{url}/user/repos", "POST", {"name": "app", "private": True, "auto_init": True})
        at_home(".git-credentials", f"https://me:{PASSWORD}@{host}\n")
        inside = 'cd "$TMPDIR/app"; '
        with Session(request=[f"GET {host}/**"], push=[f"{host}/me/app agent/*"], login=["git"]) as session:
            session.expect(
                "clones a private repository", f'git clone https://{host}/me/app.git "$TMPDIR/app"'
            )
            session.expect(
                "pushes agent/a, with 30 MB in LFS and 5 MB in git",
                f"{inside} git lfs install --local; git lfs track '*.bin'; head -c 30M /dev/urandom > a.bin\n"
                "head -c 5M /dev/urandom > b; git add .; git commit -qm A; git push origin HEAD:agent/a",
            )
            session.expect(
                "gets the LFS file back",
                f'cd "$TMPDIR"; git clone -b agent/a https://{host}/me/app.git again; cd again\n'
                "git lfs install --local; git lfs pull; cmp a.bin ../app/a.bin",
            )
            for what, ref in [
                ("main", "HEAD:main"),
                (":agent/a", ":agent/a"),
                ("refs/for/main/a", "HEAD:refs/for/main/a"),
            ]:
                session.expect(f"cannot push {what}", f"{inside} git push origin {ref}", denies=f"app {what}")
            session.expect(
                "cannot delete", f"curl -X DELETE https://{host}/api/v1/repos/me/app", denies="DELETE"
            )
            session.expect(
                "has no login for the API", f"curl -i https://{host}/api/v1/user", says="HTTP/1.1 40"
            )
            session.expect_no(PASSWORD, basic())
        branches = {each["name"]: each["commit"]["message"] for each in api(f"{url}/repos/me/app/branches")}
        print("  the server has", branches)


def cargo(base, _):
    with running_gitea(base) as (host, url):
        token = api(f"{url}/users/me/tokens", "POST", {"name": "a", "scopes": ["write:package"]})["sha1"]
        at_home(
            ".cargo/config.toml", f'[registries.own]\nindex = "sparse+https://{host}/api/packages/me/cargo/"'
        )
        at_home(".cargo/credentials.toml", f'[registries.own]\ntoken = "Bearer {token}"')
        with Session(network=[host], login=["cargo"]) as session:
            new = 'cd "$TMPDIR"; cargo new -q --vcs none --lib {0}; cd {0}; '
            session.expect("publishes", new.format("pips") + "cargo publish --no-verify --registry own")
            session.expect("fetches", new.format("app") + "cargo add pips --registry own; cargo fetch")
            session.expect_no(token)


def verdaccio(base, _):
    port = free_port()
    settings = {
        "storage": "storage",
        "auth": {"htpasswd": {"file": "htpasswd"}},
        "packages": {"**": {"access": "$authenticated", "publish": "$authenticated"}},
        "https": {"key": "origin.key", "cert": "origin.pem", "ca": "ca.pem"},
        "listen": f"https://127.0.0.1:{port}",
        "web": {"enable": False},
    }
    (base / "verdaccio.yaml").write_text(json.dumps(settings))
    with server(port, "verdaccio", "-c", base / "verdaccio.yaml"):
        user, host = {"name": "me", "password": PASSWORD}, f"{NAME}:{port}"
        token = api(f"https://127.0.0.1:{port}/-/user/org.couchdb.user:me", "PUT", user)["token"]
        at_home(".npmrc", f'registry=https://{host}/\n//{host}/:_authToken="{token}"\naudit=false\n')
        new = 'cd "$(mktemp -d)"; echo \'{{"name": "@orchard/{}", "version": "1.0.0"}}\' > package.json; '
        with Session(request=[f"GET {host}/**", f"PUT {host}/@orchard/pips"], login=["npm"]) as session:
            session.expect("npm publishes", new.format("pips") + "npm publish")
            session.expect("npm cannot publish another", new.format("core") + "npm publish", denies="PUT")
            for tool in ("npm", "pnpm"):
                session.expect(f"{tool} installs", new.format("app") + f"{tool} add @orchard/pips")
            session.expect_no(token)
        with Session(request=[f"GET {host}/**"]) as session:
            session.expect("with no login, gets a 401", "npm view @orchard/pips || true", says="401")


def pypiserver(base, _):
    (base / "wheels").mkdir()
    with zipfile.ZipFile(base / "wheels/pips-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pips-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: pips\nVersion: 1\n")
        wheel.writestr(
            "pips-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("pips-1.dist-info/RECORD", "")
    hashed = spawn("openssl", "passwd", "-apr1", PASSWORD, text=True).stdout
    (base / "htpasswd").write_text(f"me:{hashed}")
    options = f"run -i 127.0.0.1 -p {(port := free_port())} -a list,download -P htpasswd --disable-fallback"
    with server(port, "pypi-server", *options.split(), "wheels"):
        at_home(".config/pip/pip.conf", f"[global]\nindex-url = http://me:{PASSWORD}@localhost:{port}/simple")
        at_home(
            ".config/uv/uv.toml",
            f'[[index]]\nname = "own"\ndefault = true\nauthenticate = "always"\n'
            f'url = "http://localhost:{port}/simple"',
        )
        at_home(".netrc", f"machine localhost login me password {PASSWORD}")
        for tool, command in {"pip": "pip install", "uv": "uv pip install -p /usr/bin/python3"}.items():
            with Session(request=[f"GET localhost:{port}/**"], login=[tool]) as session:
                session.expect(f"{tool} installs", f'{command} --target "$TMPDIR/t" pips', says="pips")
                session.expect_no(PASSWORD, basic())


def gh(_, tls):
    def answer(request):
        known = request.headers["Authorization"] == f"token {PASSWORD}"
        body = (
            {"login": "me", "data": {"viewer": {"login": "me"}}} if known else {"message": "Bad credentials"}
        )
        headers = {"Content-Type": "application/json", "X-Oauth-Scopes": "repo, read:org"}
        request.answer(json.dumps(body).encode(), 200 if known else 401, headers)

    with Origin(tls) as mock:
        mock.pages["*"], host = answer, f"{NAME}:{mock.port}"
        at_home(".config/gh/hosts.yml", f"{host}:\n    user: me\n    oauth_token: {PASSWORD}\n")
        quiet = f"export GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=0 DO_NOT_TRACK=1 GH_HOST={host}; "
        with Session(request=[f"GET {host}/api/**", f"QUERY {host}/api/graphql"], login=["gh"]) as session:
            session.expect("is logged in", f"{quiet}gh auth status", says="Logged in")
            session.expect("reads", f"{quiet}gh api user", says='"me"')
            session.expect(
                "queries", f"{quiet}gh api graphql -f query='{{ viewer {{ login }} }}'", says='"me"'
            )
            session.expect("cannot mutate", f"{quiet}gh api graphql -f query='mutation {{ a }}'", denies="#a")
            session.expect("cannot delete", f"{quiet}gh api -X DELETE repos/me/app", denies="DELETE")
            session.expect("shows a placeholder", f"{quiet}gh auth token", says="byleave-placeholder")
            session.expect_no(PASSWORD)


def main(tools, *chosen):
    main.tools, main.failed = os.path.abspath(tools), False
    folders = [f"{main.tools}/{each}" for each in ("py/bin", "node/node_modules/.bin")]
    path = ":".join([*folders, os.environ["PATH"], f"{main.tools}/env/bin", str(Path(sys.executable).parent)])
    for check in (gitea, cargo, verdaccio, pypiserver, gh):
        if check.__name__ in chosen or not chosen:
            print(check.__name__, flush=True)
            os.environ.clear()
            os.environ["PATH"] = path
            with workspace() as root:
                authority, tls = make_certificates(root.parent)
                os.environ.update(HOME=str(root.with_name("home")), SSL_CERT_FILE=authority)
                at_home(".gitconfig", "[user]\nname = Me\nemail = me@example.test\n")
                check(root.parent, tls)
    sys.exit(main.failed)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
