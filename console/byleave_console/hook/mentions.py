"""Keeps denied files out of what Claude Code reads for an `@path`, which it does with no tool call.

It expands one in a prompt, a skill, a slash command and a CLAUDE.md. Only its own `Read` deny rules stop
all of these, so before each prompt it is given one for each denied file.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.policy import decide_external, denied_paths
from byleave_broker.api.workspace import inside, workspace_state
from byleave_console.mcp.setup import place_of, write_settings
from byleave_policies.policy import Policy

SETTINGS = ".claude/settings.local.json"
_RECORD = "claude-denies-v1.json"
"""In the workspace's state: the rules that are ours, and the sessions that started without one."""
_MAX_TEXT = 4 << 20
_MENTION = re.compile(r'(?<![A-Za-z0-9])@(?:"([^"\n]{1,4096})"|((?:\\ |\S){1,4096}))')


def check_prompt(
    policy: Policy, prompt: str, cwd: str, session: str, labels: Iterable[tuple[str, str]] = ()
) -> None:
    """Raises ByleaveError if the prompt must not be sent."""
    if session in update_rules(policy, session):
        raise ByleaveError(
            "A Markdown file of this project mentions a denied file, which Claude Code may have read "
            "before it was told to skip it. It has been told now. Start a new session."
        )
    for path in sorted(_mentioned(prompt, [cwd])):
        call = decide_external(policy, "read", {"path": path}, in_cell=False)
        if call.verdict == "deny":  # To type a path is to answer an ask.
            call.record(labels)
            raise ByleaveError(call.reason)


def update_rules(policy: Policy, session: str = "") -> list[str]:
    """Gives the sessions that may have read a denied file for want of a rule."""
    workspace = policy.place.workspace
    file, record = place_of(SETTINGS, workspace), workspace_state(workspace) / _RECORD
    settings, known = _read(file), _read(record)
    ours, too_early = known.get("rules", []), known.get("sessions", [])
    permissions = settings.setdefault("permissions", {})
    listed = permissions.get("deny", []) if isinstance(permissions, dict) else None
    if not isinstance(listed, list) or not all(isinstance(rule, str) for rule in listed):
        raise ByleaveError(f"In {file}, permissions.deny must be a list of strings.")
    wanted = {_rule(path): path for path in denied_paths(policy)}
    new = [rule for rule in wanted if rule not in listed]
    rules = [rule for rule in listed if rule in wanted or rule not in ours] + new
    if rules != listed:
        if session and _is_any_mentioned(workspace, [wanted[rule] for rule in new]):
            too_early = [*too_early[-100:], session]
        ours = [rule for rule in ours if rule in wanted and rule not in new] + new
        write_settings(record, json.dumps({"rules": ours, "sessions": too_early}))
        permissions["deny"] = rules
        write_settings(file, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")
    return list(too_early)


def _read(path: Path) -> dict[str, Any]:
    try:
        found = json.loads((path.read_text("utf-8-sig") if path.exists() else "").strip() or "{}")
    except (OSError, ValueError) as error:
        raise ByleaveError(f"Cannot read {path}: {error}.") from None
    if not isinstance(found, dict):
        raise ByleaveError(f"{path} must hold a JSON object.")
    return found


def _rule(path: str) -> str:
    """In the syntax of .gitignore. A wildcard stands for each character that is special there."""
    pattern = re.sub(r"[\0-\x1f\ud800-\udfff\\()*\[\]]| $", "?", path)
    return f"Read(/{pattern}{'/**' if os.path.isdir(path) else ''})"


def _mentioned(text: str, folders: list[str]) -> set[str]:
    """The existing paths that Claude Code may take a mention for, with or without a range or a full stop."""
    names = set()
    for quoted, bare in _MENTION.findall(text):
        name = quoted or bare.replace("\\ ", " ")
        for each in (name, name.partition("#")[0]):
            names |= {each, each.rstrip(".,:;!?)]}'\"`"), re.sub(r"(?a)(?<=\w)\W+$", "", each)}
    paths = (
        os.path.join(top, os.path.expanduser(n)) for top in folders for n in names if n and "\0" not in n
    )
    return {each for path in paths for each in (path, os.path.normpath(path)) if os.path.exists(each)}


def _is_any_mentioned(workspace: str, denied: list[str]) -> bool:
    """By a Markdown file of the project, or by a file that one mentions."""
    waiting, seen = list(_markdown_in(workspace)) if denied else [], set()
    while waiting:
        if (real := os.path.realpath(path := waiting.pop())) in seen:
            continue
        seen.add(real)
        if any(inside(real, each) for each in denied):
            return True
        if os.path.isfile(real) and os.access(real, os.R_OK):
            with open(real, errors="replace") as file:
                folders = [workspace, os.path.dirname(path), os.path.dirname(real)]
                waiting += _mentioned(file.read(_MAX_TEXT), folders)
    return False


def _markdown_in(workspace: str) -> Iterator[str]:
    for folder, folders, names in os.walk(workspace):
        folders[:] = set(folders) - {".git", "node_modules", "site-packages"}
        yield from (f"{folder}/{name}" for name in names if name.lower().endswith(".md"))
