"""Calls as people and programs write them down."""

import codecs

from byleave.framing import PeerViolation, decode
from byleave_broker.api.errors import UsageError


def parse_arguments(text: str) -> dict[str, object]:
    try:
        return decode(text.encode(errors="surrogateescape"))
    except PeerViolation as error:
        raise UsageError(f"The arguments are wrong: {error}.") from None


def parse_line(line: bytes | None) -> tuple[str, object] | None:
    """The tool and arguments of a `{"tool", "args"}` line, or None for a blank one."""
    if line is None:
        raise UsageError("The line exceeds the limit of 32 MiB.")
    if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
        return None
    try:
        call = decode(line)
    except PeerViolation as error:
        raise UsageError(f"The line is wrong: {error}.") from None
    if unknown := sorted(call.keys() - {"tool", "args"}):
        raise UsageError(f'The line has the key "{unknown[0][:64]}". It takes only "tool" and "args".')
    if not isinstance(call.get("tool"), str):
        raise UsageError('The line needs a "tool", as a string.')
    return call["tool"], call.get("args", {})
