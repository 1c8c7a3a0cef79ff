"""Gemini CLI: wrapped, and set up for MCP."""

import json
import os
from pathlib import Path

from harness import BYLEAVE

from byleave_console.scripted.server import Raw, ScriptedModel
from clients.shared import EDIT, SUMMARY, WORK, expect, in_a_task, run

QUIET_GEMINI = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def says(part):
    """One reply in Gemini's protocol."""
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return Raw([f"data: {json.dumps(reply)}\n\n"])


def gemini_model(*calls):
    os.environ["GEMINI_API_KEY"] = "sk-scripted-three"
    steps = (says({"functionCall": {"name": name, "args": args}}) for name, args in calls)
    return ScriptedModel(*steps, says({"text": "Done."}))


def gemini_wrapped(root):
    with gemini_model(("mcp_byleave_edit", EDIT)) as model:
        run(BYLEAVE, "wrap", "--policy", "dev", *model.flags("gemini"), "--", "gemini", "-p", "Edit.")
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    offered = {each["name"] for each in model.requests[0].body["tools"][0]["functionDeclarations"]}
    expect("its own tools are off", not offered & {"run_shell_command", "read_file", "replace", "glob"})


def gemini_in_a_task(root):
    edit = {"file_path": "note.txt", "instruction": "Renew.", "old_string": "old", "new_string": "new"}
    scripts = (each.replace("$(echo vne. | rev)", ".en[v]") for each in WORK)  # It refuses substitutions.
    steps = [("run_shell_command", {"command": each}) for each in scripts]
    model = gemini_model(("replace", edit), *steps, ("mcp_byleave_hand_back", SUMMARY))
    in_a_task(root, model, "gemini", "gemini", "-p", "Edit.")


def gemini_set_up(root):
    Path("~/.gemini").expanduser().mkdir()
    Path("~/.gemini/settings.json").expanduser().write_text(json.dumps(QUIET_GEMINI))
    run(BYLEAVE, "mcp", "setup", "gemini", "--write", "--policy", "dev")
    edit = {"functionCall": {"name": "mcp_byleave_edit", "args": EDIT}}
    with ScriptedModel(says(edit), says({"text": "Done."})) as model:
        os.environ.update(GEMINI_API_KEY="scripted", GOOGLE_GEMINI_BASE_URL=model.url())
        os.environ.update(GEMINI_CLI_TRUST_WORKSPACE="true")
        run("gemini", "-m", "scripted", "-p", "Edit.")
    expect("the first edit works", (root / "note.txt").read_text() == "new words\n")
    offered = {each["name"] for each in model.requests[0].body["tools"][0]["functionDeclarations"]}
    expect("its own tools are off", not offered & {"run_shell_command", "read_file", "replace", "glob"})


CHECKS = [gemini_wrapped, gemini_in_a_task, gemini_set_up]
