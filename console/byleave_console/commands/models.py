"""`byleave models`: the catalogue of models, with their sizes and prices."""

from typing import Any

import click

from byleave_broker.api.config import catalogue
from byleave_console.terminal.text import one_line, print_json, say, warn

_RATES = ("input", "output", "cache_read", "cache_write")


@click.command("models")
@click.argument("words", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(words: tuple[str, ...], as_json: bool) -> int:
    """List the models whose sizes and prices are known, or those with all of WORDS in their names.

    Prices are today's, in US dollars for a million tokens. It works offline, from the package genai-prices.
    A `[models.NAME]` table in the config wins over what is listed here.
    """
    models = [
        _facts(each)
        for each in catalogue.all_models()
        if all(word.casefold() in f"{each.id} {each.name}".casefold() for word in words)
    ]
    if as_json:
        print_json({"models": models})
    elif models:
        _print_table(models)
    else:
        warn("No model has such a name.")
    return 0 if models else 1


def _facts(model: "catalogue.Listed") -> dict[str, Any]:
    usual, *longer = model.prices[""]
    return {
        "id": model.id,
        "name": model.name,
        "context_tokens": model.context_tokens or None,
        **{f"{name}_price": usual.get(name) for name in _RATES},
        "other_prices_over_tokens": longer[0]["over"] if longer else None,
    }


def _print_table(models: list[dict[str, Any]]) -> None:
    width = max(len(each["id"]) for each in models)
    say(f"{'model':{width}}" + "".join(f"{name:>12}" for name in ("context", *_RATES)))
    for each in models:
        figures = (each["context_tokens"], *(each[f"{name}_price"] for name in _RATES))
        cells = "".join(
            f"{'-' if figure is None else format(round(figure, 4), ',.10g'):>12}" for figure in figures
        )
        over = each["other_prices_over_tokens"]
        say(
            f"{one_line(each['id']):{width}}{cells}"
            + (f"  other prices over {over:,} tokens" if over else "")
        )
