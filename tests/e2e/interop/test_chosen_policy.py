"""No set-up command puts a preset above the project's or the user's own unless it is asked to."""

import json
import shlex

import pytest

from byleave_console.mcp.clients import CLIENTS


def preset(project, *options):
    return json.loads(project.run("policy", "show", "--json", *options).stdout)["preset"]


def server_options(project):
    return json.loads((project.root / ".mcp.json").read_text())["mcpServers"]["byleave"]["args"][3:]


def test_setup_follows_the_project_and_drops_an_old_override(project):
    project.run("init", "--preset", "review")
    project.run("mcp", "setup", "claude", "--write", "--policy", "dev")
    assert preset(project, *server_options(project)) == "dev"
    assert "review preset" in project.run("mcp", "setup", "claude", "--write").stderr
    assert preset(project, *server_options(project)) == "review"


@pytest.mark.parametrize("client", CLIENTS)
def test_setup_names_no_policy_so_that_a_later_one_counts(project, client):
    printed = project.run("mcp", "setup", client).stdout
    assert "byleave" in printed and "--policy" not in printed


@pytest.mark.parametrize("words", ["init", "policy import --out byleave.toml"])
def test_a_written_policy_keeps_the_users_preset(project, words):
    (project.base / "byleave/config").mkdir(parents=True)
    (project.base / "byleave/config/policy.toml").write_text('version = 1\nextends = "strict"\n')
    project.write(".claude/settings.json", '{"permissions": {"deny": ["Bash(make:*)"]}}')
    assert project.run(*words.split()).returncode == project.run("policy", "trust").returncode == 0
    assert preset(project) == "strict"


def test_a_file_with_a_presets_name_does_not_stand_in_for_it(project):
    project.write("strict", 'version = 1\nextends = "dev"\n')
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "make"}}
    done = project.run("hook", "--policy", "strict", input=json.dumps(event | {"cwd": str(project.root)}))
    words = shlex.split(json.loads(done.stdout)["hookSpecificOutput"]["updatedInput"]["command"])
    assert words[words.index("--policy") + 1] == "strict"
    project.run("mcp", "setup", "claude", "--write", "--policy", "strict")
    assert server_options(project) == ["--policy", "strict"]
