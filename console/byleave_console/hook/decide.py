"""Decides one call. A shell command is rewritten to run in a cell; Claude Code carries out the others."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.policy import Setup, decide_external, load
from byleave_broker.api.workspace import Options, find_workspace, inside
from byleave_console.hook.calls import WRITING, is_harmless, translate
from byleave_console.mcp.setup import ceiling_options, own_command, policy_option
from byleave_console.terminal.text import visible

if TYPE_CHECKING:
    from byleave_broker.api.policy import ExternalCall

BACKGROUND_SECS = 10**7


def decide(
    options: Options,
    name: str,
    given: dict[str, Any],
    cwd: str,
    use: str = "",
    load: Callable[[Options], Setup] = load,
) -> dict[str, Any] | None:
    """The hook's answer, or None to leave the call to Claude Code. `use` is its id for the call."""
    if is_harmless(name, given, find_workspace(options.workspace)):
        return None
    policy = load(options).policy
    workspace = policy.place.workspace
    if name == "Bash" and not inside(cwd, workspace):
        raise ByleaveError(f"Claude Code works in {cwd}, outside the workspace {workspace}.")
    call = decide_external(policy, *translate(name, given, cwd, workspace), in_cell=name == "Bash")
    if name == "Bash" and call.verdict != "deny":  # `byleave run` records the commands that go ahead.
        wrapped = given | {"command": _wrapped(options, workspace, call, given)}
        return _answer(call.verdict, call.reason) | {"updatedInput": wrapped}
    id = call.record(options.labels)
    if name in WRITING and call.verdict != "deny" and use and (why := call.keep_for_undo(id, use)):
        return _answer("ask", f"{call.reason}\nUndo could not take this change back, since {why}.")
    return _answer(call.verdict, call.reason)


def _answer(verdict: str, reason: str) -> dict[str, Any]:
    reason = visible(reason.strip()) or "The policy allows it."
    return {"permissionDecision": verdict, "permissionDecisionReason": f"Byleave: {reason}"}


def _wrapped(options: Options, workspace: str, call: "ExternalCall", given: dict[str, Any]) -> str:
    """Claude Code tests the person's own rules on the rewritten command, so the first one stays in it.

    It stands on a line that is never reached, since the shell has been replaced by then, or has exited.
    """
    words = ["exec", *own_command(), "run", "--workspace", workspace]
    words += policy_option(options.policy)
    words += ceiling_options(options)
    words += [f"--label={key}={value}" for key, value in options.labels]
    if options.waive:
        words += ["--waive", ",".join(options.waive)]
    if call.verdict == "ask":  # Claude Code runs the command that names the pass only after a yes.
        words += ["--pass", call.write_pass()]
    if given.get("run_in_background"):
        words += ["--timeout", str(BACKGROUND_SECS)]
    elif isinstance(milliseconds := given.get("timeout"), int | float) and milliseconds > 0:
        words += ["--timeout", str(min(milliseconds / 1000, BACKGROUND_SECS))]
    return shlex.join([*words, "--", "/bin/bash", "-c", given["command"]]) + f"; exit\n{given['command']}"
