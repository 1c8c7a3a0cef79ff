"""The person's own settings and downloads reach cells, and their credentials do not."""

import hashlib
import io
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from support.origins import folder_server
from support.repository import commit, ok

CANARY = "canary7Qx2Lm9Zt4Vb8Rk3"
FILES = {
    ".npmrc": f"\ufeff; {CANARY}\r\nignore-scripts = true\r\n//npm.test/:_authToken={CANARY}\r\n"
    f"_auth={CANARY}\r\n"
    f"@us:registry=https://me:{CANARY}@npm.test/\r\ncafile=~/certs/ca.crt\r\nhomemade={CANARY}\r\n",
    "certs/ca.crt": "our authority\n",
    ".config/pip/pip.conf": f"[global]\nindex_url = https://{CANARY}@pip.test/simple\nproxy = {CANARY}\n",
    ".config/uv/uv.toml": f'exclude-newer = "2020-01-01"\n[[index]]\nurl = "https://a:{CANARY}@uv.test/"\n',
    ".config/ruff/ruff.toml": "line-length = 33\n",
    ".cargo/config.toml": f'[registries.us]\nindex = "sparse+https://c.test/"\ntoken = "{CANARY}"\n',
    ".cargo/credentials.toml": f'[registry]\ntoken = "{CANARY}"\n',
    ".m2/settings.xml": f"<settings><offline>true</offline><servers><server><password>{CANARY}</password>"
    "</server></servers></settings>",
    ".gradle/gradle.properties": f"org.gradle.parallel=true\nnexus={CANARY}\n",
    ".yarnrc.yml": f"npmScopes:\n  us:\n    npmAuthToken: {CANARY}\n    npmRegistryServer: https://y.test\n",
    ".config/go/env": f"GOPROXY=https://a:{CANARY}@go.test,direct\nGOAUTH={CANARY}\n",
    ".cache/ms-playwright/chromium-1/chrome": "browser\n",
    ".cache/ms-playwright/mcp-chrome/Cookies": CANARY,
}


@pytest.fixture(params=["full", "container"])
def person(project, request):
    for name, text in FILES.items():
        project.write(project.home / name, text)
    for name in ("npm", "cargo"):
        project.env["PATH"] += f":{Path(shutil.which(name)).parent}"
    rustup = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    project.env |= {"RUSTUP_HOME": rustup} if os.path.isdir(rustup) else {}
    return project.on(request.param)


def test_tools_obey_the_settings_and_no_credential_comes_along(person):
    person.env |= {"npm_config_@them:registry": f"https://a:{CANARY}@b.test/", "NPM_CONFIG__AUTH": CANARY}
    person.env |= {"UV_INDEX_US_PASSWORD": CANARY, "CARGO_REGISTRIES_US_TOKEN": CANARY}
    person.write("package.json", json.dumps({"name": "a", "scripts": {"postinstall": "touch ran"}}))
    person.write("a.py", "x = [1111111111, 2222222222, 3333333333]\n")
    person.write("all.sh", "env; grep -Rsh '' ~/ /run/byleave/; cat ~/certs/ca.crt")
    with person.batch("--policy", "dev") as batch:
        ok(batch.bash("npm install --offline --no-audit && test ! -e ran"))
        scopes = ok(batch.bash("sh -c 'npm config get @us:registry @them:registry'"))
        assert scopes == "@us:registry=https://npm.test/\n@them:registry=https://b.test/\n"
        assert "    1111111111,\n" in ok(batch.bash("ruff format -qn - < a.py"))
        assert "2020-01-0" in ok(batch.bash("uv pip list --show-settings"))
        assert ok(batch.bash("npm config set fund false && npm config get fund")) == "false\n"
        ok(batch.bash("sh all.sh > seen"))
    seen = (person.root / "seen").read_text(errors="replace")  # Output would be masked.
    assert CANARY not in seen
    kept = ("pip.test", "uv.test", "c.test", "y.test", "go.test,direct", "<offline>", "parallel=true")
    assert [each for each in (*kept, "browser\n", "our authority") if each not in seen] == []
    assert (person.home / ".npmrc").read_bytes() == FILES[".npmrc"].encode()


def test_cargo_builds_offline_from_the_persons_crates_and_cannot_change_them(person):
    person.root = person.root.rename(person.home / "work")  # Cargo looks for settings in each folder above.
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    person.write("Cargo.toml", manifest.format("orchard") + '[dependencies]\nplum = "1"\n')
    person.write("src/lib.rs", "pub use plum::WEIGHT;\n")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {
            "Cargo.toml": manifest.format("plum"),
            "src/lib.rs": "pub const WEIGHT: u8 = 4;",
        }.items():
            (member := tarfile.TarInfo(f"plum-1.0.0/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    row = {"name": "plum", "vers": "1.0.0", "deps": [], "features": {}}
    row["cksum"] = hashlib.sha256(packed.getvalue()).hexdigest()
    served, cargo_home = person.outside, person.home / ".cargo"
    with folder_server(served) as server:  # Cargo fills its own cache, since the layout differs by version.
        address = f"http://127.0.0.1:{server.port}"
        person.write(served / "config.json", json.dumps({"dl": address + "/{crate}.crate"}))
        person.write(served / "pl/um/plum", json.dumps(row))
        (served / "plum.crate").write_bytes(packed.getvalue())
        mirror = f'[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+{address}/"\n'
        config = FILES[".cargo/config.toml"] + mirror + "[unstable]\nsparse-registry = true\n"
        person.write(cargo_home / "config.toml", config)
        # Debian 12's cargo reads a sparse index only as an unstable feature, which this variable allows.
        env = person.env | {"RUSTC_BOOTSTRAP": "1"}
        subprocess.run(["cargo", "fetch"], cwd=person.root, env=env, check=True)
    (crate,) = cargo_home.glob("registry/cache/*/plum-1.0.0.crate")
    crate.unlink()
    person.write("lent.sh", "for f in $CARGO_HOME/registry/cache/*/*; do ls $f; echo >> $f; done # cargo")
    with person.batch("--policy", "dev") as batch:
        assert batch.bash("RUSTC_BOOTSTRAP=1 cargo check --offline")["status"] == "failed"
        crate.write_bytes(packed.getvalue())
        ok(batch.bash("RUSTC_BOOTSTRAP=1 cargo check --offline"))
        assert "plum-1.0.0.crate" in batch.bash("sh lent.sh")["output"]
        assert crate.read_bytes() == packed.getvalue()
        crate.unlink()
        assert ok(batch.bash("find $CARGO_HOME -name '*.crate' # cargo")) == ""


def test_the_person_extends_the_table_and_a_deny_rule_wins(person):
    person.write(person.home / ".plumrc", f"ripe = yes\nword = {CANARY}\n")
    entries = '[settings.plum]\nfile = ["~/.plumrc"]\nto = "~/.plumrc"\nformat = "lines"\nkeys = ["ripe"]\n'
    person.write(person.base / "byleave/config/config.toml", entries)
    person.write("show.sh", "cat ~/.plumrc; test ! -e ~/.npmrc")
    with person.batch("--policy", person.policy('[deny]\nread = ["~/.npmrc"]', extends="dev")) as batch:
        result = batch.bash("sh show.sh npm")
    assert (result["status"], result["output"]) == ("ok", "ripe = yes\n")
    assert "without the settings in" in result["notes"][0]


def test_a_file_that_the_policy_reveals_is_the_real_one(person):
    rules = '[allow]\nread = ["~/.npmrc"]\n[secrets]\nreveal = ["~/.npmrc"]'
    person.write("count.sh", "grep -c _authToken ~/.npmrc")
    assert ok(person.call("bash", person.policy(rules, "dev"), command="sh count.sh")) == "1\n"


def test_a_filter_of_lfs_gets_storage_where_git_is_read_only(person):
    """The filter does what git-lfs does: it stores each file under `lfs.storage`, or in the git folder."""
    store = "s=$(git config lfs.storage || echo .git/lfs); mkdir -p $s && tee $s/$$"
    for key, value in {"clean": store, "smudge": "cat", "required": "true"}.items():
        person.git("config", "--global", f"filter.lfs.{key}", value)
    commit(person, {".gitattributes": "*.bin filter=lfs\n", "map.bin": "one\n"})
    person.write("map.bin", "two\n")
    with person.batch("--policy", "dev") as batch:
        assert ok(batch.bash("git status --short")) == " M map.bin\n"
        assert "+two" in ok(batch.call("git_diff"))


def test_uv_and_pip_find_the_persons_wheels_and_no_header_or_url_with_a_credential(person):
    served = person.base / "served"
    for name, requires in {"plum": "Requires-Dist: stone\n", "stone": "", "other": ""}.items():
        (served / "simple" / name).mkdir(parents=True)
        with zipfile.ZipFile(served / f"simple/{name}/{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"print('{name} is here')")
            wheel.writestr(
                f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{requires}"
            )
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    (person.home / ".config/uv/uv.toml").unlink()
    with folder_server(served) as server:
        index = f"http://127.0.0.1:{server.port}/simple"
        install = ["uv", "pip", "install", "--python", sys.executable, "--default-index", index]
        signed = f"{index}/other/other-1-py3-none-any.whl?signature={CANARY}"
        env = {"HOME": str(person.home), "PATH": person.env["PATH"]}
        subprocess.run([*install, "--target", "outside", "plum", signed], cwd=served, env=env, check=True)
    pips = person.home / ".cache/pip/http-v2/a/b/c/d/e"
    for name, head, body in (
        ("a", "etag", "PK\3\4pear"),
        ("b", f"set-cookie {CANARY}", "PK\3\4"),
        ("c", "page", CANARY),
    ):
        person.write(pips / (name * 56), head)
        person.write(pips / f"{name * 56}.body", body)

    def theirs():
        return {path: path.read_bytes() for path in (person.home / ".cache").rglob("*") if path.is_file()}

    before = theirs()
    assert any(CANARY.encode() in text for path, text in before.items() if "/uv/" in str(path))
    person.write(
        "spoil.sh",
        "grep -Rsah '' ~/.cache/ /run/byleave/ > seen; find -L ~/.cache/ -type f | xargs tee -a <spoil.sh",
    )
    with person.batch("--policy", "dev") as batch:
        ok(batch.bash(shlex.join([*install, "--offline", "--target", "inside", "plum"])))
        batch.bash("sh spoil.sh # pip install")
    assert sorted(path.name for path in person.root.glob("inside/*.py")) == ["plum.py", "stone.py"]
    seen = (person.root / "seen").read_text(errors="replace")
    assert [each for each in ("etag", "pear", "page\n", "other is here", CANARY) if each in seen] == [
        "etag",
        "pear",
    ]
    assert theirs() == before and {path.stat().st_nlink for path in pips.iterdir()} == {1}


def test_pnpm_is_told_of_a_store_that_leads_to_the_persons(person):
    """Its programs lie beside the store."""
    store = person.home / ".local/share/pnpm/store"
    person.write(store / "v11/files/ab/cd", "pear\n")
    with closing(sqlite3.connect(store / "v11/index.db")) as index, index:
        index.execute("CREATE TABLE packages (key TEXT)")
        index.execute(f"INSERT INTO packages VALUES ('pear@1'), ('https://me:{CANARY}@npm.test/a.tgz')")
    script = """cd "$(sed -n 's/^storeDir: "\\(.*\\)"/\\1/p' ~/.config/pnpm/config.yaml)"; pwd
        cat v11/files/ab/cd; echo new > v11/files/ab/ef; echo > v11/files/ab/cd; cp v11/index.db "$OLDPWD"
    """
    person.write(store.with_name("pnpm"), f"#!/bin/sh\n{script}")
    store.with_name("pnpm").chmod(0o755)
    person.env["PATH"] += f":{store.parent}"
    result = person.call("bash", command="pnpm install --offline")
    place, content, *_ = result["output"].split("\n")
    assert content == "pear" and (place == str(store) or result["tier"] == "landlock")
    copied = (person.root / "index.db").read_bytes()
    assert b"pear@1" in copied and CANARY.encode() not in copied
    assert [(each.name, each.read_text()) for each in store.glob("v11/files/ab/*")] == [("cd", "pear\n")]
