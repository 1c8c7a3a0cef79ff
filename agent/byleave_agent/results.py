"""A call's result, in the words that the model reads."""

from collections.abc import Iterator

from byleave.conversation import Image, ToolResult
from byleave.results import Result

_MOST_CHANGES = 30


def _lines(result: Result) -> Iterator[str]:
    if result.status != "ok":
        yield f"[{result.status}{f', exit status {result.exit_code}' if result.exit_code else ''}]"
    if result.output:
        yield result.output
    for denial in result.denials:
        if result.status == "denied" and denial.reason in result.output:
            continue
        certainty = "denied" if denial.observed else "probably denied"
        yield f"[{certainty}: {denial.nature} {denial.resource}. {denial.reason}]"
    yield from (f"[{note}]" for note in result.notes)
    if result.changes:
        named = ", ".join(f"{change.kind} {change.path}" for change in result.changes[:_MOST_CHANGES])
        more = len(result.changes) - _MOST_CHANGES
        yield f"[{named}{f', and {more} more' if more > 0 else ''}]"
    if result.job:
        yield f"[job: {result.job}]"
    if (snapshot := result.data.get("snapshot_id")) and snapshot not in result.output:
        yield f"[snapshot_id: {snapshot}]"


def tool_result(call_id: str, result: Result) -> ToolResult:
    image = result.data.get("image")
    images = (Image(image["media_type"], image["base64"]),) if image else ()
    return ToolResult(call_id, "\n".join(_lines(result)) or "[ok, no output]", result.status != "ok", images)
