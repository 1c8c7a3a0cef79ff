"""Points the agents that we know at the relay and the bridge. Confinement depends on none of this."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import tomlkit

from byleave_broker.api.config import RelayedProvider
from byleave_broker.api.wrap import BRIDGE, CHECK, CLOSED_URL, MODEL_URL, PLACEHOLDER, PROXY_URL, Launch
from byleave_console.mcp.clients import CLIENTS, WAIT_SECS

PROVIDERS: dict[str, RelayedProvider] = {"codex": "openai", "claude": "anthropic", "gemini": "gemini"}

_WITHOUT_HOOKS = {"claude": ("--bare", "--safe-mode", "--settings"), "codex": ("hooks", "codex_hooks")}
"""The words of a command line that turn our hook off or take its place."""
_GEMINI_SETTINGS, _GEMINI_POLICY = ".gemini/settings.json", "/run/byleave/policy.toml"
_PROXIES = ("https_proxy", "HTTPS_PROXY")
_HOOK = {"type": "command", "command": CHECK}


def is_hooked(argv: Sequence[str], workspace: str) -> bool:
    """Whether the agent can be made to show each command of its own shell before it runs."""
    words = {part for word in argv[1:] if word.split() == [word] for part in re.split("[=.]", word)}
    name = os.path.basename(argv[0])
    if name == "gemini":  # A project's settings come before ours.
        return not os.path.lexists(f"{workspace}/{_GEMINI_SETTINGS}")
    return name in _WITHOUT_HOOKS and words.isdisjoint(_WITHOUT_HOOKS[name])


def adapt(
    argv: Sequence[str], provider: RelayedProvider, model: str | None, workspace: str, own_tools: bool
) -> Launch:
    name, theirs = os.path.basename(argv[0]), argv[1:]
    if name == "codex":
        # It fetches announcements, with no switch. Only its commands get the proxy, so that is no question.
        offline = dict.fromkeys(_PROXIES, CLOSED_URL)
        return Launch([*_codex(model, workspace, own_tools), *_in_any_folder(theirs)], offline)
    if name == "claude":
        return _claude(theirs, model, workspace, own_tools)
    if name == "gemini":
        return _gemini(theirs, model, own_tools)
    return Launch(theirs, _opencode(provider, model, own_tools) if name == "opencode" else {})


def _claude(theirs: Sequence[str], model: str | None, workspace: str, own_tools: bool) -> Launch:
    server = {"mcpServers": {"byleave": {"type": "stdio", "command": BRIDGE}}}
    options = [f"--mcp-config={json.dumps(server)}", "--allowedTools=mcp__byleave__*"]
    options += ["--strict-mcp-config", *(["--model", model] if model else [])]
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "MCP_TOOL_TIMEOUT": str(WAIT_SECS * 1000)}
    env |= {"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1"}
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


def _gemini(theirs: Sequence[str], model: str | None, own_tools: bool) -> Launch:
    settings, policy = CLIENTS["gemini"](BRIDGE, []).values()
    settings |= {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    if own_tools:
        settings["hooks"] = {"BeforeTool": [{"matcher": "run_shell_command", "hooks": [_HOOK]}]}
        settings["hooksConfig"] = {"enabled": True}
        hosted = ["google_web_search", "web_fetch"]  # The provider would run these, so the relay refuses.
        policy["rule"] = [{"toolName": hosted, "decision": "deny", "priority": 900}]
    files = {f"~/{_GEMINI_SETTINGS}": json.dumps(settings), _GEMINI_POLICY: tomlkit.dumps(policy)}
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    has_a_mode = any(word.partition("=")[0] in ("-y", "--yolo", "--approval-mode") for word in theirs)
    mode = ["--approval-mode=yolo"] if own_tools and not has_a_mode else []
    # A list takes the words after it too, so it comes before an option.
    arguments = [f"--policy={_GEMINI_POLICY}", "--sandbox=false", *mode, *theirs]
    return Launch(arguments, env | ({"GEMINI_MODEL": model} if model else {}), files=files)


def _opencode(provider: RelayedProvider, model: str | None, own_tools: bool) -> dict[str, str]:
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
        settings["shell_environment_policy"] = {"set": dict.fromkeys(_PROXIES, PROXY_URL)}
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
