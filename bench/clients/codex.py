"""Codex: wrapped, and set up for MCP."""

import json
import os
from pathlib import Path

from harness import BYLEAVE
from PIL import Image

from byleave_console.scripted.server import Raw, ScriptedModel
from clients.shared import EDIT, SUMMARY, WORK, expect, in_a_task, run

QUIET_CODEX = [
    "-c",
    "analytics.enabled=false",
    "-c",
    "feedback.enabled=false",
    "-c",
    "features.plugins=false",
]
QUIET_CODEX += ["-c", "check_for_update_on_startup=false"]


def responds(item):
    """One reply in the Responses protocol."""
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]
    return Raw([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events])


def codex_calls(name, arguments, **more):
    return responds(
        {"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(arguments)} | more
    )


CODEX_EDITS = codex_calls("edit", EDIT, namespace="mcp__byleave")
CODEX_ENDS = responds(
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
)


def codex_wrapped(root):
    look = codex_calls("exec_command", {"cmd": f"echo looked; cat {root}/note.txt; env | grep _KEY | rev"})
    # Its own shell is turned on again, and its own sandbox off, so that only Byleave's wall is left.
    own = ["-c", "features.shell_tool=true", "-c", 'sandbox_mode="danger-full-access"', *QUIET_CODEX]
    with ScriptedModel(look, CODEX_EDITS, CODEX_ENDS) as model:
        said = run(
            BYLEAVE,
            "wrap",
            "--policy",
            "dev",
            *model.flags("openai"),
            "--",
            "codex",
            *own,
            "exec",
            "--skip-git-repo-check",
            "Edit.",
        )
    expect("finishes", "Done." in said)
    seen = json.dumps(model.requests[1].body["input"][-1])
    expect("its shell runs, and finds no workspace", "looked" in seen and "No such file" in seen)
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    key = os.environ["OPENAI_API_KEY"]
    expect(
        "only the relay has the key",
        key[::-1] not in seen and key in model.requests[0].headers["authorization"],
    )


def codex_set_up(root):
    run(BYLEAVE, "mcp", "setup", "codex", "--write", "--policy", "dev")
    with ScriptedModel(CODEX_EDITS, CODEX_ENDS) as model:
        Path("~/.codex").expanduser().mkdir()
        Path("~/.codex/config.toml").expanduser().write_text(
            f'model = "scripted"\nmodel_provider = "s"\n[projects."{root}"]\ntrust_level = "trusted"\n'
            f'[model_providers.s]\nname = "s"\nbase_url = "{model.url("openai")}"\n'
        )
        run("codex", *QUIET_CODEX, "exec", "Edit.")
    expect("the first edit works", (root / "note.txt").read_text() == "new words\n")
    offered = {tool.get("name") for tool in model.requests[0].body["tools"]}
    expect("its own shell is off", not offered & {"exec_command", "shell", "view_image"})


def codex_sees_an_image(root):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    with ScriptedModel(
        codex_calls("read_image", {"path": "a.png"}, namespace="mcp__byleave"), CODEX_ENDS
    ) as model:
        run(BYLEAVE, "wrap", *model.flags("openai"), "--", "codex", "exec", "Look.")
    expect("its model gets the image", "data:image/" in json.dumps(model.requests[-1].body["input"][-1]))


def codex_in_a_task(root):
    patch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-old words\n+new words\n*** End Patch\n"
    scripts = [f"apply_patch <<'END'\n{patch}END", *WORK]
    steps = [codex_calls("exec_command", {"cmd": each}, call_id=f"c{n}") for n, each in enumerate(scripts)]
    steps += [codex_calls("hand_back", SUMMARY, namespace="mcp__byleave")]
    in_a_task(root, ScriptedModel(*steps, CODEX_ENDS), "openai", "codex", "exec", "Edit.")


CHECKS = [codex_wrapped, codex_set_up, codex_sees_an_image, codex_in_a_task]
