"""Fits a request to what is left of the budget, by lowering its limit on the reply."""

import math
from dataclasses import dataclass
from typing import Any

from byleave_broker.base.budget import Budget
from byleave_broker.egress.model.prices import Prices

LEAST_REPLY = 256
"""A request is not worth its input for fewer tokens than these."""
LONGEST_REPLY = 128_000
"""What a request that names no limit is taken to ask for."""
_LEAST_THINKING = 1024
_LIMITS = {
    "messages": ("max_tokens",),
    "chat": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_output_tokens",),
    "gemini": ("maxOutputTokens",),
}


def _table(body: dict[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := body.get(name), dict) else {}


def _count(value: object) -> int:
    """At least 1, or 0 for what is no count."""
    return max(1, math.ceil(value)) if isinstance(value, int | float) and 0 <= value < 1 << 40 else 0


class ReplyLimit:
    """What a request says of its reply's length. A protocol with no entry in `_LIMITS` has no way to."""

    def __init__(self, protocol: str, body: dict[str, Any], *, is_vendor: bool) -> None:
        self._protocol, self._body = protocol, body
        self._settings = _table(body, "generationConfig") if protocol == "gemini" else body
        names = _LIMITS.get(protocol, ())
        # OpenAI's newer models refuse the old name, and other servers may not know the new one.
        self._names = [name for name in names if name in self._settings] or (
            names[-1:] if is_vendor else names[:1]
        )
        given = [_count(value) for name in names if (value := self._settings.get(name)) is not None]
        self.asked = max(given) if given and all(given) else 0
        """0 if it names no limit that can be relied on."""
        self.replies = _count(self._settings.get("n") or self._settings.get("candidateCount")) or 1
        self._thinking = _count(_table(body, "thinking").get("budget_tokens"))
        self.least = min(LEAST_REPLY + _LEAST_THINKING * bool(self._thinking), self.asked or LONGEST_REPLY)

    def lowered(self, most: int) -> dict[str, Any]:
        settings: dict[str, Any] = self._settings | dict.fromkeys(self._names, most)
        if self._protocol == "gemini":
            return self._body | {"generationConfig": settings}
        if self._thinking >= most:  # Anthropic refuses a request that leaves no room after its thinking.
            settings["thinking"] = settings["thinking"] | {"budget_tokens": most - LEAST_REPLY}
        return settings


@dataclass(frozen=True)
class Charge:
    """The most that a request takes from each budget: so much for its input, and for each token of reply."""

    rates: dict[str, tuple[float, float]]

    @classmethod
    def of(
        cls, input_tokens: int, replies: int, prices: Prices | None, *, kept_for_an_hour: bool
    ) -> "Charge":
        given, each = prices.at_most(input_tokens, kept_for_an_hour=kept_for_an_hour) if prices else (0, 0)
        return cls({"tokens": (input_tokens, replies), "cost_usd": (given, each * replies)})

    def with_reply(self, tokens: float) -> dict[str, float]:
        return {name: given + each * tokens for name, (given, each) in self.rates.items()}

    def longest_reply(self, budget: Budget) -> tuple[float, str]:
        """In tokens, with the name of the budget that allows no more."""

        def allowed(name: str) -> float:
            given, each = self.rates[name]
            if (spare := budget.free(name) - given) < 0:
                return 0
            return spare / each if each else math.inf

        return min((allowed(name), name) for name in self.rates)
