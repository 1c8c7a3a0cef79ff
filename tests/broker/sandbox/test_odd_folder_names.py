"""A folder's name is never read as a glob."""

import pytest

from support.project import Project

TOKEN = "q7Zr4Lw9Xk2Vb8Nm"
TIERS = pytest.mark.parametrize("host", ["full", "container"])


@pytest.fixture
def project(tmp_path):
    (base := tmp_path / "app [1] {a,b} *").mkdir()
    return Project(base)


@TIERS
def test_revealed_files_are_found_and_their_values_masked(project, host):
    project.on(host).write(".env", f"API_TOKEN={TOKEN}\n")
    project.write(".env.test", f"API_TOKEN={TOKEN[::-1]}\n")
    (project.home / ".netrc").write_text(f"machine a.test password {TOKEN.swapcase()}\n")
    project.write("t.sh", f"cat .env .env.test '{project.home}/.netrc'")
    rules = '[secrets]\nreveal = [".env"]\n[[template]]\nname = "t"\nmatch = "sh t.sh"\n'
    rules += 'reveal = [".env.t*", "~/.netrc"]'
    result = project.call("bash", project.policy(rules), command="sh t.sh")
    assert result["output"] == "API_TOKEN=[secret]\n" * 2 + "machine a.test password [secret]\n"


def test_a_folder_that_a_template_writes_is_mounted_not_staged(project):
    project.write("build/old", "")
    project.write("t.sh", "echo a > build/out; echo b > other")
    rules = '[[template]]\nname = "t"\nmatch = "sh t.sh"\nwrite = ["build/**"]'
    result = project.call("bash", project.policy(rules), command="sh t.sh")
    assert "Read-only file system" in result["output"]
    assert (project.root / "build/out").read_text() == "a\n"


def test_an_allowed_outside_folder_is_written_without_namespaces(project):
    (folder := project.home / "out").mkdir()
    project.write("t.sh", f"echo a > '{folder}/made'")
    policy = project.policy('[allow]\nwrite = ["~/out"]', "dev")
    assert project.on("container").call("bash", policy, command="sh t.sh")["status"] == "ok"
    assert (folder / "made").read_text() == "a\n"


@TIERS
def test_credentials_deep_in_a_toolchain_are_hidden(project, host):
    node = project.home / ".nvm/versions/node/v1"
    for folder in ("bin", "etc/a/b"):
        (node / folder).mkdir(parents=True)
    (node / "etc/a/b/hidden").write_text("made-up")
    (node / "etc/a/b/shown").write_text("control")
    project.env["PATH"] += f":{node}/bin"
    project.write("t.sh", f"cat '{node}'/etc/a/b/shown '{node}'/etc/a/b/hidden")
    policy = project.policy('[deny]\nread = ["~/.nvm/versions/node/*/etc/a/b/hidden"]', "dev")
    output = project.on(host).call("bash", policy, command="sh t.sh")["output"]
    assert ("control" in output, "made-up" in output) == (True, False)
