"""A command that fails for want of something withheld is told what, and the grant that helps."""

import re
import socket
import subprocess

import pytest

from byleave_broker.running.withheld import devices
from support.repository import commit


@pytest.mark.parametrize("host", ["full", "container"])
def test_the_result_names_what_was_withheld(project, host):
    commit(project, {"a": ""})
    remote = project.outside / "remote.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True, env=project.env)
    project.git("remote", "add", "origin", str(remote))
    project.write(project.home / ".config/gh/hosts.yml", "a.test:\n  oauth_token: made-up\n")
    project.write("gh", "echo 'To log in, run: gh auth login'; exit 1")
    project.write("npm", "echo 'npm error code E401'; exit 1")
    with socket.socket(socket.AF_UNIX) as server, project.on(host).batch("--policy", "dev") as batch:
        server.bind(address := str(project.outside / "s"))
        project.write("engine", f"echo 'Cannot connect to the daemon at unix://{address}. Is it up?'; exit 1")

        def denied(command):
            return [(each["nature"], each["resource"]) for each in batch.bash(command)["denials"]]

        assert denied("sh engine") == [("network", f"unix:{address}")]
        assert denied("git fetch") == [("read", str(remote))]
        (login,) = batch.bash("sh gh")["denials"]
        assert "login in ~/.config/gh/hosts.yml" in login["reason"]
        assert (login["fix"], login["observed"]) == ('[allow] login = ["gh"]', False)
        assert denied("sh npm") == []  # The person has no such login.
        assert "namespace for a sandbox" in batch.bash("unshare -U true")["notes"][0]
    assert 'login = [\n    "gh",' in project.run("policy", "learn").stdout.partition("[grant]")[0]


def test_a_hint_names_the_repository_and_not_its_lock(project):
    other = project.outside / "other"
    subprocess.run(["git", "init", "-q", other], check=True, env=project.env)
    project.write(other / "a", "")
    project.write("add.sh", f"git -C {other} add a")
    result = project.call("bash", project.policy(f'[allow]\nread = ["{other}"]', "dev"), command="sh add.sh")
    assert [each["resource"] for each in result["denials"]] == [f"{other}/.git"]


def test_a_device_of_the_host_is_named_and_a_cells_own_is_not(monkeypatch):
    monkeypatch.setitem(devices.__globals__, "_OWN_DEVICES", re.compile("/dev/null"))  # Few hosts have a GPU.
    text = "cannot open '/dev/zero': No such file; nor /dev/null, /dev/made-up or /etc/passwd."
    assert list(devices(text)) == ["/dev/zero"]
