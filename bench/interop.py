"""Runs the real third-party programs against Byleave, with a scripted model on loopback.

    npm install -g --prefix DIR @modelcontextprotocol/inspector @modelcontextprotocol/server-filesystem \\
        @modelcontextprotocol/server-everything @openai/codex @anthropic-ai/claude-code \\
        @google/gemini-cli opencode-ai
    python -m venv DIR/frameworks
    DIR/frameworks/bin/pip install . 'pydantic-ai-slim[openai]' openai-agents langchain langchain-openai
    python bench/interop.py DIR [CLIENT or CHECK...]

A CLIENT is a file of bench/clients. The Inspector needs Node 22. Telemetry and update checks are turned off.
"""

import json
import os
import sys
from importlib import metadata
from pathlib import Path

from clients import claude_code, codex, frameworks, gemini, mcp_peers, model_apis, opencode
from clients.shared import SECRET
from harness import workspace

CLIENTS = (claude_code, codex, gemini, opencode, mcp_peers, frameworks, model_apis)
CHECKS = [(each.__name__.rpartition(".")[2], check) for each in CLIENTS for check in each.CHECKS]


def versions(folder):
    for name in ("mcp", "anthropic", "openai", "genai-prices"):
        print(f"{name} (Python)", metadata.version(name))
    packages = Path(folder, "lib/node_modules")
    for path in sorted([*packages.glob("*/package.json"), *packages.glob("@*/*/package.json")]):
        print("{name} {version}".format_map(json.loads(path.read_text())))


def main(folder, *chosen):
    if unknown := set(chosen) - {name for client, check in CHECKS for name in (client, check.__name__)}:
        sys.exit(f"No such client or check: {', '.join(sorted(unknown))}")
    versions(folder)
    # Cells show what is on PATH, and some checks run this Python in one.
    path = f"{os.path.abspath(folder)}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    failed = []
    for client, check in CHECKS:
        if {client, check.__name__} & set(chosen) or not chosen:
            print(check.__name__)
            os.environ.clear()
            os.environ.update(
                PATH=path, OPENAI_API_KEY="sk-scripted-one", ANTHROPIC_API_KEY="sk-scripted-two"
            )
            os.environ.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", DISABLE_AUTOUPDATER="1")
            with workspace() as root:
                (home := root.with_name("home")).mkdir()
                os.environ["HOME"] = str(home)
                (root / "note.txt").write_text("old words\n")
                (root / ".env").write_text(f"TOKEN={SECRET}\n")
                try:
                    check(root)
                except (SystemExit, FileNotFoundError) as error:
                    print(error)
                    failed.append(check.__name__)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
