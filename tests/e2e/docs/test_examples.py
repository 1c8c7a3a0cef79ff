"""The README and the manual say what the product does."""

import itertools
import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from byleave_broker.tools.registry import built_in_tools
from byleave_console.cli import byleave
from support.terminal import Screen

ROOT = Path(__file__).parents[3]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
POLICY_TABLES = {"version", "extends", "allow", "ask", "deny", "grant", "network", "credential", "template"}
POLICY_TABLES |= {"test", "limits", "budget", "checks", "secrets", "environment", "waive", "ceiling"}


def blocks(kind, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"(?ms)^```{kind}\n(.*?)^```", PAGES[page])]


def test_the_question_about_a_stage_and_the_readmes_denial_are_real(project):
    project.write("NOTES.md", "Never discount gift cards.\n")
    project.write("Makefile", "fix:\n\t@rm NOTES.md\n")
    project.write(".env", "A=1")
    question = blocks("console", [ROOT / "docs/stages.md"])[0].splitlines()
    denial = blocks("console", [ROOT / "README.md"])[1].splitlines()
    with Screen(project, *shlex.split(question[0])[2:]) as screen:
        screen.answer("y")
        assert screen.wait() == 0
    assert screen.text.splitlines() == question[1:]
    assert project.run("undo", "--yes").returncode == 0
    assert (project.root / "NOTES.md").exists()
    refused = project.run(*shlex.split(denial[0])[2:])
    assert (refused.returncode, refused.stderr.splitlines()) == (77, denial[1:])


def test_the_readmes_review_is_real(project):
    notes = project.write("NOTES.md", "Never discount gift cards.\n")
    project.write("Makefile", "fix:\n\t@rm NOTES.md\n")
    work, review, *shown = blocks("console", [ROOT / "README.md"])[0].splitlines()
    assert (project.run(*shlex.split(work)[2:]).returncode, notes.exists()) == (0, True)
    with Screen(project, *shlex.split(review)[2:]) as screen:
        screen.answer("y")
        assert screen.wait() == 0
    assert (screen.text.splitlines(), notes.exists()) == (shown, False)


def test_every_policy_in_the_manual_loads(project):
    policies = [block for block in blocks("toml") if tomllib.loads(block).keys() <= POLICY_TABLES]
    assert len(policies) > 4
    for text in policies:
        file = project.write(
            "example.toml", text if "version" in tomllib.loads(text) else f"version = 1\n{text}"
        )
        given = ["--ceiling", file] if "[ceiling]" in text else [file]
        done = project.run("policy", "test" if "[[test]]" in text else "check", *given)
        assert done.returncode == 0, text + done.stderr


def command_lines():
    for block in blocks("sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.search(r"(?:^|\| |uv run )byleave (.*)", line):
                words = shlex.split(found[1], comments=True)
                yield list(itertools.takewhile(lambda word: not re.fullmatch("[|>&]+", word), words))


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_every_command_line_has_only_real_options(words):
    context = click.Context(byleave)
    command = byleave.get_command(context, words[0]) if words else None
    command, words = (command, words[1:]) if command else (byleave.get_command(context, "agent"), words)
    while isinstance(command, click.Group) and words and words[0] in command.commands:
        command, words = command.commands[words[0]], words[1:]
    known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    own = words[: words.index("--")] if "--" in words else words
    assert {word.partition("=")[0] for word in own if re.match(r"--?\w", word)} <= known


def test_every_command_and_tool_is_documented():
    commands, tools = PAGES[ROOT / "docs/commands.md"], PAGES[ROOT / "docs/tools.md"]
    assert [name for name in byleave.list_commands(None) if f"`{name}" not in commands] == []
    assert [name for name in built_in_tools() if f"`{name}`" not in tools] == []


def test_every_link_leads_somewhere():
    broken = []
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text):
            target = (page.parent / path).resolve() if path else page
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            anchors = ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]
            broken += [] if target.exists() and anchor in anchors else [(page.name, path, anchor)]
    assert broken == []
