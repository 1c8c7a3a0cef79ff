"""The bodies of ledger rows. Each is cleared of known secrets before it is cut, and bounded."""

import json
from typing import Any

from msgspec import to_builtins

from byleave.results import Result
from byleave_broker.calls.operation import Operation
from byleave_broker.secrets import credential_shapes as shapes
from byleave_broker.secrets.known import NOTE, Secrets, text_of
from byleave_broker.secrets.masking import MASK
from byleave_policies.model import Ruling

MAX_OUTPUT = 4096
MAX_TEXT = 1 << 17

# Values that may be secrets which the broker has never seen.
_CONTENT = ("content", "old_string", "new_string", "operations", "body")
_NAMED_VALUES = ("env", "headers")
_SENSITIVE = frozenset(_CONTENT + _NAMED_VALUES)


def of_call(operation: Operation, secrets: Secrets) -> dict[str, Any]:
    decision, args = operation.decision, operation.args
    _learn_from(text_of(args), secrets)
    if isinstance(args, dict) and not _SENSITIVE.isdisjoint(args):
        args = {name: _argument(name, value, operation, secrets) for name, value in args.items()}
    whole = {
        "tool": operation.tool,
        "args": args,
        "decision": decision.verdict if operation.plan else "invalid",
        "rulings": list(map(of_ruling, decision.rulings)),
        "authority": operation.authority(),
    }
    body: dict[str, Any] = secrets.for_ledger(whole)
    if operation.plan is None:  # Nothing has bounded its name or the shape of its arguments.
        text = json.dumps(body["args"])
        return (
            body
            | {"tool": _cut(body["tool"], MAX_OUTPUT)}
            | ({"args": _cut(text, MAX_TEXT)} if text[MAX_TEXT:] else {})
        )
    for name, value in body["args"].items():
        if isinstance(value, str) and len(value) > MAX_TEXT:
            body["args"] = body["args"] | {name: _cut(value, MAX_TEXT)}
    return body


def _argument(name: str, value: object, operation: Operation, secrets: Secrets) -> object:
    if name in _CONTENT and operation.decision.verdict == "deny":
        return "[withheld]"
    if name in _NAMED_VALUES and isinstance(value, dict):
        secret = {key: str(item) for key, item in value.items() if shapes.is_secret_name(str(key))}
        for item in secret.values():
            secrets.learn_argument(item.rpartition(" ")[2])
        return value | dict.fromkeys(secret, MASK)
    return value


def _learn_from(argument: str, secrets: Secrets) -> None:
    for start, end in shapes.embedded(argument):
        secrets.learn_argument(argument[start:end])
    for token in shapes.ISSUED.findall(argument[:MAX_OUTPUT]):
        secrets.learn_argument(token)


def of_ruling(ruling: Ruling) -> dict[str, Any]:
    body: dict[str, Any] = {
        "nature": ruling.facet.nature,
        "resource": ruling.facet.resource,
        "verdict": ruling.verdict,
    }
    if ruling.reasons:
        body |= {"rule": ruling.reasons[0].rule, "reason": ruling.reasons[0].reason}
    if ruling.verdict != "allow":
        body |= {"fix": ruling.fix, "expected": ruling.expected}
    if ruling.scope:
        body["scope"] = to_builtins(ruling.scope)
    return body


def of_result(result: Result, diff: str, seconds: float, secrets: Secrets) -> dict[str, Any]:
    # Only the ends of a long output are kept, so the rest need not be searched unless they hold a credential.
    whole = result.to_json() | {"output": _cut(result.output, 2 * MAX_OUTPUT), "diff": diff}
    del whole["id"], whole["tool"], whole["data"]
    whole = {name: value for name, value in whole.items() if value or value == 0}
    body: dict[str, Any] = secrets.for_ledger(whole)
    if result.output:
        body["output"] = _cut(
            result.output if body is whole else secrets.for_ledger(result.output), MAX_OUTPUT
        )
    if diff:
        body["diff"] = _cut_diff(body["diff"])
    body["ms"] = round(seconds * 1000, 2)
    return body


def redacted(result: Result, secrets: Secrets) -> Result:
    """The result without known credentials, and with a note if it held any."""
    if secrets.knows_any:
        plain = result.to_json()
        if (masked := secrets.redact_all(plain)) is not plain:
            result = Result.from_json(masked | {"notes": dict.fromkeys([*masked["notes"], NOTE])})
    if NOTE in result.notes:
        secrets.note_shown(result.output)
    return result


def _cut_diff(diff: str) -> str:
    if len(diff.encode(errors="replace")) <= MAX_TEXT:
        return diff
    from byleave._diff_cut import cut_diff

    return cut_diff(diff, size=MAX_TEXT)


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"
