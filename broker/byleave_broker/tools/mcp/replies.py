"""A server's reply, as a result of ours."""

import json
from typing import Any, get_args

import mcp_types as types

from byleave.conversation import MediaType
from byleave.results import Change, Result
from byleave_broker.calls.call import Call
from byleave_broker.tools.host import ToolHost

MAX_IMAGE = 5 << 20


def to_result(host: ToolHost, call: Call, reply: types.CallToolResult, changes: tuple[Change, ...]) -> Result:
    data: dict[str, Any] = {}
    texts = [_text(block, data) for block in reply.content]
    if not texts and reply.structured_content is not None:
        texts = [json.dumps(reply.structured_content, ensure_ascii=False)]
    rules = host.rules
    call.exposure.give_command(rules.policy, (), rules.view.env, rules.watch.epoch)
    call.exposure.give(":".join(call.tool.split(":")[:2]))  # Its server's variables and headers.
    output = host.runner.commands.new_job(call).output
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
