"""The commands of a script, each with the rules and templates that match it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from byleave_policies.model import Facet, Request
from byleave_policies.policy import Policy
from byleave_policies.rules import Rule, Template
from byleave_policies.shell.model import Analysis, Audited, Command, Word
from byleave_policies.shell.words import spell


class Step(Struct, frozen=True):
    """One command, with what the policy and the audited templates say of it."""

    command: Command
    stops: Sequence[Rule]
    risks: Sequence[Rule]
    allows: Sequence[Rule] = ()
    templates: Sequence[Template] = ()
    audited: Audited | None = None
    beside_a_write: bool = False
    """The script writes, so the command has more authority than its audit assumes."""
    activates: bool = False
    """It activates the virtual environment at the top of the workspace."""

    @property
    def inspects(self) -> bool:
        return self.audited is not None and self.audited.read_only and not self.beside_a_write

    @property
    def only_looks(self) -> bool:
        """Whether it would change nothing even in a cell that could."""
        if not self.audited or not self.audited.read_only or self.audited.loads_code:
            return False
        return all(word.kind == "literal" for word in self.command.words)

    @property
    def is_narrow(self) -> bool:
        return bool(self.templates) or self.inspects or self.activates


class Script(Struct, frozen=True):
    """All the commands of one call."""

    request: Request
    opaque: str
    """Why it could not be read in full."""
    steps: Sequence[Step]
    wrappers: Sequence[Step]
    written: Sequence[Facet] | None
    """The paths that it writes, or None if it names too many to tell."""

    @property
    def text(self) -> str:
        request = self.request
        if request.script is not None:
            return request.script.strip(" \t\n")
        variables = [f"{name}={value}" for name, value in request.env]
        return " | ".join(
            spell(map(Word, [*variables, *argv])) for argv in (request.argv or (), *request.pipe)
        )


def find_steps(policy: Policy, analysis: Analysis) -> tuple[list[Step], list[Step]]:
    """The commands and their wrappers. Only a command of a script that was read in full can be allowed."""

    def stopped(command: Command) -> Step:
        found = command.matched
        return Step(
            command, [policy.stopping[n] for n in found.stops], [policy.risky[n] for n in found.risks]
        )

    def judged(command: Command) -> Step:
        return replace(
            stopped(command),
            allows=[policy.allowing[n] for n in command.matched.allows],
            templates=[policy.templates[n] for n in command.matched.templates],
            audited=command.audited,
            activates=command.activates == policy.place.workspace,
        )

    commands = map(stopped if analysis.opaque else judged, analysis.commands)
    return list(commands), list(map(stopped, analysis.wrappers))


def without_inspection(steps: Sequence[Step]) -> list[Step]:
    """For a script that writes, as `ls > listing` does: no command of it merely inspects."""
    return [replace(step, beside_a_write=True) if step.inspects else step for step in steps]
