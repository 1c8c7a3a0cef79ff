"""Notes on a command that met a limit, or whose processes had to be ended."""

import re

from byleave_broker.calls.call import Call, Command
from byleave_executor.protocol import Exit
from byleave_policies.policy import Policy

_LIMITS = {"memory_bytes": "memory_mb", "file_bytes": "file_mb", "temp_bytes": "temp_mb"}


def add_notes(call: Call, policy: Policy, command: Command, ended: Exit | None, text: str) -> None:
    if ended is None:
        spent = call.budget.left("wall_secs") <= 0
        advice = "Give timeout_secs (--timeout for `byleave run`), or use background."
        more = "The wall_secs budget is used up." if spent else advice
        most = policy.ceiling.most("limits", "timeout_secs")
        if not spent and policy.seconds_for(command.timeout_secs) >= most:
            more = f"The ceiling allows {most:g} s, except in the background."
        call.notes.append(f"It ran out of time, and all its processes were ended. {more}")
    elif ended.limit:
        call.notes.append(f"It hit the limit [limits] {_LIMITS.get(ended.limit, ended.limit)}.")
    elif ended.code and policy.limits.file_mb and re.search("file too large|EFBIG", text, re.I):
        call.notes.append("It probably hit the limit [limits] file_mb.")
    if ended and ended.leftovers:
        call.notes.append(
            f"{ended.leftovers} process(es) still ran when the command ended, and were ended. "
            "For a lasting job, make the call with background = true."
        )
