"""opencode: wrapped, and set up for MCP."""

import json
import os

from harness import BYLEAVE

from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say
from clients.shared import EDIT, expect, run

QUIET_OPENCODE = {"npm_config_offline": "true"} | {
    f"OPENCODE_DISABLE_{each}": "1"
    for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
}


def opencode_model():
    """It also asks for a title, with no tools, and in no fixed order."""

    def step(request):
        edits = request.body.get("tools") and len(request.body["messages"]) == 1
        return Say(calls=[("byleave_edit", EDIT)]) if edits else Say("Done.")

    return ScriptedModel(step, step, step)


def expect_of_opencode(root, model):
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    offered = [tool["name"] for each in model.requests for tool in each.body.get("tools", ())]
    expect("its own tools are off", all(name.startswith("byleave_") for name in offered))


def opencode_wrapped(root):
    with opencode_model() as model:
        run(BYLEAVE, "wrap", "--policy", "dev", *model.flags(), "--", "opencode", "run", "Edit.")
    expect_of_opencode(root, model)


def opencode_set_up(root):
    run(BYLEAVE, "mcp", "setup", "opencode", "--write", "--policy", "dev")
    with opencode_model() as model:
        provider = {"options": {"baseURL": f"{model.url()}/v1"}, "models": {"scripted": {}}}
        settings = {"model": "anthropic/scripted", "small_model": "anthropic/scripted", "share": "disabled"}
        settings |= {"provider": {"anthropic": provider}, "enabled_providers": ["anthropic"]}
        os.environ.update(QUIET_OPENCODE, OPENCODE_CONFIG_CONTENT=json.dumps(settings))
        run("opencode", "run", "Edit.")
    expect_of_opencode(root, model)


CHECKS = [opencode_wrapped, opencode_set_up]
