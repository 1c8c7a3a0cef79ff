"""Git history for a `Project`, made outside the sandbox."""

import json


def commit(project, files, message="Change"):
    """Commit `files`. None deletes one."""
    for name, content in files.items():
        (project.root / name).unlink() if content is None else project.write(name, content)
    project.git("add", "-f", "--", *files)
    project.git("commit", "-qm", message)


def branch(project, name, files):
    """A branch with one commit of `files`. The current branch stays checked out."""
    project.git("switch", "-qc", name)
    commit(project, files, name)
    project.git("switch", "-q", "-")


def state(project):
    """All that a half-done command would change."""
    asked = (["status", "--porcelain=2", "--branch"], ["ls-files", "-stv"], ["stash", "list"], ["diff"])
    return [project.git(*words) for words in asked]


def granting(project, rules="", **grants):
    """The dev preset, with these questions answered."""
    lines = "".join(f"{nature} = {json.dumps(list(map(str, names)))}\n" for nature, names in grants.items())
    return project.policy(f"{rules}\n[grant]\n{lines}", extends="dev")


def ok(result):
    """The output of a call that met no wall."""
    assert (result["status"], result.get("denials", [])) == ("ok", []), result
    return result["output"]


def refused(result):
    assert result["status"] in ("failed", "denied"), result
    return sorted(denial["resource"] for denial in result["denials"])
