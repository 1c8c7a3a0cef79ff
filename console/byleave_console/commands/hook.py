"""`byleave hook`: decides one tool call or prompt of Claude Code."""

import os
import sys

import click

from byleave.framing import MAX_FRAME, decode, encode
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.workspace import Options, find_workspace
from byleave_console import policy_options
from byleave_console.labels import label_option
from byleave_console.terminal.text import warn

BLOCK = 2
"""The one status on which Claude Code stops the call. After any other failure it would go on."""


@click.command("hook")
@click.option("--workspace", metavar="DIR", help="Default: Claude Code's project folder.")
@policy_options.policy()
@policy_options.waive
@label_option
def command(
    workspace: str | None,
    policy: str | None,
    ceilings: tuple[str, ...],
    waive: tuple[str, ...],
    labels: tuple[tuple[str, str], ...],
) -> int:
    """Check Claude Code's tool calls, as its hook. `byleave mcp setup claude-hook` registers it."""
    what = "call"
    try:
        from byleave_broker.api.policy import end_external_write, load
        from byleave_console.hook.decide import decide

        event, answer = decode(sys.stdin.buffer.read(MAX_FRAME)), None
        root = find_workspace(workspace or os.environ.get("CLAUDE_PROJECT_DIR"))
        options = Options(root, policy, waive=waive, ceilings=ceilings, labels=labels, front="hook")
        kept = click.get_current_context().obj  # A resident's way to load a policy.
        match event:
            case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt), "cwd": str(cwd)}:
                from byleave_console.hook.mentions import check_prompt

                what = "prompt"
                check_prompt(
                    (kept or load)(options).policy, prompt, cwd, str(event.get("session_id")), labels
                )
            case {"hook_event_name": "PostToolUse", "tool_use_id": str(use), "tool_response": dict(told)}:
                replaced = told.get("originalFile", told.get("original_file"))
                if why := end_external_write(root, use, replaced if isinstance(replaced, str) else None):
                    click.echo(encode({"systemMessage": f"Byleave: {why}"}))
            case {
                "hook_event_name": "PreToolUse",
                "tool_name": str(name),
                "tool_input": dict(given),
                "cwd": str(cwd),
            }:
                use = str(event.get("tool_use_id", ""))
                answer = decide(options, name, given, os.path.realpath(cwd), use, kept or load)
            case _:
                raise ByleaveError("The input is not a PreToolUse event with tool_name, tool_input and cwd.")
        if answer:
            click.echo(encode({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}))
    except BaseException as error:
        warn(f"The {what} is blocked. {error or type(error).__name__}")
        return BLOCK
    return 0
