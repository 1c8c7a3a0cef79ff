"""The ledger's rows in a few words. A field may be missing or of any type: releases differ."""

import functools
import json
import time
from collections.abc import Callable
from typing import Any

from byleave_console.command_line import command_line

Body = dict[str, Any]

MAX_SUBJECT = 200

_MAIN_ARGUMENTS = ("pattern", "url", "query", "name", "path", "file", "job", "revision", "branch", "message")


def stamp(milliseconds: int) -> str:
    """ISO 8601, in UTC."""
    return f"{_second(milliseconds // 1000)}.{milliseconds % 1000:03}Z"


@functools.lru_cache(1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(min(max(seconds, 0), 1 << 37)))


def records(body: Body, name: str) -> list[Body]:
    """The objects listed under `name`."""
    found = body.get(name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def goes_on(result: Body) -> bool:
    """Whether a result only says that a background job has started."""
    return "job" in result and result.get("status") == "ok" and "exit_code" not in result


def shorten(text: str, limit: int = MAX_SUBJECT) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def subject(call: Body) -> str:
    """What a call is about: its command, path or the like."""
    args = call.get("args")
    if not isinstance(args, dict):
        return shorten(json.dumps(args, ensure_ascii=False))
    if "command" in args:
        return shorten(command_line(args))
    main = " ".join([str(args[name]) for name in _MAIN_ARGUMENTS if name in args])
    return shorten(main or pairs(args))


def pairs(body: Body) -> str:
    return " ".join(f"{name}={value}" for name, value in body.items() if value is not None)


def outcome(result: Body) -> str:
    code = result.get("exit_code")
    return f"{result.get('status', 'unfinished')}{f' (exit {code})' if code else ''}"


def left_out(check: Body, quote: Callable[[str], str] = str) -> str:
    """What follows a check that could not see all tests."""
    return f", with tests left out: {quote(str(check['left_out']))}" if check.get("left_out") else ""


def denial_title(denial: Body) -> str:
    lead = "denied" if denial.get("observed", True) else "probably denied"
    return f"{lead}{' as expected' if denial.get('expected') else ''}"


def describe(kind: str, body: Body) -> str:
    """One row, for a line of its own."""
    get = body.get
    match kind:
        case "session" if get("front") == "undo":  # It runs no job, and "tier none" would read as no sandbox.
            text = f"undo, in {get('workspace')}" + (f", task {get('task')}" if get("task") else "")
        case "session":
            task = f"task {get('task')}, " if get("task") else ""
            text = f"{get('front')}, {task}preset {get('preset')}, tier {get('tier')}, in {get('workspace')}"
        case "call":
            return f"{get('decision')}: {shorten(str(get('tool')))} {subject(body)}"
        case "result" | "job":
            text = f"{outcome(body)}, {get('ms', 0)} ms"
        case "answer":
            wider = "".join(f" + {scope.get('resource')}" for scope in get("wider", ()))
            text = f"{get('answer')}{wider} {get('message', '')}".rstrip()
        case "connection":
            text = f"{get('verdict')}: {get('resource')} ({get('rule', 'no rule')})"
        case "check":
            text = f"{'passed' if get('passed') else 'failed'}: {get('name')}: {get('command')}"
            return shorten(text) + shorten(left_out(body))
        case "model":
            text = f"{get('model')}: {get('input_tokens')} tokens in, {get('output_tokens')} out"
            if get("stop") not in ("calls", "end"):
                text += f" ({get('stop')})"
        case "verdict":
            text = f"{'verified' if get('verified') else 'not verified'}: {get('reason')}"
        case "undo":
            more = get("count", 0) - len(paths := get("paths", ()))
            text = f"took back {get('of')}: {', '.join(paths)}".removesuffix(": ")
            text += f" and {more:,} more" if more > 0 else ""
        case "budget":
            text = str(get("message"))
        case "end":
            text = f"exit status {get('status')}"
        case _:
            text = pairs(body)
    return shorten(text)
