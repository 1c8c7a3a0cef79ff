"""Decides one call. A shell command is rewritten to run in a cell; Claude Code carries out the others."""

import shlex
from typing import TYPE_CHECKING, Any

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.paths import inside
from byleave_broker.api.policy import decide_external, load
from byleave_broker.api.startup import Options
from byleave_console.hook.calls import HARMLESS, translate
from byleave_console.hook.their_rules import their_verdict
from byleave_console.mcp.setup import own_program, policy_option
from byleave_console.terminal.text import visible

if TYPE_CHECKING:
    from byleave_broker.api.policy import ExternalCall

BACKGROUND_SECS = 10**7


def decide(options: Options, name: str, given: dict[str, Any], cwd: str) -> dict[str, Any] | None:
    """The hook's answer, or None to leave the call to Claude Code."""
    if name in HARMLESS or name.startswith("mcp__byleave__"):
        return None
    policy = load(options).policy
    if name == "Bash" and not inside(cwd, policy.place.workspace):
        raise ByleaveError(f"Claude Code works in {cwd}, outside the workspace {policy.place.workspace}.")
    call = decide_external(policy, *translate(name, given, cwd), in_cell=name == "Bash")
    if name != "Bash" or call.verdict == "deny":  # `byleave run` records the commands that go ahead.
        call.record()
        return _answer(call.verdict, call.reason)
    theirs, why = their_verdict(call.request, call.resolver)
    if theirs == "deny":
        return _answer("deny", why)
    wrapped = given | {"command": _wrapped(options, policy.place.workspace, call, given)}
    return _answer("ask" if theirs == "ask" else call.verdict, f"{call.reason}\n{why}") | {
        "updatedInput": wrapped
    }


def _answer(verdict: str, reason: str) -> dict[str, Any]:
    reason = visible(reason.strip()) or "The policy allows it."
    return {"permissionDecision": verdict, "permissionDecisionReason": f"Byleave: {reason}"}


def _wrapped(options: Options, workspace: str, call: "ExternalCall", given: dict[str, Any]) -> str:
    words = [own_program(), "run", "--workspace", workspace]
    words += policy_option(options.policy)
    if options.waive:
        words += ["--waive", ",".join(options.waive)]
    if call.verdict == "ask":  # Claude Code runs the command that names the pass only after a yes.
        words += ["--pass", call.write_pass()]
    if given.get("run_in_background"):
        words += ["--timeout", str(BACKGROUND_SECS)]
    elif isinstance(milliseconds := given.get("timeout"), int | float) and milliseconds > 0:
        words += ["--timeout", str(min(milliseconds / 1000, BACKGROUND_SECS))]
    return shlex.join([*words, "--", "/bin/bash", "-c", given["command"]])
