"""A server's reply, as a result of ours."""

import json
from typing import Any, get_args

import mcp_types as types

from byleave.conversation import MediaType
from byleave.results import Change, Result
from byleave_broker.calls.call import Call
from byleave_broker.running.commands import new_output

MAX_IMAGE = 5 << 20


def to_result(call: Call, reply: types.CallToolResult, changes: tuple[Change, ...]) -> Result:
    data: dict[str, Any] = {}
    texts = [_text(block, data) for block in reply.content]
    if not texts and reply.structured_content is not None:
        texts = [json.dumps(reply.structured_content, ensure_ascii=False)]
    session = call.session
    call.exposure.give_command(session.policy, (), session.broker.view.env, session.broker.watch.epoch)
    call.exposure.give(":".join(call.tool.split(":")[:2]))  # Its server's variables and headers.
    output = new_output(call)
    output.feed("\n".join(texts).encode(errors="replace"))
    output.finish()
    output.close()
    return call.result("failed" if reply.is_error else "ok", output.text(), changes=changes, data=data)


def _text(block: types.ContentBlock, data: dict[str, Any]) -> str:
    """A result holds at most one image, which goes into `data`."""
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"[link: {block.uri}]"
        case types.ImageContent() if (
            not data and block.mime_type in get_args(MediaType) and len(block.data) < MAX_IMAGE
        ):
            data["image"] = {"media_type": block.mime_type, "base64": block.data}
            return "[an image]"
    return f"[{block.type} content, left out]"
