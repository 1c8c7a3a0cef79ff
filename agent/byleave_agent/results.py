"""A call's result, as it goes to the model."""

from byleave.conversation import Image, ToolResult
from byleave.results import Result


def tool_result(call_id: str, result: Result) -> ToolResult:
    image = result.data.get("image")
    images = (Image(image["media_type"], image["base64"]),) if image else ()
    return ToolResult(call_id, result.for_model(), result.status != "ok", images)
