"""A skill's duties.toml: its triggers, checklist and constraints. No key of it can permit anything."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from byleave_agent.rules.schema import Invalid, check, list_of, one_of, table, text

VERSION = 1
_WORDS = list_of(text(200), 100)
_ITEM = table(
    {"id": text(40), "text": text(300), "evidence": one_of("fails", "passes", "changed", "read")},
    {"command": text(2000), "same_as": text(40), "paths": _WORDS},
)
_CONSTRAINT = table(
    {"until": text(40)},
    {"changes": {"type": "boolean"}, "except": _WORDS, "tools": _WORDS, "commands": _WORDS},
)
_FILE = table(
    {"version": {"type": "integer", "enum": [VERSION]}},
    {"triggers": _WORDS, "checklist": list_of(_ITEM, 50), "constraints": list_of(_CONSTRAINT, 50)},
)


def matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern with no slash is for any name on the path. One with a slash starts at the workspace."""
    for pattern in (each.rstrip("/") for each in patterns):
        if "/" in pattern:
            start = pattern.removeprefix("./").lstrip("/")
            found = fnmatchcase(path, start) or fnmatchcase(path, f"{start}/*")
        else:
            found = any(fnmatchcase(name, pattern) for name in path.split("/"))
        if found:
            return True
    return False


def says(text: str, phrases: Sequence[str]) -> bool:
    """Whether `text` holds one of the phrases as whole words, in any case."""
    spelled = (r"\s+".join(map(re.escape, phrase.split())) for phrase in phrases)
    return any(re.search(rf"(?<!\w){each}(?!\w)", text, re.I) for each in spelled)


@dataclass(frozen=True)
class Item:
    id: str
    text: str
    evidence: str
    command: str = ""
    same_as: str = ""
    paths: Sequence[str] = ()

    @property
    def is_of_a_command(self) -> bool:
        return self.evidence in ("fails", "passes")

    @property
    def is_to_be_named(self) -> bool:
        """Whether the model chooses the command."""
        return self.is_of_a_command and not (self.command or self.same_as)

    def wanted(self) -> str:
        if not self.is_of_a_command:
            return f"{' or '.join(self.paths)} is {self.evidence}"
        which = f"`{self.command}`" if self.command else "a command that the model names"
        when = " after the last change" if self.evidence == "passes" else ""
        return f"{f'the command of `{self.same_as}`' if self.same_as else which} {self.evidence}{when}"


@dataclass(frozen=True)
class Constraint:
    until: str
    changes: bool = False
    exempt: Sequence[str] = ()
    tools: Sequence[str] = ()
    commands: Sequence[str] = ()

    def __str__(self) -> str:
        changes = "changes to files" + (f" other than {', '.join(self.exempt)}" if self.exempt else "")
        refused = [changes] * self.changes + [f"`{each}`" for each in (*self.tools, *self.commands)]
        return f"refuses {'; '.join(refused)} until `{self.until}` has its evidence"


@dataclass(frozen=True)
class SkillDuties:
    triggers: Sequence[str] = ()
    checklist: Sequence[Item] = ()
    constraints: Sequence[Constraint] = ()

    def described(self) -> Iterator[str]:
        if self.triggers:
            yield f"applies when a prompt says: {', '.join(self.triggers)}"
        yield from (f"wants `{item.id}`: {item.text} Evidence: {item.wanted()}" for item in self.checklist)
        yield from map(str, self.constraints)


def parse_duties(source: str) -> SkillDuties:
    """Raises Invalid."""
    if not source.strip():
        return SkillDuties()
    try:
        values = tomllib.loads(source)
        check(_FILE, values)
        checklist = [Item(**each) for each in values.get("checklist", ())]
        constraints = [
            Constraint(exempt=each.pop("except", ()), **each) for each in values.get("constraints", ())
        ]
        _check_sense(checklist, constraints)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError, Invalid) as error:
        raise Invalid(f"duties.toml: {error}") from None
    return SkillDuties(values.get("triggers", ()), checklist, constraints)


def _check_sense(checklist: list[Item], constraints: list[Constraint]) -> None:
    earlier: dict[str, Item] = {}
    for item in checklist:
        if item.id in earlier or not re.fullmatch(r"[\w.-]+", item.id):
            raise Invalid(f"the id `{item.id}` must be one word, which no other item has")
        if (
            item.is_of_a_command == bool(item.paths)
            or sum(map(bool, (item.command, item.same_as, item.paths))) > 1
        ):
            takes = "at most one of `command` and `same_as`" if item.is_of_a_command else "`paths` alone"
            raise Invalid(f"with evidence `{item.evidence}`, `{item.id}` takes {takes}")
        if item.same_as and not (item.same_as in earlier and earlier[item.same_as].is_of_a_command):
            raise Invalid(f"`same_as` of `{item.id}` must name an earlier item about a command")
        earlier[item.id] = item
    for constraint in constraints:
        if constraint.until not in earlier:
            raise Invalid(f"a constraint waits for `{constraint.until}`, which is not in the checklist")
        if not (constraint.changes or constraint.tools or constraint.commands):
            raise Invalid("a constraint needs `changes = true`, `tools` or `commands`")
