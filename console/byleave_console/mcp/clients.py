"""The settings that put Byleave under each MCP client, and turn the client's own tools off."""

from collections.abc import Callable
from typing import Any

Files = dict[str, dict[str, Any]]
"""Settings by path, which starts at the workspace or with `~/`."""

WAIT_SECS = 3600
"""A call may wait for a person."""

_CLAUDE_TOOLS = ["Bash", "PowerShell", "Monitor", "Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep"]
_CLAUDE_TOOLS += ["LSP", "EnterWorktree", "WebFetch", "WebSearch"]
_NO_SKILL_COMMANDS = {"disableSkillShellExecution": True}
"""Claude Code would run them on the host, with no call that a hook sees."""
_GEMINI_TOOLS = ["run_shell_command", "write_file", "replace", "read_file", "read_many_files"]


def _claude(program: str, args: list[str]) -> Files:
    # Without `alwaysLoad` and the longer wait, a first turn on a busy machine starts with no tools.
    server = {"type": "stdio", "command": program, "args": args, "alwaysLoad": True}
    return {
        ".mcp.json": {"mcpServers": {"byleave": server}},
        ".claude/settings.local.json": {
            **_NO_SKILL_COMMANDS,
            "env": {"MCP_CONNECT_TIMEOUT_MS": "30000"},
            "enabledMcpjsonServers": ["byleave"],
            "permissions": {"allow": ["mcp__byleave__*"], "deny": [*_CLAUDE_TOOLS]},
        },
    }


def _claude_hook(program: str, args: list[str]) -> Files:
    hook = {"type": "command", "command": program, "args": args, "onFailure": "block"}
    hooks = {
        "UserPromptSubmit": [{"hooks": [hook]}],
        "PreToolUse": [{"matcher": "*", "hooks": [hook]}],
        "PostToolUse": [{"matcher": "Write|Edit|MultiEdit|NotebookEdit", "hooks": [hook]}],
    }
    return {".claude/settings.local.json": {"hooks": hooks, **_NO_SKILL_COMMANDS}}


def _codex(program: str, args: list[str]) -> Files:
    server = {
        "command": program,
        "args": args,
        "env_vars": ["BYLEAVE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"],
        "required": True,
        "startup_timeout_sec": 60,
        "tool_timeout_sec": WAIT_SECS,
        "default_tools_approval_mode": "approve",
    }
    # Its patch tool has no switch. Its read-only sandbox contains that.
    own = {"sandbox_mode": "read-only", "web_search": "disabled"}
    features = {"shell_tool": False, "view_image": False}
    return {".codex/config.toml": own | {"features": features, "mcp_servers": {"byleave": server}}}


def _gemini(program: str, args: list[str]) -> Files:
    """Gemini CLI reads policies only from the home, so both files hold for every project."""
    own = [*_GEMINI_TOOLS, "list_directory", "glob", "grep_search", "web_fetch", "google_web_search"]
    rules = [
        {"toolName": own, "decision": "deny", "priority": 900},
        {"mcpName": "byleave", "toolName": "*", "decision": "allow", "priority": 900},
    ]
    server = {"command": program, "args": args, "timeout": WAIT_SECS * 1000}
    return {
        "~/.gemini/settings.json": {"mcpServers": {"byleave": server}},
        "~/.gemini/policies/byleave.toml": {"rule": rules},
    }


def _opencode(program: str, args: list[str]) -> Files:
    server = {"type": "local", "command": [program, *args], "enabled": True, "timeout": WAIT_SECS * 1000}
    return {"opencode.json": {"mcp": {"byleave": server}, "permission": {"*": "deny", "byleave_*": "allow"}}}


CLIENTS: dict[str, Callable[[str, list[str]], Files]] = {
    "claude": _claude,
    "claude-hook": _claude_hook,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
}
CAN_ELICIT = ("claude", "codex")
