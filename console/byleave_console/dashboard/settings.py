"""The config and its MCP servers, with secrets masked. Nothing here starts a server or changes a setting."""

import json
from typing import Any

from byleave_broker.api.agents import Secrets
from byleave_broker.api.config import config, config_editing
from byleave_console.terminal.text import one_line


def shown() -> dict[str, Any]:
    (secrets := Secrets()).learn_environment()
    rest, servers = [], dict[str, list[tuple[str, str]]]()
    for key, value in config_editing.settings().items():
        table, *below = config_editing.parse_key(key)
        text = one_line(secrets.for_ledger(_text(key.rpartition(".")[2], value)))
        if table == "mcp" and below[1:]:
            servers.setdefault(one_line(below[0]), []).append((one_line(".".join(below[1:])), text))
        else:
            rest.append((one_line(key), text))
    return {"file": str(config.config_file()), "config": rest, "servers": servers}


def _text(name: str, value: object) -> str:
    """A program's arguments and a URL's query may hold a key under any name, so they are left out."""
    if name in ("command", "argv") and isinstance(value, list) and value:
        return str(value[0]) + f" (and {len(value) - 1} more, not shown)" * (len(value) > 1)
    if isinstance(value, str):
        return (
            f"{value.partition('?')[0]}?{config_editing.MASK}" if "://" in value and "?" in value else value
        )
    return json.dumps(value, default=str)
