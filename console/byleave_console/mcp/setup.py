"""`byleave mcp setup`: prints a client's settings, or merges them into its files."""

import functools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import click

from byleave._launcher import isolated
from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options, entering, find_workspace
from byleave_console import policy_options
from byleave_console.mcp.clients import CAN_ELICIT, CLIENTS
from byleave_console.terminal.text import say, warn
from byleave_console.workspace_option import workspace_option


@click.command("setup")
@click.argument("client", type=click.Choice(list(CLIENTS), case_sensitive=False))
@click.option("--write", is_flag=True, help="Merge the settings into the client's files.")
@click.option("--task", metavar="NAME", help="Let the client work unasked in a private copy.")
@policy_options.policy("Put this above the project's policy and your own.")
@click.option("--approve-via", type=click.Choice(["approve", "elicitation"]), default="approve")
@workspace_option
def command(
    client: str,
    write: bool,
    task: str | None,
    policy: str | None,
    ceilings: tuple[str, ...],
    approve_via: str,
    workspace: str | None,
) -> int:
    """Print or write the settings that make CLIENT use Byleave's tools in place of its own."""
    from byleave_broker.api.policy import load

    if approve_via == "elicitation" and client not in CAN_ELICIT:
        raise UsageError(f"Of these clients, only {' and '.join(CAN_ELICIT)} take --approve-via elicitation.")
    if workspace and client == "gemini":
        raise UsageError("Gemini CLI's settings apply to all projects, so they cannot name a --workspace.")
    if task is not None and client == "claude-hook":
        raise UsageError(
            "Under the hook, Claude Code's own file tools would still edit your folder. For a task, "
            "use `byleave mcp setup claude --task NAME` or `byleave wrap --task NAME -- claude`."
        )
    root = find_workspace(workspace)
    options = Options(root, policy, ceilings=ceilings)
    setup = load(options, even_home=client == "gemini")
    program, *args = own_command()
    args += ["hook" if client == "claude-hook" else "mcp", *policy_option(policy), *ceiling_options(options)]
    if task is not None:
        entering.has_task(root, task)  # It refuses a name that no task can have.
        args += ["--task", task]
    if workspace:
        args += ["--workspace", root]
    if approve_via == "elicitation":
        args += ["--approve-via", approve_via]
    files = CLIENTS[client](program, args)
    if write:
        texts = {(path := place_of(name, root)): _merged(path, new) for name, new in files.items()}
        for path, text in texts.items():
            write_settings(path, text)
            say(f"Wrote {path}.")
        if client == "claude-hook":
            from byleave_console.hook.mentions import update_rules

            update_rules(setup.policy)
    else:
        say("\n".join(f"# {name}\n{_dump(name, settings)}" for name, settings in files.items()).rstrip())
        warn("Nothing was written. Add --write to merge these settings into the client's files.")
    if task is not None:
        warn(f"It will work in the task {task}. See `byleave task diff {task}`, then `task apply`.")
    elif client != "claude-hook":
        warn("Add --task NAME to let it work unasked in a private copy, and review the result once.")
    for warning in setup.warnings:
        warn(warning)
    if policy is None:
        warn(f"Sessions here follow the {setup.policy.preset} preset. byleave.toml can name another.")
    if client == "codex":
        warn("Codex reads a project's settings only once you trust the project in it.")
    if approve_via == "approve":
        warn("To answer questions, run `byleave approve` or `byleave dashboard` in another terminal.")
    return 0


def policy_option(chosen: str | None) -> list[str]:
    """The words that hand the person's choice, if they made one, to a Byleave in any folder."""
    from byleave_policies.presets import NAMES

    if chosen is None:
        return []
    return ["--policy", chosen if chosen in NAMES else os.path.abspath(os.path.expanduser(chosen))]


def ceiling_options(options: Options) -> list[str]:
    """BYLEAVE_CEILING is among them, since a client may not hand its environment on."""
    return [word for path in options.named_ceilings(os.getcwd()) for word in ("--ceiling", path)]


@functools.cache
def own_command() -> tuple[str, ...]:
    """In full, since a client's PATH is often not the shell's.

    It ignores PYTHONPATH. With the project on that, a job's `sitecustomize.py` would run at the next start.
    """
    beside = Path(sys.executable).with_name("byleave")
    return (sys.executable, "-E", str(beside)) if beside.exists() else tuple(isolated("byleave._launcher"))


def place_of(name: str, workspace: str) -> Path:
    if name.startswith("~/"):
        return Path(name).expanduser().resolve()
    if (path := Path(workspace, name)).resolve() != path:
        raise UsageError(f"{path} leads through a symlink, so nothing was written.")
    return path


def _dump(name: str, settings: MutableMapping[str, Any]) -> str:
    import tomlkit

    if name.endswith(".toml"):
        return tomlkit.dumps(settings)
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"


def _merged(path: Path, new: dict[str, Any]) -> str:
    import tomlkit

    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        settings = tomlkit.parse(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
        _merge(settings, new)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot merge into {path}: {error}. Nothing was written. Without --write, it prints them."
        ) from None
    return _dump(path.name, settings)


def _merge(old: object, new: dict[str, Any]) -> None:
    if not isinstance(old, MutableMapping):
        raise ValueError(f"expected a table to hold `{next(iter(new))}`")
    for key, value in new.items():
        if key in old and key != "byleave" and isinstance(value, dict):
            _merge(old[key], value)
        elif isinstance(old.get(key), list) and isinstance(value, list):
            old[key] = [*(each for each in old[key] if each not in value and not _is_our_hook(each)), *value]
        else:
            old.pop(key, None)  # In opencode's permissions, the last key that matches wins.
            old[key] = value


def _is_our_hook(entry: object) -> bool:
    match entry:
        case {"hooks": [{"command": program, "args": list(args)}]} if "hook" in args:
            before = str([program, *args][args.index("hook")])
            return os.path.basename(before) == "byleave" or "byleave._launcher" in before
    return False


def write_settings(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8")
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
