"""The rulings on the commands of a script, before any grant, and what each command may then do."""

from functools import cached_property
from typing import TYPE_CHECKING

from byleave_policies.model import Facet, Reason, Resolve, Ruling
from byleave_policies.policy import Policy, strictest
from byleave_policies.steps import Script, Step

if TYPE_CHECKING:
    from byleave_policies.command_refusals import CommandRefusals

_STEERS = Reason("built-in", "The script starts no program.")
_ACTIVATES = Reason("built-in", "It activates the workspace's virtual environment for the other commands.")


class CommandRulings:
    def __init__(self, policy: Policy, script: Script, resolve: Resolve) -> None:
        self._policy, self._script, self._resolve = policy, script, resolve

    @cached_property
    def _refusals(self) -> "CommandRefusals":
        from byleave_policies.command_refusals import CommandRefusals

        return CommandRefusals(self._policy, self._script, self._resolve)

    @cached_property
    def _has_program(self) -> bool:
        return not all(step.activates for step in self._script.steps)

    def all(self) -> list[Ruling]:
        rulings = [self._command(step) for step in self._script.steps]
        if self._script.opaque:
            rulings = [each for each in rulings if each.reasons != (self._policy.fallbacks["execute"].why,)]
            rulings.append(self._opaque())
        cited = {reason for ruling in rulings for reason in ruling.reasons}
        for step in self._script.wrappers:
            ruling = self._wrapper(step)
            if ruling and not cited.issuperset(ruling.reasons):
                rulings.append(ruling)
        if any(ruling.verdict != "allow" for ruling in rulings):
            return self._refusals.without_repeats(rulings)
        return rulings or [Ruling(Facet("execute", self._script.text), "allow", (_STEERS,))]

    def _command(self, step: Step) -> Ruling:
        command, facet = step.command, Facet("execute", step.command.text)
        risks = () if step.allows or step.is_narrow else step.risks
        kind = "inspection" if step.inspects or step.activates else "execute"
        fallback = self._policy.fallbacks["risky" if risks else kind]
        deciding = strictest([*step.stops, *step.allows], fallback)
        if deciding and deciding[0].verdict != "allow":
            return self._refusals.stopped(facet, deciding, command)
        if step.templates or deciding:
            return Ruling(facet, "allow", tuple(each.why for each in step.templates or deciding))
        if fallback.verdict == "allow":
            return Ruling(facet, "allow", (fallback.why,))
        if step.activates and self._has_program:
            return Ruling(facet, "allow", (_ACTIVATES,))
        return self._refusals.unmatched(step, fallback, risks)

    def _wrapper(self, step: Step) -> Ruling | None:
        """An outer spelling needs no permission of its own, but may be stopped."""
        facet = Facet("execute", step.command.text)
        risks = step.risks if self._script.opaque else ()  # Otherwise the command inside answers for them.
        fallback = self._policy.fallbacks["risky" if risks else "execute"]
        if deciding := strictest(step.stops, fallback):
            return self._refusals.stopped(facet, deciding)
        return self._refusals.whole(facet, fallback, [rule.why for rule in risks]) if risks else None

    def _opaque(self) -> Ruling:
        facet, fallback = Facet("execute", self._script.text), self._policy.fallbacks["execute"]
        why = Reason("built-in", f"No allow rule can match the script. {self._script.opaque}")
        if fallback.verdict == "allow":
            return Ruling(facet, "allow", (fallback.why, why))
        return self._refusals.whole(facet, fallback, [why])
