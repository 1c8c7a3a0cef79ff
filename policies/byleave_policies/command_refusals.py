"""The rulings on commands that are not allowed, each with its fix and the scopes that a yes could grant."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from byleave_policies import wider
from byleave_policies.any_text import with_any_text
from byleave_policies.fixes import fix_for, granting, is_expected
from byleave_policies.model import ALL_EDITS, LOCAL_GIT, Facet, Reason, Resolve, Ruling, Scope
from byleave_policies.policy import Policy
from byleave_policies.quoting import quote
from byleave_policies.rules import Fallback, Rule
from byleave_policies.shell.model import Command, Word
from byleave_policies.shell.words import spell
from byleave_policies.steps import Script, Step

_MOST_ALIKE = 8
_UNKNOWN_WORD = (
    "No allow rule can match a word that is not known in advance: `{}` comes from a variable, a substitution "
    "or another command. Write the value out."
)


class CommandRefusals:
    def __init__(self, policy: Policy, script: Script, resolve: Resolve) -> None:
        self._policy, self._why_opaque, self._resolve = policy, script.opaque, resolve
        tool, folder = script.request.tool, self._folder(script.request.cwd)
        self._whole = Scope("execute", "command", script.text, "exact", tool, folder)
        self._activates = any(step.activates for step in script.steps)
        self._writes_only_files = script.written is not None and wider.are_edits(policy, script.written)
        # Where a command's own text does not say all that it does, only the whole script can be granted.
        self._only_whole = bool(script.opaque) or any(step.stops for step in script.wrappers)

    def unmatched(self, step: Step, fallback: Fallback, risks: Sequence[Rule]) -> Ruling:
        """A command that no rule decides."""
        command, facet = step.command, Facet("execute", step.command.text)
        scope = self._exact(command)
        if step.audited and not step.beside_a_write and not risks:
            scope = Scope("execute", "command", step.audited.scope, "template")
        unknown = (_UNKNOWN_WORD.format(w.text[:80]) for w in command.words if w.kind == "unknown")
        doubt = command.doubt or ("" if self._why_opaque else next(unknown, ""))
        doubts = [Reason("built-in", doubt)] if doubt else []
        ruling = self._fell(facet, fallback, [*(rule.why for rule in risks), *doubts], scope, command)
        return replace(ruling, wider=tuple(self._wider(step))) if ruling.verdict == "ask" else ruling

    def whole(self, facet: Facet, fallback: Fallback, first: Sequence[Reason]) -> Ruling:
        """What no rule decides, and only the whole script can be granted."""
        return self._fell(facet, fallback, first, self._whole, None)

    def without_repeats(self, rulings: Sequence[Ruling]) -> list[Ruling]:
        """A few of the refusals that stand or fall together are enough for a question, or a denial."""
        seen, kept = Counter[object](), []
        for ruling in rulings:
            seen[key := (ruling.scope or ruling.reasons, ruling.wider, ruling.expected)] += 1
            if ruling.verdict == "allow" or seen[key] <= _MOST_ALIKE:
                kept.append(ruling)
        return kept

    def stopped(self, facet: Facet, deciding: Sequence[Rule], command: Command | None = None) -> Ruling:
        """By deny or ask rules. With no `command`, a yes is for the whole script."""
        scope = self._exact(command) if command else self._whole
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

    def _wider(self, step: Step) -> Iterator[Scope]:
        command = step.command
        if self._needs_whole(command):
            return
        if shape := with_any_text(command):
            yield Scope("execute", "command", shape, "program", cwd=self._folder(command.cwd))
        # These two grants let no code of the project run, and an `activate` file is such code.
        if step.risks or self._activates:
            return
        if wider.is_local_git(self._policy, command, self._resolve):
            yield LOCAL_GIT
        is_edit = (step.beside_a_write and step.only_looks) or command.group == "edits"
        if is_edit and self._writes_only_files:
            yield ALL_EDITS

    def _needs_whole(self, command: Command) -> bool:
        unknown = command.cwd is None or any(word.kind == "unknown" for word in command.words)
        return bool(self._only_whole or unknown or command.doubt)

    def _exact(self, command: Command) -> Scope:
        if self._needs_whole(command):
            return self._whole
        return replace(self._whole, resource=command.text, cwd=self._folder(command.cwd))

    def _folder(self, cwd: str | None) -> str:
        return "" if not cwd or cwd == self._policy.place.workspace else self._policy.name_of(cwd)


@lru_cache(maxsize=1)
def _for_any_tool(scope: Scope) -> str:
    """Kept, since a long script's commands may all have the whole script for their scope."""
    return granting(replace(scope, tool=""))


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
