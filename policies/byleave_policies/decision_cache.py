"""Spares a repeated call its analysis.

A decision is a pure function of the policy, the request, the grants and what each path resolved to.
So one is used again only after every path has been resolved again, and has given the same. One that
looked into a file, to tell a key from a certificate, is never used again.
"""

from msgspec import Struct

from byleave_policies.grants import Grants
from byleave_policies.judge import judge
from byleave_policies.model import Decision, Facet, Nature, Request, Resolve
from byleave_policies.policy import Policy

_MAX_KEPT = 64
_MAX_TEXT = 2048


class _Known(Struct, frozen=True):
    decision: Decision
    state: tuple[object, ...]
    """The grants, and the hard links to secrets that the policy had learnt of."""
    resolved: list[tuple[Nature, str, Facet]]

    def holds(self, state: tuple[object, ...], resolve: Resolve) -> bool:
        try:
            return self.state == state and all(
                (now := resolve(nature, path)) == was and now.absent == was.absent
                for nature, path, was in self.resolved
            )
        except ValueError:  # `judge` makes a denial of it.
            return False


class DecisionCache:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._known: dict[Request, _Known] = {}

    def judge(self, request: Request, grants: Grants, resolve: Resolve) -> Decision:
        state = (*grants.scopes, *self._policy.other_names)
        if (known := self._known.get(request)) and known.holds(state, resolve):
            return known.decision
        resolved: list[tuple[Nature, str, Facet]] = []
        failed = False

        def noting(nature: Nature, path: str) -> Facet:
            nonlocal failed
            try:
                facet = resolve(nature, path)
            except Exception:
                failed = True
                raise
            resolved.append((nature, path, facet))
            return facet

        inspections = self._policy.inspections
        decision = judge(self._policy, request, grants, noting)
        by_names = inspections == self._policy.inspections
        if decision.verdict == "allow" and by_names and not failed and _size(request) <= _MAX_TEXT:
            if len(self._known) >= _MAX_KEPT:
                del self._known[next(iter(self._known))]
            self._known[request] = _Known(decision, state, resolved)
        return decision


def _size(request: Request) -> int:
    return sum(map(len, (request.script or "", *sum((*request.pipe, *request.env), request.argv or ()))))
