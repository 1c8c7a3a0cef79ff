"""`byleave policy`: checks, shows, explains, tests, trusts, imports and learns policy."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import Options
from byleave_console import policy_options
from byleave_console.reports.source import chosen_session, session_choice
from byleave_console.session_options import session_options
from byleave_console.task_option import in_task
from byleave_console.terminal.text import one_line, print_json, say, warn
from byleave_console.workspace_option import workspace_option

if TYPE_CHECKING:
    from byleave_policies.policy import Policy

MAX_TRACKED = 10

command = click.Group("policy", help="Work with policy.")

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _proposes(function: Callable[..., int]) -> Callable[..., int]:
    function = click.option("--force", is_flag=True, help="Let --out replace a file.")(function)
    return click.option("--out", metavar="FILE", help="Write it here. Default: print it.")(function)


def _as_written(options: Options, file: str | None) -> tuple["Policy", list[str]]:
    """The policy with the workspace's file in full, trusted or not, and the warnings that a session gives."""
    from byleave_broker.api.policy import WORKSPACE_FILE, load

    if file and options.policy:
        raise click.UsageError("Give either a FILE or --policy.")
    options = replace(options, policy=file or options.policy)
    setup = load(options, even_home=True)
    if not options.policy and not all(each.trusted for each in setup.policy.documents):
        own = os.path.join(setup.policy.place.workspace, WORKSPACE_FILE)
        return load(replace(options, policy=own), even_home=True).policy, list(setup.warnings)
    return setup.policy, list(setup.warnings)


@command.command()
@click.argument("file", required=False)
@click.option("--strict", is_flag=True, help="Exit 1 if there is a warning.")
@_json
@session_options
def check(options: Options, file: str | None, strict: bool, as_json: bool) -> int:
    """Load every layer, and warn of rules that can never matter."""
    from byleave_broker.api.policy import built_in_tools
    from byleave_policies.load.lint import lint

    policy, warnings = _as_written(options, file)
    warnings += [*lint(policy, built_in_tools()), *_tracked_secrets(policy)]
    rules = sum(rule.origin != "preset" for rule in policy.rules) + len(policy.templates)
    if as_json:
        print_json({"preset": policy.preset, "files": policy.files, "rules": rules, "warnings": warnings})
    else:
        for warning in warnings:
            say(f"warning: {one_line(warning)}")
        say(f"The policy loads: {rules} rule(s) on the {policy.preset} preset, {len(warnings)} warning(s).")
    return int(strict and bool(warnings))


def _tracked_secrets(policy: "Policy") -> list[str]:
    from byleave_broker.api.policy import tracked_secrets

    hidden = tracked_secrets(policy)
    found = [f"{name} is hidden, but git tracks it: a hostile job can read it in .git." for name in hidden]
    if (more := len(found) - MAX_TRACKED) > 0:
        return [*found[:MAX_TRACKED], f"The same is true of {more:,} more files."]
    return found


@command.command()
@click.option("--all", "every", is_flag=True, help="Also list the preset's own rules.")
@_json
@session_options
def show(options: Options, every: bool, as_json: bool) -> int:
    """Print the merged layers, with the file and line of each rule."""
    from byleave_broker.api.policy import load
    from byleave_policies.load import writing

    setup = load(options, even_home=True)
    for warning in setup.warnings:
        warn(warning)
    if as_json:
        print_json(writing.merged_json(setup.policy))
    else:
        say(writing.merged(setup.policy, preset_rules=every).rstrip())
    return 0


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True)
@_json
@session_options
def explain(options: Options, words: tuple[str, ...], as_json: bool) -> int:
    """Show every decision on a command, path, host or call, and the rules that lost.

    \b
    byleave policy explain 'make test | tail'
    byleave policy explain write src/app.py
    byleave policy explain network docs.example.com
    byleave policy explain request 'DELETE api.example.com/repos/app'
    byleave policy explain git_push '{"force": true}'
    """
    from byleave_broker.api.policy import load, make_preflight
    from byleave_console.policy import explain

    setup = load(in_task(options, make=False))
    for warning in setup.warnings:
        warn(warning)
    found = explain.explain(make_preflight(setup.policy, setup.passed), words)
    print_json(found) if as_json else say("\n".join(map(one_line, explain.lines(found))))
    return 0


@command.command()
@click.argument("file", required=False)
@_json
@session_options
def test(options: Options, file: str | None, as_json: bool) -> int:
    """Check the decisions that the policy's [[test]] entries expect. Exit 1 if one differs."""
    from byleave_broker.api.policy import foreseen, make_preflight

    policy, warnings = _as_written(options, file)
    for warning in warnings:
        warn(warning)
    preflight, results = make_preflight(policy), list[dict[str, Any]]()
    for each in (each for document in policy.documents for each in document.tests):
        if (operation := preflight.operation(each.tool, each.args)).plan is None:
            raise UsageError(f"{each.where}: {operation.problem}")
        passed = operation.decision.verdict == each.expect
        results.append({"test": each.where, "expect": each.expect, "passed": passed} | foreseen(operation))
    if not results:
        raise UsageError('The policy has no tests. Add [[test]] with command = "..." and expect = "deny".')
    failed = [each for each in results if not each["passed"]]
    if as_json:
        print_json({"passed": len(results) - len(failed), "failed": len(failed), "tests": results})
        return int(bool(failed))
    for found in failed:
        what, why = "; ".join(found["descriptions"]), found["reasons"][0]
        say(one_line(f"{found['test']}: expected {found['expect']}, got {found['current_decision']}: {what}"))
        say(one_line(f"  {why['reason']} ({why['rule']})"))
    say(f"{len(results) - len(failed)} passed, {len(failed)} failed.")
    return int(bool(failed))


@command.command()
@click.argument("file", required=False)
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
@workspace_option
@_json
def trust(file: str | None, revoke: bool, workspace: str | None, as_json: bool) -> int:
    """Let the workspace's byleave.toml, as it is now, allow things too.

    With FILE, let running sessions take all of a change to that policy file in the workspace.
    """
    from byleave_broker.api.policy import WORKSPACE_FILE, Layer, find_place, read_layer
    from byleave_broker.api.policy import trust as record_trust
    from byleave_broker.api.workspace import find_workspace
    from byleave_policies import presets
    from byleave_policies.load import writing
    from byleave_policies.load.merging import merge

    place = find_place(find_workspace(workspace))
    path = os.path.abspath(file) if file else os.path.join(place.workspace, WORKSPACE_FILE)
    layer = None
    if not revoke:
        is_gone = not file and not os.path.lexists(path)
        layer = Layer() if is_gone else read_layer(place, path, "workspace")
    record_trust(place, layer, path)
    if as_json:
        print_json({"trusted": not revoke, "files": layer.paths if layer else []})
    elif layer and not layer.paths:
        say(f"There is no {WORKSPACE_FILE}. Running sessions drop the rules that it had.")
    elif layer:
        policy = merge(place, [*presets.documents(layer.preset or "default"), *layer.documents])
        say(writing.merged(policy, preset_rules=False))
        say(f"Trusted {', '.join(layer.paths)}. Any change needs `byleave policy trust` again.")
    else:
        say(f"{path} is not trusted.")
    return 0


@command.command("import")
@click.argument("files", nargs=-1)
@_proposes
@workspace_option
@_json
def import_(
    files: tuple[str, ...], out: str | None, force: bool, workspace: str | None, as_json: bool
) -> int:
    """Turn Claude Code settings and Codex rules into a policy. Default: the workspace's own."""
    from byleave_broker.api.workspace import find_workspace
    from byleave_console.policy.importing import import_files

    draft, text = import_files(find_workspace(workspace), files)
    _propose(text, out, force, as_json, {"left_out": draft.left_out, "changed": draft.changed})
    return 0


@command.command()
@session_choice
@policy_options.policy("What to build on. Default: strict.", "strict")
@click.option(
    "--as", "form", type=click.Choice(["policy", "pass"]), default="policy", help="What to propose."
)
@click.option("--ledger", type=click.Path(exists=True, dir_okay=False), help="Read this copy of a ledger.")
@_proposes
@workspace_option
@_json
def learn(
    session: str | None,
    every: bool,
    task: str | None,
    policy: str,
    form: str,
    ledger: str | None,
    **given: Any,
) -> int:
    """Propose the smallest policy or pass under which a recorded session would get no question."""
    from contextlib import closing
    from pathlib import Path

    from byleave_broker.api.policy import load, make_preflight
    from byleave_broker.api.records import Reader, ledger_path, nothing_recorded
    from byleave_console.policy.learning import Lessons
    from byleave_policies import presets
    from byleave_policies.errors import PolicyError
    from byleave_policies.load import passes

    options = Options(given.pop("workspace"), policy, ceilings=given.pop("ceilings"))
    base = load(options, even_home=True).policy
    with closing(Reader(Path(ledger) if ledger else ledger_path(base.place.workspace))) as reader:
        if reader.last_session() is None:
            raise nothing_recorded(reader.path)
        lessons = Lessons(make_preflight(base), reader.rows(chosen_session(reader, session, every, task)))
    try:
        if form == "pass":
            text = passes.dump(base, set(lessons.scopes).difference(lessons.inferred))
            unnamed = [f"{each.nature} {each.resource}: No call names it." for each in lessons.inferred]
        else:
            folder = os.path.dirname(os.path.abspath(given["out"] or "byleave.toml"))
            extends = policy if policy in presets.NAMES else f"./{os.path.relpath(policy, folder)}"
            text, unnamed = lessons.as_policy(extends), []
    except PolicyError as error:
        raise UsageError(str(error)) from None
    _propose(text, notes={"left_out": lessons.left_out + unnamed}, **given)
    return 0


def _propose(text: str, out: str | None, force: bool, as_json: bool, notes: dict[str, list[str]]) -> None:
    from byleave_console.policy.output import save_new

    if out:
        save_new(out, text, force=force)
    if as_json:
        print_json({"text": text, **notes})
        return
    for kind, listed in notes.items():
        for note in listed:
            warn(f"{kind.replace('_', ' ')}: {one_line(note)}")
    warn(f"Wrote {out}. Read it before you use it.") if out else say(text.rstrip())
