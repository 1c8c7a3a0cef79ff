"""What a person has said yes to. A grant answers an ask and nothing else."""

from collections.abc import Iterable
from dataclasses import replace

from byleave_policies.model import Scope


class Grants:
    def __init__(self, scopes: Iterable[Scope] = ()) -> None:
        self._scopes = dict.fromkeys(scopes)

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """Oldest first."""
        return tuple(self._scopes)

    def add(self, scopes: Iterable[Scope]) -> None:
        self._scopes.update(dict.fromkeys(scopes))

    def revoke(self, scope: Scope) -> bool:
        """Whether it had been granted."""
        granted = scope in self._scopes
        self._scopes.pop(scope, None)
        return granted

    def answers(self, scope: Scope) -> bool:
        """A grant that names no tool, as one written in a policy may, is for any."""
        return bool(self._scopes) and (scope in self._scopes or replace(scope, tool="") in self._scopes)
