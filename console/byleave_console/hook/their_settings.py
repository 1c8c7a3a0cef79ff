"""What Claude Code's own files say of two ways in which it acts with no call that the hook would see."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

MANAGED = Path("/etc/claude-code")
"""An administrator's, which wins over all else."""
_ISOLATED = re.compile(r"""^["']?isolation["']?\s*:""", re.M).search


def skills_run_commands(workspace: str) -> bool:
    """A skill's text can hold commands, which Claude Code runs on the host unless a setting stops it."""
    project, own = _folders(workspace)
    managed = [
        *sorted(MANAGED.glob("managed-settings.d/[!.]*.json"))[::-1],
        MANAGED / "managed-settings.json",
    ]
    for path in (*managed, project / "settings.local.json", project / "settings.json", own / "settings.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return json.loads(path.read_text("utf-8-sig"))["disableSkillShellExecution"] is not True
    return True


def is_isolated(workspace: str, agent: str) -> bool:
    """Whether the definition of this kind of subagent gives it a worktree."""
    named = re.compile(rf"""^name\s*:\s*["']?{re.escape(agent)}["']?\s*(#.*)?$""", re.M | re.I).search
    folders = (*_folders(workspace), MANAGED / ".claude")
    for path in (path for folder in folders for path in folder.glob("agents/**/*.md")):
        head = path.read_text("utf-8-sig", "replace").partition("\n---")[0]
        if _ISOLATED(head) and named(head):
            return True
    return False


def _folders(workspace: str) -> tuple[Path, Path]:
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or workspace, ".claude")
    return project, Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
