"""`byleave config`: the person's settings."""

import json
import os
import sys

import click

from byleave_broker.api.errors import UsageError
from byleave_console.terminal.text import one_line, print_json, say, warn

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("config")
def command() -> None:
    """Read and change settings. Keys are masked wherever they are shown.

    \b
    byleave config setup
    byleave config set anthropic.api_key_env MY_KEY
    byleave config set openai.api_key        (asks, or reads stdin)
    """


def _shown(value: object) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, default=str))


def _show_all(settings: dict[str, object], as_json: bool) -> None:
    if as_json:
        print_json(json.loads(json.dumps(settings, default=str)))
    else:
        for key, value in settings.items():
            say(f"{one_line(key)} = {_shown(value)}")


@command.command("list")
@as_json
def list_(as_json: bool) -> int:
    """Show all that the file sets."""
    from byleave_broker.api.config import config, config_editing

    settings = config_editing.settings()
    _show_all(settings, as_json)
    if not settings:
        warn(f"Nothing is set in {config.config_file()}.")
    config.load_config()  # A faulty file is still listed, and then its fault is named.
    return 0


@command.command()
@click.argument("key")
@as_json
def get(key: str, as_json: bool) -> int:
    """Show one value, or a table's. Exit 1 if it is not set."""
    from byleave_broker.api.config import config, config_editing

    name, settings = config.spell(config_editing.parse_key(key)), config_editing.settings()
    if table := {each: value for each, value in settings.items() if each.startswith(f"{name}.")}:
        _show_all(table, as_json)
        return 0
    if name not in settings:
        warn(f"{name} is not set.")
        return 1
    say(json.dumps(settings[name], default=str) if as_json else _shown(settings[name]))
    return 0


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value", required=False)
def set_(key: str, value: str | None) -> int:
    """Set a value. Leave VALUE out to keep it from the shell's history."""
    from byleave_broker.api.config import config_editing

    parsed = config_editing.parse_key(key)
    if value is None:
        value = (click.prompt("Value", hide_input=True) if os.isatty(0) else sys.stdin.readline()).strip()
    if not value:
        raise UsageError("There is no value. `byleave config unset` removes a key.")
    config_editing.set_value(parsed, value)
    return 0


@command.command()
@click.argument("key")
def unset(key: str) -> int:
    """Remove a value or a table."""
    from byleave_broker.api.config import config_editing

    config_editing.unset_value(config_editing.parse_key(key))
    return 0


@command.command()
def setup() -> int:
    """Choose provider, key and model in a few questions."""
    from byleave_console.chat.first_run import set_up

    set_up()
    return 0


@command.command()
@click.argument("file", default="byleave-diagnostics.zip")
def diagnostics(file: str) -> int:
    """Write a redacted bundle for a bug report."""
    from byleave_console.chat.diagnostics import write_bundle

    names = write_bundle(file)
    say(f"Wrote {file} with {', '.join(names)}. It names paths and hosts: read it before you share it.")
    return 0
