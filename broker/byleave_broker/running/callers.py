"""The calls that are running in one network. They share their network leave while they overlap."""

import trio

from byleave_broker.calls.call import Call
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.recorder import Recorder
from byleave_broker.running import network_gate
from byleave_broker.sandbox.rules import RulesInForce
from byleave_policies.model import Authority


class Callers:
    def __init__(self, rules: RulesInForce, permissions: Permissions, recorder: Recorder) -> None:
        self._rules, self._permissions, self._recorder = rules, permissions, recorder
        self._authorities: dict[Call, Authority] = {}
        self._questions: dict[Call, trio.CancelScope] = {}
        self._gate: network_gate.CallsGate | None = None

    def gate(self) -> "network_gate.CallsGate":
        """What decides their connections."""
        self._gate = self._gate or network_gate.CallsGate(
            self._rules, self._permissions, self._recorder, self._authorities, self._questions
        )
        return self._gate

    def allows(self, resource: str) -> bool:
        return self.gate().allows(resource)

    def enter(self, call: Call, authority: Authority) -> None:
        self._authorities[call] = authority

    def leave(self, call: Call) -> bool:
        """Whether some leave ends with `call`."""
        if question := self._questions.get(call):
            question.cancel()
        authority = self._authorities.pop(call)
        only_offline_left = self._authorities and not any(each.online for each in self._authorities.values())
        return bool(authority.network or call.host_answers or only_offline_left)

    def may_ask(self, call: Call) -> bool:
        return self._authorities[call].online and self._permissions.has_a_person_for(call)
