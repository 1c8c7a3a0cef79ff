"""A few questions that set up provider, key and model. Nothing is saved until all are answered."""

import dataclasses
import os

import click
import trio

from byleave_broker import config
from byleave_broker.config import ProviderName
from byleave_broker.errors import ByleaveError
from byleave_broker.models.endpoint import DEFAULT_MODELS, VENDOR_URLS, Endpoint, checked_key, checked_url
from byleave_broker.models.model import Model
from byleave_console.text import one_line, say, warn

_KINDS: tuple[tuple[str, ProviderName], ...] = (
    ("Anthropic", "anthropic"),
    ("OpenAI", "openai"),
    ("An OpenAI-compatible server: Ollama, llama.cpp, vLLM, OpenRouter", "openai"),
)
_MOST_LISTED = 20
_DISCOVERY_SECS = 20


def set_up(provider: ProviderName | None = None, base_url: str | None = None) -> None:
    """What the command line gave is not asked again."""
    say(f"Byleave needs a model. Your answers go into {config.config_file()}.")
    while True:
        try:
            endpoint, typed_key = _endpoint(provider, base_url)
            break
        except ByleaveError as error:
            warn(str(error))
            provider = base_url = None
    model = _model(endpoint)
    table = endpoint.provider
    config.set_texts(
        {
            ("provider",): table,
            (table, "model"): model,
            (table, "base_url"): endpoint.base_url,
            # A key that was stored for another endpoint must not go to this one.
            (table, "api_key"): endpoint.key if typed_key else None,
            (table, "api_key_env"): None,
        }
    )
    say("Saved. `byleave config list` shows it.")


def _endpoint(provider: ProviderName | None, base_url: str | None) -> tuple[Endpoint, bool]:
    """And whether its key was typed. One from the environment is used, and not stored."""
    if provider is None:
        for number, (label, _) in enumerate(_KINDS, 1):
            say(f"  {number}. {label}")
        chosen = click.prompt("Provider", type=click.IntRange(1, len(_KINDS)))
        provider = _KINDS[chosen - 1][1]
        if chosen == len(_KINDS) and not base_url:
            base_url = click.prompt("Base URL", default="http://localhost:11434/v1")
    endpoint = Endpoint(provider, checked_url(base_url or VENDOR_URLS[provider]), "")
    variable = f"{provider.upper()}_API_KEY"
    usual = os.environ.get(variable, "")
    blank = f" (blank uses ${variable})" if usual else "" if endpoint.is_vendor else " (blank for none)"
    typed = click.prompt(f"API key{blank}", "" if blank else None, hide_input=True, show_default=False)
    return dataclasses.replace(endpoint, key=checked_key(typed or usual)), bool(typed.strip())


def _model(endpoint: Endpoint) -> str:
    try:
        names = trio.run(_discover, endpoint)
    except ByleaveError as error:
        warn(f"The models could not be listed. {error}")
        click.confirm("Save these settings all the same?", abort=True)
        names = []
    for number, name in enumerate(names[:_MOST_LISTED], 1):
        say(f"  {number}. {one_line(name)}")
    if len(names) > _MOST_LISTED:
        say(f"  and {len(names) - _MOST_LISTED} more, which you can give by name")
    default = "1" if len(names) == 1 else DEFAULT_MODELS.get(endpoint.provider)
    answer = str(click.prompt("Model, by number or name" if names else "Model", default)).strip()
    return {str(number): name for number, name in enumerate(names, 1)}.get(answer, answer)


async def _discover(endpoint: Endpoint) -> list[str]:
    model = Model(endpoint)
    try:
        with trio.move_on_after(_DISCOVERY_SECS):
            return await model.discover()
        raise ByleaveError(f"{endpoint.host} did not answer within {_DISCOVERY_SECS} s.")
    finally:
        await model.aclose()
