"""Decides one call. A shell command is rewritten to run in a cell; Claude Code carries out the others."""

import shlex
import tempfile
import time
from contextlib import closing, suppress
from typing import Any

from byleave.results import Denial, Result
from byleave_broker import __version__
from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.options import Options
from byleave_broker.base.paths import inside, shown
from byleave_broker.calls import records
from byleave_broker.calls.call import describe_denial
from byleave_broker.calls.operation import Operation
from byleave_broker.calls.tool import Arguments
from byleave_broker.ledger.writer import Ledger
from byleave_broker.secrets.known import Secrets
from byleave_broker.session.preflight import Preflight
from byleave_broker.settings.load import load
from byleave_console.hook.calls import HARMLESS, Foreign, HostResolver, translate
from byleave_console.hook.their_rules import their_verdict
from byleave_console.mcp.setup import own_program, policy_option
from byleave_console.terminal.text import visible
from byleave_policies.load import passes
from byleave_policies.load.digests import digest
from byleave_policies.model import Ruling
from byleave_policies.policy import Policy

PASS_SECS = 24 * 3600
BACKGROUND_SECS = 10**7


def decide(options: Options, name: str, given: dict[str, Any], cwd: str) -> dict[str, Any] | None:
    """The hook's answer, or None to leave the call to Claude Code."""
    if name in HARMLESS or name.startswith("mcp__byleave__"):
        return None
    policy = load(options).policy
    preflight = Preflight(policy)
    if name != "Bash":
        preflight.resolver = HostResolver(policy.place)
    elif not inside(cwd, policy.place.workspace):
        raise ByleaveError(f"Claude Code works in {cwd}, outside the workspace {policy.place.workspace}.")
    tool, args = translate(name, given, cwd)
    if ":" in tool:
        preflight.tools[tool] = Foreign(tool, "", Arguments)
    if (operation := preflight.operation(tool, args)).plan is None:
        raise ByleaveError(operation.problem)
    verdict = operation.decision.verdict
    denials = [_denial(ruling, policy) for ruling in operation.decision.deciding if verdict != "allow"]
    reason = "\n".join(map(describe_denial if verdict == "deny" else _question, denials))
    if name != "Bash" or verdict == "deny":  # `byleave run` records the commands that go ahead.
        _record(operation, policy, denials)
        return _answer(verdict, reason)
    theirs, why = their_verdict(operation.plan.request, preflight.resolver)
    if theirs == "deny":
        return _answer("deny", why)
    wrapped = given | {"command": _wrapped(options, policy, operation, given)}
    return _answer("ask" if theirs == "ask" else verdict, f"{reason}\n{why}") | {"updatedInput": wrapped}


def _answer(verdict: str, reason: str) -> dict[str, Any]:
    reason = visible(reason.strip()) or "The policy allows it."
    return {"permissionDecision": verdict, "permissionDecisionReason": f"Byleave: {reason}"}


def _denial(ruling: Ruling, policy: Policy) -> Denial:
    facet, first = ruling.facet, ruling.reasons[0]
    resource = (
        shown(facet.resource, policy.place.workspace) if facet.nature in ("read", "write") else facet.resource
    )
    return Denial(facet.nature, resource, first.rule, first.reason, ruling.fix, expected=ruling.expected)


def _question(asked: Denial) -> str:
    return f"{asked.nature} {asked.resource}: {asked.reason} ({asked.rule})"


def _wrapped(options: Options, policy: Policy, operation: Operation, given: dict[str, Any]) -> str:
    words = [own_program(), "run", "--workspace", policy.place.workspace]
    words += policy_option(options.policy)
    if options.waive:
        words += ["--waive", ",".join(options.waive)]
    if operation.decision.verdict == "ask":
        words += ["--pass", _write_pass(policy, operation)]
    if given.get("run_in_background"):
        words += ["--timeout", str(BACKGROUND_SECS)]
    elif isinstance(milliseconds := given.get("timeout"), int | float) and milliseconds > 0:
        words += ["--timeout", str(min(milliseconds / 1000, BACKGROUND_SECS))]
    return shlex.join([*words, "--", "/bin/bash", "-c", given["command"]])


def _write_pass(policy: Policy, operation: Operation) -> str:
    """Claude Code runs the command that names this only after a yes. No other call can reach it."""
    folder = folders.workspace_state(policy.place.workspace) / "hook"
    folder.mkdir(mode=0o700, exist_ok=True)
    for old in folder.iterdir():
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - PASS_SECS:
                old.unlink()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
        file.write(passes.dump(policy, operation.decision.scopes))
    return file.name


def _record(operation: Operation, policy: Policy, denials: list[Denial]) -> None:
    secrets = Secrets()
    secrets.learn_environment()
    facts = {
        "front": "hook",
        "workspace": operation.workspace,
        "preset": policy.preset,
        "policy": digest(policy),
    }
    facts |= {"tier": "none", "version": __version__}
    if operation.decision.verdict == "deny":
        result = Result("", operation.tool, "denied", tier="none", denials=tuple(denials))
    else:
        note = "It was left to Claude Code, outside the sandbox. What became of it is not known."
        result = Result("", operation.tool, "ok", tier="none", notes=(note,))
    with closing(Ledger(operation.workspace)) as ledger:
        session = ledger.begin_session(facts)
        call = ledger.begin_call(session, records.of_call(operation, secrets))
        ledger.append(
            session, "result", records.of_result(records.redacted(result, secrets), "", 0, secrets), call
        )
        ledger.append(session, "end", {"status": 0})
