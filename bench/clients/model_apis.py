"""The built-in agent and the relay, against the providers' own SDKs."""

import json
import os
import ssl
import sys

from harness import BYLEAVE
from PIL import Image

from byleave_console.scripted.server import Raw, ScriptedModel, refusal
from byleave_console.scripted.streams import Say, anthropic_events, as_sse, responses_events
from clients.shared import EDIT, configure, expect, run


def built_in(model, provider, *options):
    return run(BYLEAVE, "-p", "Go.", "--policy", "dev", *model.flags(provider), *options)


def fits_the_sdk(body):
    """Whether OpenAI's SDK has a type for each part of a request, with all its fields."""
    from openai.types import responses as types
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_input_item_param import FunctionCallOutput
    from pydantic import TypeAdapter

    kinds = {
        "message": types.EasyInputMessageParam,
        "reasoning": types.ResponseReasoningItemParam,
        "function_call": types.ResponseFunctionToolCallParam,
        "function_call_output": FunctionCallOutput,
        "function": types.FunctionToolParam,
    }
    adapters = {name: TypeAdapter(kind) for name, kind in kinds.items()}
    return body.keys() <= ResponseCreateParamsStreaming.__annotations__.keys() and all(
        json.loads(json.dumps(adapters[part["type"]].validate_python(part), default=list)) == part
        for part in (*body["input"], *body.get("tools", ()))
    )


def openai_responses(root):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    no_tools = refusal(400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.")
    work = Say("Editing.", [("edit", EDIT), ("read_image", {"path": "a.png"})], thinking="It is old.")
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    with ScriptedModel(no_tools, work, Raw([as_sse(failed)]), Say("The summary."), Say("Done.")) as model:
        expect("the built-in agent finishes", "Done." in built_in(model, "openai"))
    expect("it edits", (root / "note.txt").read_text() == "new words\n")
    bodies = [each.body for each in model.requests[1:]]
    expect("its requests fit the SDK's types", all(map(fits_the_sdk, bodies)))
    expect("its reasoning goes back, unstored", "signed-2" in str(bodies[1]) and not bodies[1]["store"])
    expect("a full context is compacted", "The summary." in str(bodies[-1]))


MANY_TOOLS = """
import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool

async def tools(context, params):
    either = [{"required": ["a"]}, {"required": ["b"]}]
    odd = Tool(name="odd", input_schema={"type": "object", "anyOf": either})
    plain = [Tool(name=f"t{number:03}", input_schema={"type": "object"}) for number in range(130)]
    return ListToolsResult(tools=[odd, *plain])

async def call(context, params):
    text = f"{params.name} got {params.arguments['a']}"
    return CallToolResult(content=[TextContent(type="text", text=text)])

async def main():
    server = Server("many", on_list_tools=tools, on_call_tool=call)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


def odd_tools(root):
    configure("policy.toml", '[allow]\ntool = ["mcp:*"]\n')
    configure("config.toml", f"[mcp.many]\ncommand = {json.dumps([sys.executable, '-c', MANY_TOOLS])}\n")
    calls = [("call_tool", {"name": f"mcp_many_{name}", "arguments": {"a": 7}}) for name in ("odd", "t129")]
    for provider, made in (("anthropic", calls[:1]), ("openai", calls)):
        with ScriptedModel(Say(calls=made), Say("Done.")) as model:
            built_in(model, provider)
        tools = model.requests[0].body["tools"]
        schemas = [tool.get("input_schema") or tool["function"]["parameters"] for tool in tools]
        expect(f"{provider} gets no anyOf at a root", not any("anyOf" in each for each in schemas))
        expect("that tool is still called", "odd got 7" in str(model.requests[1].body))
    expect(
        "of 128 offered, and one past them", len(tools) == 128 and "t129 got 7" in str(model.requests[1].body)
    )


SDK_AGENTS = {
    "anthropic": """
import anthropic
while True:
    hello = [{"role": "user", "content": "Hello " * 100}]
    messages = anthropic.Anthropic().beta.messages
    with messages.stream(model="scripted", max_tokens=9000, messages=hello) as events:
        print(events.get_final_message().usage.model_dump_json(), flush=True)
""",
    "openai": """
import openai
while True:
    with openai.OpenAI().responses.stream(model="scripted", input="Hello " * 100) as events:
        print(events.get_final_response().usage.model_dump_json(), flush=True)
""",
}


def spends_its_limit(request):
    """As long a reply as the request allows, with a compaction or a write to the cache."""
    say = Say(
        "Hi.", output_tokens=min(600, request.body.get("max_tokens") or request.body["max_output_tokens"])
    )
    if "input" in request.body:
        events = list(responses_events(say))
        events[-1]["response"]["usage"]["input_tokens_details"]["cache_write_tokens"] = 80
    else:
        events = list(anthropic_events(say))
        step = {"input_tokens": 100, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
        events[-2]["usage"]["iterations"] = [
            {"type": "compaction", **step, "output_tokens": 10},
            {"type": "message", **step, "output_tokens": say.output_tokens},
        ]
    return Raw(list(map(as_sse, events)))


def sdk_budgets(root):
    import genai_prices

    for provider, name in (("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-5.6-sol")):
        configure("config.toml", f'[models.scripted]\nlisted_as = "{provider}/{name}"\n')
        configure("policy.toml", "[budget]\ntokens = 2000\n")
        with ScriptedModel(*[spends_its_limit] * 9) as model:
            said = run(
                BYLEAVE, "wrap", *model.flags(provider), "--", sys.executable, "-c", SDK_AGENTS[provider]
            )
        expect(f"{provider}'s SDK is stopped by the budget", run.done.returncode == 75)
        steps = [
            step for each in map(json.loads, said.splitlines()) for step in each.get("iterations") or [each]
        ]
        counts = {key: sum(step[key] for step in steps) for key in ("input_tokens", "output_tokens")}
        written = sum(step.get("input_tokens_details", {}).get("cache_write_tokens", 0) for step in steps)
        limits = [each.body.get("max_tokens") or each.body["max_output_tokens"] for each in model.requests]
        expect(f"its limits fall: {limits}", len(limits) > 1 and limits == sorted(limits, reverse=True))
        expect("it stays within the budget", sum(counts.values()) <= 2000)
        usage = genai_prices.Usage(**counts, cache_write_tokens=written)
        dollars = float(genai_prices.calc_price(usage, name, provider_id=provider).total_price)
        charged = [each["body"] for each in json.loads(run(BYLEAVE, "log", "--json", "--kind", "model"))]
        expect(
            f"the ledger has the SDK's {counts}, and ${dollars:.5f}",
            all(sum(each[key] for each in charged) == counts[key] for key in counts)
            and abs(sum(each["cost_usd"] for each in charged) - dollars) < 1e-9,
        )


def model_certificates(root):
    new = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    run("openssl", *new.split(), "-keyout", key := root / "../key", "-out", pem := root / "../pem")
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem, key)
    model = ScriptedModel(*[Say("Done.")] * 3)
    model._server.socket = tls.wrap_socket(model._server.socket, server_side=True)
    url = ["--base-url", model.url().replace("http://127.0.0.1", "https://localhost")]
    with model:
        built_in(model, "anthropic", *url)
        expect("an unknown issuer is refused, with the mend", "SSL_CERT_FILE" in run.done.stderr)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            os.environ[name] = str(pem)
            expect(f"{name} is trusted", "Done." in built_in(model, "anthropic", *url))
            del os.environ[name]


CHECKS = [openai_responses, odd_tools, sdk_budgets, model_certificates]
