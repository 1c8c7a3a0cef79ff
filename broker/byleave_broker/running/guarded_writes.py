"""Answers a cell about the paths that a rule may cover, and hears of the writes that were refused."""

from collections.abc import Callable
from typing import Any

from byleave_broker.base.paths import inside_any
from byleave_broker.calls.call import Call
from byleave_broker.running import refused_writes
from byleave_broker.running.write_rules import WriteRules
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.secrets.files import is_secret
from byleave_executor.protocol import Permit
from byleave_policies.model import Ruling

_MAX_RULINGS = 1000


class GuardedWrites:
    def __init__(
        self, call: Call, profile: Profile, rules: RulesInForce, advice: str, claim: Callable[[str], None]
    ) -> None:
        self._call, self._profile, self._rules, self._advice, self._claim = (
            call,
            profile,
            rules,
            advice,
            claim,
        )
        self._refused: refused_writes.RefusedWrites | None = None
        self._rulings: dict[str, Ruling] = {}

    def answer(self, about: str, facts: dict[str, Any]) -> object:
        policy, path = self._rules.policy, facts["path"]
        if about == "write":
            return self._permit(**facts)
        if about == "protected":
            return not is_secret(policy, path) and policy.forbids_new(path) is not None
        self._refused = self._refused or refused_writes.RefusedWrites(
            self._call, self._rules, self._advice, self._profile
        )
        self._refused.add(**facts, ruling=self._rulings.get(path))
        return None

    def conclude(self, complaint: str) -> None:
        if self._refused:
            self._refused.conclude(complaint)

    def _permit(self, path: str, kind: str, own: bool, content: str | None, rebuilt: bool = False) -> Permit:
        rules = WriteRules(self._rules.policy, self._rules.watch.links, self._call.decision.authority.write)
        answer, ruling = rules.permit(path, kind, own, content)
        if len(self._rulings) > _MAX_RULINGS:
            self._rulings.clear()
        if ruling:
            self._rulings[path] = ruling
        elif answer == "yes" and kind != "nothing" and not self._is_filled_in_for_the_person(path):
            self._claim(path)
        # A job may change even a secret in a folder that tools rebuild, and no secret may be kept.
        return "secret" if answer == "yes" and rebuilt and is_secret(self._rules.policy, path) else answer

    def _is_filled_in_for_the_person(self, path: str) -> bool:
        """A job that has leave to write an environment file may be fetching the person's real values."""
        is_granted = inside_any(path, self._call.decision.authority.write)
        return is_granted and any(rule.stand_in == "names" for rule in self._rules.policy.doubtful(path))
