"""Points the agents that we know at the relay and the bridge. Confinement depends on none of this."""

import json
from typing import Any

import tomlkit

from byleave_broker.api.config import ProviderName
from byleave_broker.api.wrap import BRIDGE, MODEL_URL, PLACEHOLDER
from byleave_console.mcp.clients import CLIENTS, WAIT_SECS

PROVIDERS: dict[str, ProviderName] = {"codex": "openai", "claude": "anthropic"}


def adapt(
    name: str, provider: ProviderName, model: str | None, workspace: str
) -> tuple[list[str], dict[str, str]]:
    """The options to put before the person's own, and the variables to add."""
    chosen = ["--model", model] if model else []
    if name == "codex":
        return _codex(model, workspace), {}
    if name == "claude":
        server = {"mcpServers": {"byleave": {"type": "stdio", "command": BRIDGE}}}
        options = [
            f"--mcp-config={json.dumps(server)}",
            "--tools=",
            "--allowedTools=mcp__byleave__*",
            *chosen,
        ]
        env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "MCP_TOOL_TIMEOUT": str(WAIT_SECS * 1000)}
        return [*options, "--strict-mcp-config"], env | {
            "ANTHROPIC_API_KEY": "",
            "ANTHROPIC_AUTH_TOKEN": PLACEHOLDER,
        }
    if name == "opencode":
        return [], _opencode(provider, model)
    return [], {}


def _opencode(provider: ProviderName, model: str | None) -> dict[str, str]:
    [settings] = CLIENTS["opencode"](BRIDGE, []).values()
    relay = {"options": {"baseURL": f"{MODEL_URL}/v1"}, "models": {model: {}} if model else {}}
    settings |= {"provider": {provider: relay}, "enabled_providers": [provider], "share": "disabled"}
    if model:
        settings |= dict.fromkeys(("model", "small_model"), f"{provider}/{model}")
    # It would spend its start on downloads that cannot work.
    offline = {f"OPENCODE_DISABLE_{each}": "1" for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")}
    return offline | {"npm_config_offline": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(settings)}


def _codex(model: str | None, workspace: str) -> list[str]:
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
    # It would refuse the empty folder for being no repository. Only a value of -c can hold a path.
    trusted = f'projects={{{tomlkit.string(workspace).as_string()}={{trust_level="trusted"}}}}'
    return [word for setting in (*_flat(settings), trusted) for word in ("-c", setting)]


def _flat(table: dict[str, Any], prefix: str = "") -> list[str]:
    settings = []
    for key, value in table.items():
        if isinstance(value, dict):
            settings += _flat(value, f"{prefix}{key}.")
        else:
            settings.append(f"{prefix}{key}={tomlkit.item(value).as_string()}")
    return settings
