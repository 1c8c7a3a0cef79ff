"""`byleave init`: writes and trusts a first policy."""

import os

import click

from byleave_console.terminal.text import print_json, say
from byleave_console.workspace_option import workspace_option


@click.command("init")
@workspace_option
@click.option(
    "--preset", metavar="NAME", help="The preset to extend. Without it, your own policy's preset applies."
)
@click.option("--force", is_flag=True, help="Replace an existing byleave.toml.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(workspace: str | None, preset: str | None, force: bool, as_json: bool) -> int:
    """Write a short byleave.toml that fits the project, and trust it."""
    from byleave.address import holds_home
    from byleave_broker.api.errors import UsageError
    from byleave_broker.api.policy import (
        WORKSPACE_FILE,
        find_place,
        load_policy,
        read_layer,
        require_project,
        trust,
    )
    from byleave_broker.api.workspace import find_workspace
    from byleave_console.policy.output import save_new
    from byleave_console.policy.starter import starter
    from byleave_policies.errors import suggestion
    from byleave_policies.presets import NAMES

    if preset is not None and preset not in NAMES:
        raise UsageError(f"There is no preset `{preset}`. {suggestion(preset, NAMES)}")
    place = find_place(find_workspace(workspace))
    if holds_home(place.workspace):  # Elsewhere the old policy is not read, so a broken one can be replaced.
        require_project(load_policy(place, None))
    path, text = (
        os.path.join(place.workspace, WORKSPACE_FILE),
        starter(place.workspace, preset or ""),
    )
    save_new(path, text, force=force)
    # What is trusted is the text that we made, whatever the file holds by now.
    trust(place, read_layer(place, path, "workspace", lambda _: text.encode()))
    if as_json:
        preset = preset or load_policy(place, None).preset
        print_json({"path": path, "preset": preset, "trusted": True})
    else:
        say(f"{text}\nWrote and trusted {path}.")
        say("Next: `byleave --task NAME` works unasked in a private copy, and you review the result once.")
    return 0
