"""Reads the models' prices and sizes from the data that genai-prices ships. It never updates that data.

It is a process of its own, which keeps that package and its HTTP client out of the broker.
"""

import re
import socket
from datetime import UTC, datetime
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from byleave.framing import Channel

_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def main() -> None:
    """Answers one question: for a `model` at a `url` or of a `provider`, or with none for every model."""
    channel = Channel(socket.socket(fileno=0))
    asked, providers = channel.receive(), get_snapshot().providers
    if not asked:
        found = [_entry(provider.id, model) for provider in providers for model in provider.models]
    else:
        found = [
            _entry(provider.id, model)
            for provider in providers
            if provider.id == asked["provider"] or re.match(provider.api_pattern, asked["url"])
            if (model := provider.find_model(asked["model"], all_providers=providers))
        ]
    channel.send({"models": found})


def _entry(provider: str, model: ModelInfo) -> dict[str, Any]:
    """Where the price depends on the hour, it is that of today's dearest one."""
    now, prices = datetime.now(UTC), {}
    for when in ({}, *(variant.when for variant in model.price_variants or ())):
        hours = (model.get_prices(now.replace(hour=hour), when) for hour in range(24))
        dearest = max(hours, key=lambda each: _rate(getattr(each, "output_mtok", None) or 0, 0))
        prices[" ".join(f"{name}={value}" for name, value in when.items())] = _tiers(dearest)
    return {
        "id": f"{provider}/{model.id}",
        "name": model.name or "",
        "context_tokens": model.context_window or 0,
        "prices": prices,
    }


def _tiers(prices: ModelPrice) -> list[dict[str, float]]:
    """The rates for a million tokens, for requests of `over` so many input tokens."""
    given = {name: price for name in _RATES if (price := getattr(prices, f"{name}_mtok", None)) is not None}
    starts = {tier.start for each in given.values() if isinstance(each, TieredPrices) for tier in each.tiers}
    return [
        {"over": start, **{name: _rate(price, start) for name, price in given.items()}}
        for start in sorted({0, *starts})
    ]


def _rate(price: Any, start: int) -> float:
    if not isinstance(price, TieredPrices):
        return float(price)
    return float([price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1])
