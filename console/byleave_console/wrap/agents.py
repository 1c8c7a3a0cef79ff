"""Points the agents that we know at the relay and the bridge. Confinement depends on none of this."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import tomlkit

from byleave_broker.api.config import ProviderName
from byleave_broker.api.wrap import BRIDGE, CHECK, MODEL_URL, PLACEHOLDER, Launch
from byleave_console.mcp.clients import CLIENTS, WAIT_SECS

PROVIDERS: dict[str, ProviderName] = {"codex": "openai", "claude": "anthropic"}

_WITHOUT_HOOKS = {"claude": ("--bare", "--safe-mode", "--settings"), "codex": ("hooks", "codex_hooks")}
"""The words of a command line that turn our hook off or take its place."""
_HOOK = {"type": "command", "command": CHECK}


def is_hooked(argv: Sequence[str]) -> bool:
    """Whether the agent can be made to show each command of its own shell before it runs."""
    words = {part for word in argv[1:] if word.split() == [word] for part in re.split("[=.]", word)}
    name = os.path.basename(argv[0])
    return name in _WITHOUT_HOOKS and words.isdisjoint(_WITHOUT_HOOKS[name])


def adapt(
    argv: Sequence[str], provider: ProviderName, model: str | None, workspace: str, own_tools: bool
) -> Launch:
    name, theirs = os.path.basename(argv[0]), argv[1:]
    if name == "codex":
        return Launch([*_codex(model, workspace, own_tools), *_in_any_folder(theirs)])
    if name == "claude":
        return _claude(theirs, model, workspace, own_tools)
    return Launch(theirs, _opencode(provider, model, own_tools) if name == "opencode" else {})


def _claude(theirs: Sequence[str], model: str | None, workspace: str, own_tools: bool) -> Launch:
    server = {"mcpServers": {"byleave": {"type": "stdio", "command": BRIDGE}}}
    options = [f"--mcp-config={json.dumps(server)}", "--allowedTools=mcp__byleave__*"]
    options += ["--strict-mcp-config", *(["--model", model] if model else [])]
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "MCP_TOOL_TIMEOUT": str(WAIT_SECS * 1000)}
    env |= {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": PLACEHOLDER}
    known = {"hasCompletedOnboarding": True, "projects": {workspace: {"hasTrustDialogAccepted": True}}}
    first_files = {".claude.json": json.dumps(known)}
    if not own_tools:
        return Launch(["--tools=", *options, *theirs], env, first_files)
    settings = {
        "hooks": {"PreToolUse": [{"matcher": "Bash|Monitor", "hooks": [_HOOK | {"onFailure": "block"}]}]},
        "disableAllHooks": False,
        "permissions": {"deny": ["WebSearch"]},  # The provider would run it, so the relay refuses.
        "sandbox": {"enabled": False},  # No namespace can be made in a cell.
        "skipDangerousModePermissionPrompt": True,
        "skipWebFetchPreflight": True,  # It would tell its maker of each host.
    }
    env["IS_SANDBOX"] = "1"  # Without that it refuses root.
    options += ["--permission-mode=bypassPermissions", f"--settings={json.dumps(settings)}"]
    return Launch([*options, *theirs], env, first_files)


def _opencode(provider: ProviderName, model: str | None, own_tools: bool) -> dict[str, str]:
    [settings] = CLIENTS["opencode"](BRIDGE, []).values()
    relay = {"options": {"baseURL": f"{MODEL_URL}/v1"}, "models": {model: {}} if model else {}}
    settings |= {"provider": {provider: relay}, "enabled_providers": [provider], "share": "disabled"}
    if own_tools:
        settings["permission"] = {"*": "allow"}
    if model:
        settings |= dict.fromkeys(("model", "small_model"), f"{provider}/{model}")
    # It would spend its start on downloads that cannot work.
    offline = {f"OPENCODE_DISABLE_{each}": "1" for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")}
    return offline | {"npm_config_offline": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(settings)}


def _codex(model: str | None, workspace: str, own_tools: bool) -> list[str]:
    [settings] = CLIENTS["codex"](BRIDGE, []).values()
    relay = {
        "name": "Byleave",
        "base_url": f"{MODEL_URL}/v1",
        "env_key": "OPENAI_API_KEY",
        "wire_api": "responses",
    }
    settings |= {"model_provider": "byleave", "model_providers": {"byleave": relay}} | (
        {"model": model} if model else {}
    )
    settings |= {"check_for_update_on_startup": False, "analytics": {"enabled": False}}
    settings["features"] |= {"plugins": False, "daemon_updates": False}  # It would fetch them.
    if own_tools:
        settings |= {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
        settings["features"] |= {"shell_tool": True, "view_image": True, "hooks": True}
        settings["hooks"] = {"PreToolUse": [{"matcher": "Bash", "hooks": [_HOOK]}]}
    # It would ask whether to trust the folder. Only a value of -c can hold a path.
    trusted = "projects=" + _inline({workspace: {"trust_level": "trusted"}})
    options = [word for setting in (*_flat(settings), trusted) for word in ("-c", setting)]
    return [*options, "--dangerously-bypass-hook-trust"] if own_tools else options


def _in_any_folder(arguments: Sequence[str]) -> list[str]:
    """`codex exec` refuses a folder that is no repository, even a trusted one."""
    words, flag = list(arguments), "--skip-git-repo-check"
    if flag not in words and (command := next((each for each in words if each in ("exec", "e")), None)):
        words.insert(words.index(command) + 1, flag)
    return words


def _flat(table: dict[str, Any], prefix: str = "") -> list[str]:
    settings = []
    for key, value in table.items():
        if isinstance(value, dict):
            settings += _flat(value, f"{prefix}{key}.")
        else:
            settings.append(f"{prefix}{key}={_inline(value)}")
    return settings


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_inline(key)}={_inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline, value)) + "]"
    return str(tomlkit.item(value).as_string())
