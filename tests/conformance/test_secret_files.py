"""Which files are secrets: the usual names, but not certificates, fixtures, packages or a job's own keys."""

import json

from support.repository import branch, commit, granting, ok

KEY = "-----BEGIN PRIVATE KEY-----\ncanary-{}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\npublic\n-----END CERTIFICATE-----\n"
SECRETS = {
    **dict.fromkeys(
        ("server.pem", "tls/site.key", "SERVER.PEM", "deploy_key", "ci_ed25519", "id_rsa.bak", "AuthKey.p8"),
        KEY.format(1),
    ),
    "tests/untracked.pem": KEY.format(2),
    **dict.fromkeys(
        ("prod.env", ".dev.vars", ".env~", "#.env#", ".prod.env.swp", "prod.env.bak", ".ENV", ".env copy"),
        "A=canary\n",
    ),
    **dict.fromkeys(
        (
            "terraform.tfstate",
            "terraform.tfstate.backup",
            "infra/prod.tfvars",
            "config/master.key",
            ".pgpass",
        ),
        "canary\n",
    ),
    **dict.fromkeys((".kube/config", "release.jks", "id.p12", ".docker/config.json", ".my.cnf"), "canary\n"),
    "app-0123456789ab.json": '{"type": "service_account", "private_key": "canary"}',
    ".yarnrc.yml": 'npmScopes:\n  acme:\n    npmAuthToken: "canary"\n',
    "NuGet.Config": '<add key="ClearTextPassword" value="canary" />',
    **dict.fromkeys(("config/secrets.yml", "secrets.yaml", "env.local"), "db: canary\n"),
    **dict.fromkeys(("config/secrets.json", "auth.json"), '{"bearer": {"h.test": "canary"}}'),
    "web/.env.js": 'export default { token: "canary" }\n',
    ".envrc": "export API_TOKEN=canary\n",
}
PUBLIC = {
    "ca.pem": CERTIFICATE,
    "slides.key": "a talk, and no key\n",
    ".env.example": "A=\n",
    ".env.dist": "A=\n",
    ".env.d.ts": "interface Env { API_KEY: string }\n",
    ".env.js": "export default { token: process.env.TOKEN }\n",
    "ci/cache-key": "v1-2024-build-cache-linux-amd64\n",
    "chart/templates/secrets.yaml": "password: {{ .Values.password }}\n",
    "locales/en/secrets.json": '{"password": "Password"}',
    "example.env": "A=\n",
    "terraform.tfvars.example": "a = 1\n",
    "id_rsa.pub": "ssh-rsa AAAA\n",
    "node_modules/bottleneck/.env": "REDIS_PORT=6379\n",
    "node_modules/@acme/tls/test.pem": KEY.replace("canary", "shipped"),
    ".venv/lib/python3.11/site-packages/x/id_rsa": KEY.replace("canary", "shipped"),
}
READ = """
import json, sys
def read(path):
    try:
        return open(path).read()[::-1]
    except OSError:
        return None
print(json.dumps({path: read(path) for path in json.load(open("paths.json"))}))
"""


def read_in_a_job(project, batch, paths):
    project.write("paths.json", json.dumps(list(paths)))
    project.write("read.py", READ)
    found = json.loads(batch.bash("python3 read.py")["output"])
    return {path: text and text[::-1] for path, text in found.items()}


def test_the_usual_credentials_are_hidden_and_their_neighbours_are_not(either):
    for path, text in (SECRETS | PUBLIC).items():
        either.write(path, text)
    with either.batch("--policy", "dev") as batch:
        assert read_in_a_job(either, batch, PUBLIC) == PUBLIC
        leaked = [
            path for path, text in read_in_a_job(either, batch, SECRETS).items() if "canary" in (text or "")
        ]
        assert leaked == []
        assert batch.call("read", path="ca.pem")["status"] == "ok"
        assert (
            batch.call("read", path="server.pem")["denials"][0]["fix"] == '[secrets] reveal = ["server.pem"]'
        )
        assert "canary" not in batch.call("grep", pattern="cana.y")["output"]
        either.write("ca.pem", CERTIFICATE + KEY.format(3))
        assert batch.call("read", path="ca.pem")["status"] == "denied"


def test_a_fixture_is_a_key_whose_very_content_git_tracks_among_tests(either):
    paths = [
        "tests/certs/server.key",
        "tests/id_rsa",
        "deploy/prod.key",
        "tests/rotated.pem",
        "tests/mine.pem",
    ]
    for path in paths[:4]:
        either.write(path, KEY.format(path))
    either.git("add", "-A")
    either.git("commit", "-qm", "keys")
    either.write("tests/rotated.pem", KEY.format("new"))
    either.write("tests/mine.pem", KEY.format("mine"))
    with either.batch("--policy", "dev") as batch:
        blob = either.git("rev-parse", "HEAD:tests/id_rsa").strip()
        either.write("stage.sh", f"git update-index --add --cacheinfo 100644,{blob},tests/mine.pem")
        assert batch.bash("sh stage.sh")["status"] == "ok"
        assert [path for path, text in read_in_a_job(either, batch, paths).items() if text] == paths[:2]
        either.git("add", "tests/mine.pem")
        assert read_in_a_job(either, batch, paths)["tests/mine.pem"] == KEY.format("mine")


def test_a_key_that_a_job_made_is_its_own_until_the_person_changes_it(either):
    either.write(
        "make.sh", f"mkdir t && printf -- '{KEY}' a > t/a.pem && mv t certs && cp certs/a.pem b && mv b b.key"
    )
    paths = ["certs/a.pem", "b.key", "c.pem"]
    with either.batch("--policy", "dev") as batch:
        assert batch.bash("sh make.sh")["status"] == "ok"
        assert batch.call("write", path="c.pem", content=KEY.format("c"))["status"] == "ok"
    with either.batch("--policy", "dev") as batch:
        assert all(read_in_a_job(either, batch, paths).values())
        either.write("b.key", KEY.format("the person's"))
        either.write("try.sh", "true >> b.key; mv certs/a.pem b.key; true")
        batch.bash("sh try.sh")
        assert read_in_a_job(either, batch, paths)["b.key"] is None
        assert batch.bash("rm c.pem")["status"] == "ok"


def test_packages_install_and_go_whatever_they_ship(either):
    shipped = ".env .husky/pre-commit .envrc .gitmodules .npmrc"
    install = (
        "mkdir -p node_modules/x/.husky; cd node_modules/x; for f in $1; do echo _auth=1234567 > $f; done"
    )
    either.write("install.sh", f"set -e; rm -rf node_modules; set -- '{shipped}'; {install}")
    with either.batch("--policy", "ci") as batch:
        for _ in range(2):
            assert batch.bash("sh install.sh")["status"] == "ok"
            assert all((either.root / "node_modules/x" / name).exists() for name in shipped.split())
        assert batch.bash("rm -rf node_modules")["status"] == "ok"
    assert (batch.status, (either.root / "node_modules").exists()) == (0, False)


def test_no_move_or_marker_unmasks_a_secret_and_the_refusal_names_the_rule(either):
    either.write("config/.env", "A=canary\n")
    either.write(
        "mark.sh", "cd config; touch package.json pyvenv.cfg CACHEDIR.TAG; mkdir -p ../node_modules/x"
    )
    either.write("link.sh", "ln config/.env node_modules/x/.env; ln -s ../../config node_modules/x/c; true")
    with either.batch("--policy", "dev") as batch:
        assert batch.bash("sh mark.sh")["status"] == "ok"
        moved = batch.bash("mv config node_modules/x/config")
        assert moved["denials"][0]["resource"] == "config/.env"
        assert "Environment files hold secrets." in moved["denials"][0]["reason"]
        assert moved["denials"][0]["rule"].startswith("common.toml:")
        batch.bash("sh link.sh")
        paths = ["config/.env", *(f"node_modules/x/{name}.env" for name in ("", "c/", "config/"))]
        assert "canary" not in str(read_in_a_job(either, batch, paths))
    assert (either.root / "config/.env").read_text() == "A=canary\n"


def test_an_environment_file_that_a_job_made_is_readable_until_the_person_changes_it(either):
    either.write("make.sh", "echo PORT=8123 > .env; cat .env")
    either.write("show.sh", "cat .env")
    with either.batch("--policy", "dev") as batch:
        made = batch.bash("sh make.sh")
        assert [made["output"], batch.bash("sh show.sh")["output"]] == ["PORT=8123\n"] * 2
        either.write(".env", "PORT=8124\n")
        assert "8124" not in batch.bash("sh show.sh")["output"]


def test_a_new_environment_file_is_a_question(either):
    either.write(".env.example", "A=1\n")
    with either.batch("--policy", "dev") as batch:
        asked = batch.call("write", path=".env.local", content="A=1\n")["denials"][0]
        assert asked["fix"] == '[grant] write = [".env.local"]'
    with either.batch("--policy", either.policy('[grant]\nwrite = [".env.local", ".env"]', "dev")) as batch:
        assert batch.call("write", path=".env.local", content="A=1\n")["status"] == "ok"
        assert batch.bash("cp .env.example .env")["status"] == "ok"
        for path in (".env", ".env.local"):
            assert batch.call("write", path=path, content="B=2\n", overwrite=True)["status"] == "denied"
            assert (either.root / path).read_text() == "A=1\n"


def test_tracked_settings_with_a_secrets_name_and_no_credential_are_plain_files(either):
    plain = {"ci/versions.env": "GO=1.22\n", "dev.tfvars": 'r="eu"\n', ".flaskenv": "FLASK_APP=app\n"}
    tracked = {
        "prod.env": "DB_PASS=canary\n",
        "shape.env": "A=canaryZq8xLm29PvRt77\n",
        "prod.tfvars": 'api_keys = [\n"canary"]\n',
        ".env.development": "A=canary\n",
    }
    commit(either, plain | tracked)
    branch(either, "next", {"ci/versions.env": "GO=1.23\n"})
    either.write("untracked.env", "B=canary\n")
    with either.batch("--policy", "dev") as batch:
        assert read_in_a_job(either, batch, plain) == plain
        assert "canary" not in str(read_in_a_job(either, batch, [*tracked, "untracked.env"]))
        ok(batch.bash("git merge -q next"))
        assert ok(batch.bash("cat ci/versions.env")) == "GO=1.23\n"
        history = batch.bash("git log -p | rev")["output"][::-1]
        assert "-GO=1.22" in history
        assert "canary" not in history
        either.write("dev.tfvars", 'r="canary"\n')
        assert read_in_a_job(either, batch, ["dev.tfvars"]) == {"dev.tfvars": None}


def test_writing_a_revealed_secret_is_a_question(either):
    path, value = ".env.development", "Zq8xLm29PvRt77aa"
    commit(either, {path: "A=1\n"})
    branch(either, "next", {path: f"A=2\nDB_PASS={value}\n"})
    with either.batch("--policy", "dev") as batch:
        result = batch.bash("git switch next")
        assert result["denials"][0]["fix"].startswith(f'[secrets] reveal = ["{path}"]  # Writing')
        assert "needs" not in json.dumps(result)
    with either.batch("--policy", granting(either, f'[secrets]\nreveal = ["{path}"]', write=[path])) as batch:
        assert f'needs = {{"write": ["{path}"]}}' in batch.bash("git switch next")["denials"][0]["fix"]
        ok(batch.bash("git switch next", needs={"write": [path]}))
        assert batch.call("edit", path=path, old_string="A=2", new_string="A=3")["status"] == "ok"
        shown = "A=4\nDB_PASS=[secret]\n"
        assert batch.call("write", path=path, content=shown, overwrite=True)["status"] != "ok"
    assert (either.root / path).read_text() == f"A=3\nDB_PASS={value}\n"
