"""Signed commits, through agents that the tests start with throwaway keys."""

import subprocess

import pytest

from support.repository import granting, ok, refused

KNOWN_HOSTS = "cat ${GIT_CONFIG_GLOBAL%/*}/known_hosts"


def tool(project, *argv):
    return subprocess.run(argv, env=project.env, text=True, capture_output=True, check=True).stdout


def sign_with_leave(project, socket, key_file):
    """Commit without the socket, then with it. Gives what the signing job could see of the servers' keys."""
    project.write("plums.txt", "4\n")
    project.git("add", ".")
    needs = {"network": [f"unix:{socket}"]}
    with project.batch("--policy", "dev") as batch:
        result = batch.bash("git commit -m 'Weigh the plums'")
        assert refused(result) == needs["network"]
        assert "Signing needs the agent's socket" in result["denials"][0]["reason"]
        assert f'needs = {{"network": ["unix:{socket}"]}}' in result["denials"][0]["fix"]
        assert batch.call("git_commit", message="Weigh", needs=needs)["status"] == "denied"
        assert batch.bash(KNOWN_HOSTS)["exit_code"] == 1
    with project.batch("--policy", granting(project, network=needs["network"])) as batch:
        ok(batch.call("git_commit", message="Weigh the plums", needs=needs))
        assert key_file.read_bytes()
        assert batch.bash(f'key={key_file}; cat "$key"', needs=needs)["exit_code"] == 1
        seen = batch.bash(KNOWN_HOSTS, needs=needs)["output"]
    project.git("verify-commit", "HEAD")
    return seen


@pytest.mark.parametrize(("scope", "suffix"), [("--global", ".pub"), ("--local", "")])
def test_ssh_signing(project, scope, suffix):
    key, socket = project.home / ".ssh/signing", project.outside / "agent"
    key.parent.mkdir()
    tool(project, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    (project.home / ".ssh/known_hosts").write_text("# servers\n")
    (project.home / "signers").write_text(f"test@example.test {key.with_suffix('.pub').read_text()}")
    project.git("config", "--global", "gpg.ssh.allowedSignersFile", "~/signers")
    for name, value in {
        "commit.gpgsign": "true",
        "gpg.format": "ssh",
        "user.signingkey": f"~/.ssh/signing{suffix}",
    }.items():
        project.git("config", scope, name, value)
    project.env["SSH_AUTH_SOCK"] = str(socket)
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            tool(project, "ssh-add", key)
            assert sign_with_leave(project, socket, key) == "# servers\n"
        finally:
            agent.kill()


def test_gpg_signing(project):
    # Not ~/.gnupg: for that name, gpg would talk to the agent of whoever runs the tests.
    keys = project.outside / "k"
    keys.mkdir(0o700)
    project.env["GNUPGHOME"] = str(keys)
    project.git("config", "--global", "commit.gpgsign", "true")
    try:
        tool(
            project,
            "gpg",
            "--batch",
            "--passphrase",
            "",
            "--quick-gen-key",
            "Test <test@example.test>",
            "ed25519",
        )
        socket = tool(project, "gpgconf", "--list-dirs", "agent-extra-socket").strip()
        assert "No such file" in sign_with_leave(project, socket, next(keys.glob("private-keys-v1.d/*")))
    finally:
        tool(project, "gpgconf", "--kill", "all")
