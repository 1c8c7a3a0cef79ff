"""The rulings on the commands of a script, before any grant, and what each command may then do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from byleave_policies.load import scopes
from byleave_policies.load.toml_source import quote
from byleave_policies.model import Facet, Reason, Request, Ruling, Scope
from byleave_policies.patterns import PathMatches
from byleave_policies.policy import Policy, fix_for, is_expected, strictest
from byleave_policies.rules import Fallback, Rule, Template
from byleave_policies.shell.model import Analysis, Audited, Command, Word
from byleave_policies.shell.words import spell

_MOST_ALIKE = 8
_STEERS = Reason("built-in", "The script starts no program.")
_UNKNOWN_WORD = (
    "No allow rule can match a word that is not known in advance: `{}` comes from a variable, a substitution "
    "or another command. Write the value out."
)


@dataclass(frozen=True, slots=True)
class Step:
    """One command, with what the policy and the audited templates say of it."""

    command: Command
    stops: Sequence[Rule]
    risks: Sequence[Rule]
    allows: Sequence[Rule] = ()
    templates: Sequence[Template] = ()
    audited: Audited | None = None

    @property
    def inspects(self) -> bool:
        return self.audited is not None and self.audited.read_only

    @property
    def is_narrow(self) -> bool:
        return bool(self.templates) or self.inspects


def find_steps(policy: Policy, analysis: Analysis, matches: PathMatches) -> tuple[list[Step], list[Step]]:
    """The commands and their wrappers. Only a command of a script that was read in full can be allowed."""

    def stopped(command: Command) -> Step:
        stops, risks = (
            list(
                dict.fromkeys(
                    rule for each in (command, *command.guesses) for rule in rules.find(each, matches)
                )
            )
            for rules in (policy.stopping, policy.risky)
        )
        return Step(command, stops, risks)

    def judged(command: Command) -> Step:
        allows, templates = policy.allowing.find(command, matches), policy.templated.find(command, matches)
        return Step(command, (step := stopped(command)).stops, step.risks, allows, templates, command.audited)

    commands = map(stopped if analysis.opaque else judged, dict.fromkeys(analysis.commands))
    return list(commands), list(map(stopped, dict.fromkeys(analysis.wrappers)))


def without_inspection(steps: Sequence[Step]) -> list[Step]:
    """For a script that writes, as `ls > listing` does: no command of it merely inspects."""
    return [replace(step, audited=None) if step.inspects else step for step in steps]


class CommandRulings:
    def __init__(
        self, policy: Policy, request: Request, opaque: str, steps: Sequence[Step], wrappers: Sequence[Step]
    ) -> None:
        self._policy, self._why_opaque, self._steps, self._wrappers = policy, opaque, steps, wrappers
        self._whole = Scope(
            "execute", "command", _text(request), "exact", request.tool, self._folder(request.cwd)
        )
        # Where a command's own text does not say all that it does, only the whole script can be granted.
        self._only_whole = bool(opaque) or any(step.stops for step in self._wrappers)

    def all(self) -> list[Ruling]:
        rulings = [self._command(step) for step in self._steps]
        if self._why_opaque:
            rulings = [each for each in rulings if each.reasons != (self._policy.fallbacks["execute"].why,)]
            rulings.append(self._opaque())
        cited = {reason for ruling in rulings for reason in ruling.reasons}
        for step in self._wrappers:
            ruling = self._wrapper(step)
            if ruling and not cited.issuperset(ruling.reasons):
                rulings.append(ruling)
        return _without_repeats(rulings) or [
            Ruling(Facet("execute", self._whole.resource), "allow", (_STEERS,))
        ]

    def _command(self, step: Step) -> Ruling:
        command, facet = step.command, Facet("execute", step.command.text)
        risks = () if step.allows or step.is_narrow else step.risks
        fallback = self._policy.fallbacks["risky" if risks else "inspection" if step.inspects else "execute"]
        deciding = strictest([*step.stops, *step.allows], fallback)
        if deciding and deciding[0].verdict != "allow":
            return self._stopped(facet, deciding, self._exact(command))
        if step.templates or deciding:
            return Ruling(facet, "allow", tuple(each.why for each in step.templates or deciding))
        if fallback.verdict == "allow":
            return Ruling(facet, "allow", (fallback.why,))
        scope = self._exact(command)
        if step.audited and not risks:
            scope = Scope("execute", "command", step.audited.scope, "template")
        unknown = (_UNKNOWN_WORD.format(w.text[:80]) for w in command.words if w.kind == "unknown")
        doubt = command.doubt or ("" if self._why_opaque else next(unknown, ""))
        doubts = [Reason("built-in", doubt)] if doubt else []
        return self._fell(facet, fallback, [*(rule.why for rule in risks), *doubts], scope, command)

    def _wrapper(self, step: Step) -> Ruling | None:
        """An outer spelling needs no permission of its own, but may be stopped."""
        facet = Facet("execute", step.command.text)
        risks = step.risks if self._why_opaque else ()  # Otherwise the command inside answers for them.
        fallback = self._policy.fallbacks["risky" if risks else "execute"]
        if deciding := strictest(step.stops, fallback):
            return self._stopped(facet, deciding, self._whole)
        return self._fell(facet, fallback, [rule.why for rule in risks], self._whole, None) if risks else None

    def _opaque(self) -> Ruling:
        facet, fallback = Facet("execute", self._whole.resource), self._policy.fallbacks["execute"]
        why = Reason("built-in", f"No allow rule can match the script. {self._why_opaque}")
        if fallback.verdict == "allow":
            return Ruling(facet, "allow", (fallback.why, why))
        return self._fell(facet, fallback, [why], self._whole, None)

    def _stopped(self, facet: Facet, deciding: Sequence[Rule], scope: Scope) -> Ruling:
        verdict, reasons = deciding[0].verdict, tuple(dict.fromkeys(rule.why for rule in deciding))
        fix = _for_any_tool(scope) if verdict == "ask" else fix_for(deciding, scope)
        return Ruling(
            facet, verdict, reasons, fix, is_expected(deciding), scope if verdict == "ask" else None
        )

    def _fell(
        self, facet: Facet, fallback: Fallback, first: Sequence[Reason], scope: Scope, command: Command | None
    ) -> Ruling:
        if command and not self._why_opaque and (pattern := pattern_for(command)):
            fix = f"[allow] execute = [{quote(pattern)}]"
        elif fallback.verdict == "ask":
            fix = _for_any_tool(scope)
        else:
            fix = "Write the command out plainly, and allow it with [allow] execute."
        reasons = tuple(dict.fromkeys([*first, fallback.why]))
        return Ruling(
            facet, fallback.verdict, reasons, fix, scope=scope if fallback.verdict == "ask" else None
        )

    def _exact(self, command: Command) -> Scope:
        unknown = command.cwd is None or any(word.kind == "unknown" for word in command.words)
        if self._only_whole or unknown or command.doubt:
            return self._whole
        return replace(self._whole, resource=command.text, cwd=self._folder(command.cwd))

    def _folder(self, cwd: str | None) -> str:
        return "" if not cwd or cwd == self._policy.place.workspace else self._policy.name_of(cwd)


@lru_cache(maxsize=1)
def _for_any_tool(scope: Scope) -> str:
    """Kept, since a long script's commands may all have the whole script for their scope."""
    return f"[grant] execute = [{scopes.entry(replace(scope, tool=''))}]"


def _without_repeats(rulings: Sequence[Ruling]) -> list[Ruling]:
    """A few of the refusals that stand or fall together are enough for a question, or a denial."""
    seen, kept = Counter[object](), []
    for ruling in rulings:
        seen[key := (ruling.scope or ruling.reasons, ruling.expected)] += 1
        if ruling.verdict == "allow" or seen[key] <= _MOST_ALIKE:
            kept.append(ruling)
    return kept


def pattern_for(command: Command) -> str:
    """The narrowest allow pattern for a command, or nothing if no pattern can allow it."""
    words = command.words
    if command.doubt or any(word.kind == "unknown" or word.text == "*" for word in words):
        return ""
    texts = [
        "*".join(spell([Word(piece)]) if piece else "" for piece in word.text.split("*"))
        if word.kind == "glob"
        else spell([word])
        for word in words
    ]
    if any(word.kind == "glob" and "*" not in word.text for word in words):
        return ""
    return " ".join(texts)


def _text(request: Request) -> str:
    if request.script is not None:
        return request.script.strip(" \t\n")
    return spell(map(Word, [*(f"{name}={value}" for name, value in request.env), *(request.argv or ())]))
