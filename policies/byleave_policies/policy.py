"""The merged layers, and the ruling on one path, host or tool. It keeps no session's state."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from byleave_policies import hosts
from byleave_policies.ceiling import Ceiling
from byleave_policies.globs import Globs, anchor, escape
from byleave_policies.grants import Grants
from byleave_policies.model import (
    OF_A_REQUEST,
    PUBLISH,
    Facet,
    Guard,
    Nature,
    PathMatches,
    Place,
    Reason,
    Request,
    Resolve,
    Ruling,
    Scope,
    Verdict,
)
from byleave_policies.path_rules import PathIndex, PathRules, Spares, inside
from byleave_policies.rules import (
    LOGINS,
    Budget,
    Credential,
    Document,
    Environment,
    Fallback,
    Limits,
    Rule,
    Template,
)
from byleave_policies.shell.model import Analysis, CommandPatterns

if TYPE_CHECKING:
    from byleave_policies.request_rules import RequestRules

_READABLE = Fallback(
    "allow", Reason("built-in", "The workspace, system folders and toolchains are readable.")
)
_SCRATCH = Fallback("allow", Reason("built-in", "It lies in the session's own scratch space."))
_REVEALED = Fallback("allow", Reason("built-in", "The policy reveals it."))
_OUR_TOOL = Fallback("allow", Reason("built-in", "A built-in tool is judged by what it touches."))
_NO_LOGIN = Fallback("deny", Reason("built-in", "A login is used only where a rule names it."))
_PUBLISHED = Reason("built-in", "Every program and user of this machine can reach a published port.")


Analyse = Callable[[Request, str, str, CommandPatterns, PathMatches], Analysis]
"""Gives the analysis of a request's command, for a working folder and a home, with what matches it."""


class Policy(Struct, eq=False, dict=True, kw_only=True):
    """`load.merging` makes one. Its fields are plain data, so that another process can do that."""

    place: Place
    documents: tuple[Document, ...]
    """Lowest first. Of a preset's, only the names are kept."""
    files: tuple[str, ...]
    warnings: tuple[str, ...]
    preset: str
    cell: str
    fallbacks: dict[str, Fallback]
    rules: tuple[Rule, ...]
    risky: tuple[Rule, ...]
    templates: tuple[Template, ...]
    grants: tuple[Scope, ...]
    reveal: tuple[str, ...]
    limits: Limits
    budget: Budget
    publish: tuple[int, ...]
    hosts: dict[str, str]
    credentials: tuple[Credential, ...]
    environment: Environment
    checks: dict[str, tuple[str, ...]]
    waive: tuple[str, ...]
    home_workspace: bool
    is_unasked_task: bool
    uses_package_indexes: bool
    package_indexes: tuple[str, ...]
    path_index: PathIndex
    secret_names: str
    """A regular expression, found in each lower-case name that a rule hides, and in some others."""
    guarded_fragments: tuple[str, str]
    """Two regular expressions, for lower-case text, by which a cell knows when to ask.

    A guarded path has a match of the first in its name or of the second anywhere, or lies in a guarded
    folder.
    """
    origin: "Policy | None"

    def __post_init__(self) -> None:
        self.analyse: Analyse | None = None
        """Set by a broker that has commands parsed in another process."""
        self.ceiling = ceiling_of(self.documents, self.place, self.package_indexes)
        self._most_seconds = self.ceiling.most("limits", "timeout_secs")
        self.granted = Grants(self.grants)
        self.paths = PathRules(self.path_index, self.rules, self.place)
        self.other_names = self.paths.other_names
        self._project = tuple(f"{folder}/" for folder in self.place.project)
        self._readable = (*self._project, *(f"{folder}/" for folder in self.place.readable))

    def look_into_files(self, spares: Spares) -> None:
        """Until then, every file with a secret's name is one."""
        self.paths.spares = self.at_origin.paths.spares = spares

    @property
    def at_origin(self) -> "Policy":
        """The same rules in the folder that a task is a copy of, where nothing is put off."""
        return self.origin or self

    def _of(self, nature: Nature) -> list[Rule]:
        return [rule for rule in self.rules if rule.nature == nature]

    def seconds_for(self, asked: float | None) -> float:
        """A call may ask for more time than the policy's usual limit, but not for more than a ceiling's."""
        return min(asked or self.limits.timeout_secs, self._most_seconds)

    # Paths

    def in_project(self, path: str) -> bool:
        return f"{path}/".startswith(self._project)

    def name_of(self, path: str) -> str:
        """A path as a scope names it: relative in the workspace, so that it fits any checkout."""
        workspace, home = self.place.workspace, self.place.home
        if inside(path, workspace):
            name = path[len(workspace) + 1 :] or "."
            return f"{workspace}/{name}" if name.partition("/")[0] == "~" else name
        return f"~{path[len(home) :]}" if home != "/" and inside(path, home) else path

    def glob_of(self, path: str) -> str:
        """The glob that a rule would name just this path with."""
        name = self.name_of(path)
        return "~" + escape(name[1:]) if name.partition("/")[0] == "~" else escape(name)

    def guard(self, path: str, is_dir: bool) -> Guard | None:
        return self.paths.at(path, is_dir).guard

    def is_open(self, folder: str) -> bool:
        """Whether no rule covers all that is in `folder`."""
        return self.guard(folder, True) is None

    def guarded_folders(self) -> tuple[str, ...]:
        """For each glob of what is masked, the path before its first wildcard."""
        return tuple(glob.path or glob.fixed or "/" for glob in self.paths.masking)

    @cached_property
    def homes_of_secrets(self) -> set[str]:
        """The paths at which, or directly in which, masked files usually lie."""
        anywhere = (re.fullmatch(r"/\*\*(/[^*?[]+/[^*?[]+)", r.match) for r in self.rules if r.secret)
        in_home = (self.place.home + found[1] for found in anywhere if found)
        return {self.place.home, *in_home, *self.guarded_folders()} - {"/"}

    def stand_in(self, path: str) -> Rule | None:
        """The rule by which a masked file reads as a stand-in, and not as an error."""
        return self.paths.at(path).stand_in

    def doubtful(self, path: str) -> tuple[Rule, ...]:
        """The built-in secrets that a file's name matches. Its guard can change with its content."""
        return self.paths.by_name(path).doubtful

    @property
    def inspections(self) -> int:
        """How often a ruling has depended on a file's content."""
        return self.paths.inspections

    def matches(self, glob: str, path: str) -> bool:
        return bool(_single(glob, self.place).find(path).file)

    def matcher(self, resolve: Resolve) -> PathMatches:
        """As `matches`, for a path in a command, which may still hold `..` and symlinks."""
        return lambda glob, path: self.matches(glob, resolve("read", path).resource)

    def may_reveal(self, path: str) -> bool:
        """Whether nothing but being a secret keeps a path from being read."""
        return all(rule.secret or rule.verdict == "allow" for rule in self.paths.at(path).read)

    def forbids_new(self, path: str) -> Ruling | None:
        """The ruling against a path that a job made. A new secret is only masked."""
        rules = [rule for rule in self.paths.at(path).write if rule.verdict != "allow" and not rule.secret]
        return self._rule_by(Facet("write", path), rules, "") if rules else None

    def _path_rules(self, facet: Facet) -> list[Rule]:
        rules = self._rules_at(facet.resource, facet)
        for path in facet.via:
            rules += [r for r in self._rules_at(path, facet) if r.verdict != "allow" and r not in rules]
        if facet.scratch:
            # The presets' write rules guard what outlasts the session, and nothing here does.
            return [rule for rule in rules if rule.origin != "preset" or rule.nature == "read" or rule.secret]
        return rules

    def _rules_at(self, path: str, facet: Facet) -> list[Rule]:
        found = self.paths.at(path)
        rules = list(found.to(facet.nature))
        if found.revealed:
            if self.in_project(path):
                rules = [rule for rule in rules if rule.stand_in != "editable settings"]
            return [_as_question(rule, "It is a revealed secret.") for rule in rules]
        if not self.in_project(path):
            return rules
        kind = found.stand_in and found.stand_in.stand_in
        if facet.in_cell and (kind == "editable settings" or (kind == "settings" and facet.nature == "read")):
            return [rule for rule in rules if not rule.secret]  # The call gets the stand-in.
        if facet.nature == "write" and facet.absent and self.guard(path.rpartition("/")[0], True) != "mask":
            return [_as_question(rule, "It would be a new secret file.") for rule in rules]
        return rules

    # Hosts

    def against_publishing(self, port: int) -> list[Rule]:
        return [rule for rule in self.matching(Facet("tool", f"{PUBLISH}{port}")) if rule.verdict == "deny"]

    def host_patterns(self, written: Iterable[str]) -> tuple[str, ...]:
        groups = (self.package_indexes if each == hosts.PACKAGE_INDEXES else (each,) for each in written)
        return tuple(dict.fromkeys(pattern for group in groups for pattern in group))

    @cached_property
    def _host_rules(self) -> dict[str, list[Rule]]:
        index: dict[str, list[Rule]] = {}
        for rule in self._of("network"):
            for pattern in self.host_patterns([rule.match]):
                index.setdefault(pattern, []).append(rule)
        return index

    def names_host(self, resource: str) -> bool:
        """Whether an allow rule names this very host and port, as a private address needs."""
        rules = (rule for pattern in hosts.naming(resource) for rule in self._host_rules.get(pattern, ()))
        return any(rule.verdict == "allow" for rule in rules)

    def _network_rules(self, resource: str) -> list[Rule]:
        rules = [rule for pattern in hosts.covering(resource) for rule in self._host_rules.get(pattern, ())]
        rules += self.ceiling.against_host(resource)
        special = hosts.is_local(resource) or (self.requests and self.requests.is_side_door(resource))
        if rules and special and not self.names_host(resource):
            return [rule for rule in rules if rule.verdict != "allow"]
        return rules

    @cached_property
    def requests(self) -> "RequestRules | None":
        """The rules on requests and pushes, if there are any."""
        rules = [rule for rule in self.rules if rule.nature in OF_A_REQUEST]
        granted = [scope for scope in self.granted.scopes if scope.nature in OF_A_REQUEST]
        if not (rules or granted):
            return None
        from byleave_policies.request_rules import RequestRules

        return RequestRules(rules, granted)

    @property
    def logins(self) -> list[str]:
        """Those that are allowed or asked about. No other is even read."""
        return [name for name in LOGINS if self.verdict(Facet("login", name)) != "deny"]

    def settle(self, host: Ruling, others: Sequence[Ruling], grants: Grants) -> list[Ruling]:
        """The rulings that count for a request, of that on its host and its `others`."""
        if not self.requests:
            return [host, *(each for each in others if each.facet.nature not in OF_A_REQUEST)]
        return self.requests.settle(host, others, self.is_fallback, (*grants.scopes, *self.granted.scopes))

    @cached_property
    def names_a_device(self) -> bool:
        return any(each.nature == "device" for each in self.granted.scopes) or bool(self._of("device"))

    # Commands

    @cached_property
    def stopping(self) -> list[Rule]:
        return [rule for rule in self._of("execute") if rule.verdict != "allow"]

    @cached_property
    def allowing(self) -> list[Rule]:
        return [rule for rule in self._of("execute") if rule.verdict == "allow"]

    @cached_property
    def command_patterns(self) -> CommandPatterns:
        lists = (self.stopping, self.risky, self.allowing, self.templates)
        return CommandPatterns(*(tuple(each.pattern for each in listed) for listed in lists))

    # Rulings

    def rule(self, facet: Facet, tool: str = "") -> Ruling:
        """The ruling on a path, host or tool, before any grant. `tool` goes into a path's scope."""
        return self._rule_by(facet, self.matching(facet), tool)

    def verdict(self, facet: Facet) -> Verdict:
        """Of `rule`, for a caller that needs no reasons or fix."""
        fallback = self._fallback(facet)
        deciding = strictest(self.matching(facet), fallback)
        return deciding[0].verdict if deciding else fallback.verdict

    def matching(self, facet: Facet) -> list[Rule]:
        """Every rule that applies to a path, host or tool, whether or not it decides."""
        if facet.nature == "execute":
            raise ValueError("A command is judged with the rest of its script.")
        if facet.nature == "network":
            return self._network_rules(facet.resource)
        if facet.nature in OF_A_REQUEST:
            return self.requests.matching(facet) if self.requests else []
        if facet.nature == "login":
            named = [rule for rule in self._of("login") if rule.match in (facet.resource, "*")]
            return named + self.ceiling.against_login(facet.resource)
        if facet.nature == "device":
            from byleave_policies import devices

            named = [rule for rule in self._of("device") if devices.matches(rule.match, facet.resource)]
            return named + self.ceiling.against_device(facet.resource) + devices.never_given(facet.resource)
        if facet.nature == "tool":
            (exact, wild), name = self._tool_rules, facet.resource
            return exact.get(name, []) + [rule for rule in wild if fnmatch.fnmatchcase(name, rule.match)]
        return self._path_rules(facet)

    @cached_property
    def _tool_rules(self) -> tuple[dict[str, list[Rule]], list[Rule]]:
        exact: dict[str, list[Rule]] = {}
        wild: list[Rule] = []
        for rule in self._of("tool"):
            (wild if set(rule.match) & set("*?[") else exact.setdefault(rule.match, [])).append(rule)
        return exact, wild

    def is_fallback(self, ruling: Ruling) -> bool:
        """Whether the preset decided because no rule did."""
        return any(fallback.why in ruling.reasons for fallback in self.fallbacks.values())

    def _fallback(self, facet: Facet) -> Fallback:
        if facet.nature == "tool" and facet.resource.startswith(PUBLISH):
            return Fallback(self.fallbacks["network"].verdict, _PUBLISHED)
        if facet.nature == "tool":
            return self.fallbacks["tool"] if ":" in facet.resource else _OUR_TOOL
        if facet.nature in ("network", *OF_A_REQUEST):
            return self.fallbacks["network"]
        if facet.nature == "login":
            return _NO_LOGIN
        if facet.nature == "device":
            return self.fallbacks["outside"]
        if facet.scratch:
            return _SCRATCH
        if facet.nature == "write":
            return self.fallbacks["write" if self.in_project(facet.resource) else "outside"]
        if f"{facet.resource}/".startswith(self._readable):
            return _READABLE
        return _REVEALED if self.paths.at(facet.resource).revealed else self.fallbacks["outside"]

    def _rule_by(self, facet: Facet, rules: Sequence[Rule], tool: str) -> Ruling:
        fallback = self._fallback(facet)
        deciding = strictest(rules, fallback)
        verdict = deciding[0].verdict if deciding else fallback.verdict
        reasons = tuple(dict.fromkeys(rule.why for rule in deciding)) or (fallback.why,)
        if verdict == "allow":
            return Ruling(facet, verdict, reasons)
        from byleave_policies.fixes import refusal

        return refusal(self, Ruling(facet, verdict, reasons), deciding, tool)


def ceiling_of(documents: Sequence[Document], place: Place, indexes: Sequence[str]) -> Ceiling:
    if not any(each.origin == "ceiling" for each in documents):
        return Ceiling(documents)
    from byleave_policies.holding import Holding

    return Holding(documents, place, indexes)


def _as_question(rule: Rule, why: str) -> Rule:
    """A secret may be written with leave if nothing unseen would be lost. Other rules stay as they are."""
    if not rule.secret:
        return rule
    return replace(rule, verdict="ask", nature="write", reason=f"{why} {rule.reason}")


def strictest(rules: Sequence[Rule], fallback: Fallback) -> list[Rule]:
    """Any deny, else any ask, else any allow. None leaves it to the fallback."""
    if fallback.verdict == "deny" and not any(rule.trusted for rule in rules):
        # An ask in a file that nobody has trusted must not turn a refusal into a question.
        rules = [rule for rule in rules if rule.verdict == "deny"]
    for verdict in ("deny", "ask", "allow"):
        if found := [rule for rule in rules if rule.verdict == verdict]:
            return sorted(found, key=lambda rule: rule.origin == "preset")
    return []


@lru_cache(maxsize=4096)
def _single(glob: str, place: Place) -> Globs[bool]:
    return Globs([(anchor(glob, place), True, False)])
