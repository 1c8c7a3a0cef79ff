"""The troubleshooting page quotes only messages that the product has."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PACKAGES = ("agent", "broker", "client", "console", "executor", "policies")


def strings(module):
    """Every string of a module but its docstrings, with `…` for each value that is filled in."""
    nodes = list(ast.walk(ast.parse(module)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.value


def test_every_quoted_message_is_in_the_source():
    quoted = re.findall(r"(?m)^> (.+)", (ROOT / "docs/troubleshooting.md").read_text())
    presets = "".join(path.read_text() for path in ROOT.glob("policies/*/presets/*.toml"))
    modules = [path.read_text() for name in PACKAGES for path in (ROOT / name).rglob("*.py")]

    def exists(message):
        words = re.findall(r"\w+", message)
        likely = (module for module in modules if all(word in module for word in words))
        return message in presets or any(message in text for module in likely for text in strings(module))

    assert len(quoted) > 30 and not exists("Nothing was undone, since these were edited sooner")
    assert [message for message in quoted if not exists(message)] == []
