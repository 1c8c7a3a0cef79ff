"""The ceilings: the files that an organisation puts above every project."""

import math
from collections.abc import Sequence

from byleave_policies.grants import Grants
from byleave_policies.rules import Bound, Document, Rule


class Ceiling:
    """All the ceilings of a policy. Each holds by itself, so together they allow what every one does.

    This class is for a policy that has none, and objects to nothing. Any other gets a `Holding`.
    """

    def __init__(self, documents: Sequence[Document]) -> None:
        self._own = own = [each for each in documents if each.origin == "ceiling"]
        self.bounds = tuple(bound for each in own for bound in each.bounds)
        self.answered = Grants()
        """What a person said yes to before the session began. No file of a project's can add to it."""
        self.asks = frozenset(r.where for each in own for r in each.rules if r.verdict == "ask" or r.secret)
        self.warnings: list[str] = []
        self.documents = list(documents)
        """The layers without what lies beyond a ceiling."""

    def named(self, key: str) -> list[Bound]:
        return [bound for bound in self.bounds if bound.key == key]

    def most(self, table: str, name: str) -> float:
        return min((getattr(each, table).get(name, math.inf) for each in self._own), default=math.inf)

    def against_host(self, resource: str) -> list[Rule]:
        return []

    def against_device(self, path: str) -> list[Rule]:
        return []

    def against_login(self, name: str) -> list[Rule]:
        return []

    def against_reveal(self, glob: str) -> list[Bound]:
        return []
