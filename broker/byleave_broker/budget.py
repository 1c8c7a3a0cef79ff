"""What a session may spend. Each check comes before the spend."""

import math
import time
from dataclasses import dataclass, field

from byleave_broker.errors import BudgetSpent

NAMES = ("calls", "tokens", "cost_usd", "wall_secs")


@dataclass
class Budget:
    limits: dict[str, float]
    parent: "Budget | None" = None
    """A worker's spending counts against its parent too."""
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(NAMES, 0))
    started: float = field(default_factory=time.monotonic)

    def left(self, name: str) -> float:
        used = time.monotonic() - self.started if name == "wall_secs" else self.spent[name]
        own = self.limits.get(name, math.inf) - used
        return min(own, self.parent.left(name)) if self.parent else own

    def check(self, *further: str) -> None:
        """Raise if tokens, cost, time or a `further` budget is used up."""
        if self.parent:
            self.parent.check(*further)
        for name, limit in self.limits.items():
            if (name != "calls" or name in further) and self.left(name) <= 0:
                raise BudgetSpent(name, limit)

    def spend(self, *, calls: int = 0, tokens: int = 0, cost_usd: float | None = None) -> None:
        self.spent["calls"] += calls
        self.spent["tokens"] += tokens
        self.spent["cost_usd"] += cost_usd or 0
        if self.parent:
            self.parent.spend(calls=calls, tokens=tokens, cost_usd=cost_usd)

    def share(self, part: float) -> "Budget":
        """A budget of `part` of what is left."""
        return Budget({name: self.left(name) * part for name in self.limits if name != "wall_secs"}, self)
