"""The scripted model, for tests.

with ScriptedModel(call("read", path="a.txt"), Say("Done.")) as model:
    project.run("-p", "Read it.", "--policy", "ci", *model.flags("openai"))
assert "hello" in tool_results(model.requests[1])[0]
"""

from byleave_console.scripted.server import Raw, ScriptedModel, refusal
from byleave_console.scripted.streams import Say, anthropic_events, as_sse, openai_events

__all__ = ["EVENTS", "PROVIDERS", "Raw", "Say", "ScriptedModel", "call", "refusal", "stream", "tool_results"]

EVENTS = {"anthropic": anthropic_events, "openai": openai_events}
PROVIDERS = list(EVENTS)


def call(tool, **args):
    """A reply that makes one call."""
    return Say(calls=[(tool, args)])


def stream(events):
    """A reply made of exactly these events."""
    return Raw([as_sse(event) for event in events])


def tool_results(request):
    """The text of every tool result in a request of either protocol, oldest first."""
    found = []
    for message in request.body["messages"]:
        if message["role"] == "tool":
            found.append(message["content"])
        elif isinstance(message["content"], list):
            results = [block for block in message["content"] if block["type"] == "tool_result"]
            found += [block["content"][0]["text"] for block in results]
    return found
