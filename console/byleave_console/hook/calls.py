"""Claude Code's tool calls, as calls of ours that policy can decide."""

import os
from typing import Any

from byleave_broker.api.errors import ByleaveError
from byleave_console.hook import their_settings

# These touch no file, process or host.
_HARMLESS = frozenset(
    (
        *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"),
        *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop", "BashOutput"),
        *("KillShell", "StructuredOutput", "ListAgents", "ReportFindings", "ScheduleWakeup"),
    )
)
WRITING = ("Write", "Edit", "MultiEdit", "NotebookEdit")


def is_harmless(name: str, given: dict[str, Any], workspace: str) -> bool:
    if name == "Skill":
        return not their_settings.skills_run_commands(workspace)
    if name in ("Agent", "Task"):
        kind = str(given.get("subagent_type"))
        return not given.get("isolation") and not their_settings.is_isolated(workspace, kind)
    return name in _HARMLESS or name.startswith("mcp__byleave__")


def translate(name: str, given: dict[str, Any], cwd: str, workspace: str) -> tuple[str, dict[str, Any]]:
    def text(key: str, default: str | None = None) -> str:
        if not isinstance(value := given.get(key) or default, str):
            raise ByleaveError(f"The input of {name} has no text in `{key}`.")
        return value

    def path(key: str, default: str | None = None) -> str:
        if (named := text(key, default)) != named.strip().strip("\ufeff"):  # Claude Code would trim it.
            raise ByleaveError(f"The `{key}` of {name} starts or ends with a space.")
        return os.path.join(cwd, os.path.expanduser(named))

    match name:
        case "Bash":
            return "exec", {"command": "/bin/bash", "args": ["-c", text("command")], "cwd": cwd}
        case "Read":
            return "read", {"path": path("file_path")}
        case "Agent" | "Task" | "EnterWorktree" if given.get("isolation") in (None, "worktree"):
            # Claude Code would check the whole repository out below this, on the host.
            return "write", {"path": f"{workspace}/.claude/worktrees/new", "content": ""}
        case _ if name in WRITING:
            target = path("notebook_path" if name == "NotebookEdit" else "file_path")
            return ("write", {"path": target, "content": ""}) if name == "Write" else _edit(target)
        case "Glob" if text("pattern").startswith(("/", "~")) or any(
            c in text("pattern") for c in ("..", "{/", ",/")
        ):
            raise ByleaveError("A Glob pattern must stay inside its `path`. Give the folder as `path`.")
        case "Glob":
            return "glob", {"pattern": text("pattern"), "path": path("path", ".")}
        case "Grep" if not os.path.isfile(path("path", ".")):
            raise ByleaveError(
                "Grep on a folder would read denied files too. Run `rg` or `grep -r` with Bash."
            )
        case "Grep":
            return "grep", {"pattern": text("pattern"), "path": path("path")}
        case "WebFetch":
            return "fetch_url", {"url": text("url")}
    if name.startswith("mcp__"):
        return "mcp:" + name.removeprefix("mcp__").replace("__", ":", 1), {}
    return f"claude:{name}", {}


def _edit(path: str) -> tuple[str, dict[str, Any]]:
    """Policy looks only at the path, so the texts are stand-ins."""
    return "edit", {"path": path, "old_string": "(old)", "new_string": "(new)"}
