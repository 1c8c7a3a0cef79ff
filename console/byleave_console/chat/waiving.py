"""`/waive`: the person sets aside what holds the completion gate, for a time or for the conversation."""

import math
import re
import time

from byleave_broker.api.agents import Conversation
from byleave_broker.api.errors import UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600}


def waive(conversation: Conversation, argument: str) -> list[str]:
    """Gives the lines to show. A last word such as `30m` is the time, and `0s` ends a waiver."""
    holds, waivers = conversation.transcript.duties.holds, conversation.verification.waivers
    if timed := re.fullmatch(r"(.+?)\s+(\d{1,6})([smh])", argument, re.I):
        name, seconds = timed[1], float(int(timed[2]) * _UNITS[timed[3].lower()])
    else:
        name, seconds = argument, math.inf
    chosen = [each for each in holds if name in ("", "all", each.name, each.name.partition(":")[0])]
    if name and not chosen:
        names = ", ".join(each.name for each in holds) or "nothing is"
        raise UsageError(f"Give what is open ({names}), or `all`, and then a time such as 30m if you like.")
    if name:
        for hold in chosen:
            lasting = {"seconds": seconds} if timed else {}
            conversation.session.record("waiver", {"name": hold.name, "text": hold.text} | lasting)
            waivers[hold] = time.monotonic() + seconds
            if seconds:
                conversation.tell_model(f"The user has waived {hold.name}{' for a time' * bool(timed)}.")
    return [f"{each.name}{_waived(waivers.get(each, 0) - time.monotonic())}: {each.text}" for each in chosen]


def _waived(left: float) -> str:
    if left <= 0:
        return ""
    if left == math.inf:
        return " (waived)"
    return f" (waived for {math.ceil(left / 60)} min)" if left > 60 else f" (waived for {math.ceil(left)} s)"
