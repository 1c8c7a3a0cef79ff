"""The decision on a whole call, and the authority that goes with it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from byleave_policies import hosts
from byleave_policies.commands import CommandRulings
from byleave_policies.git_writes import git_writes
from byleave_policies.grants import Grants
from byleave_policies.model import OF_A_REQUEST, Authority, Decision, Facet, Reason, Request, Resolve, Ruling
from byleave_policies.policy import Policy
from byleave_policies.rules import VERDICTS, Template
from byleave_policies.shell.model import Analysis, PathUse
from byleave_policies.steps import Script, Step, find_steps, without_inspection

MAX_PATHS = 2000
"""Of those that one script names. The cell still refuses the others what they may not do."""

_LONGEST_DESCRIPTION = 200
_MOST_DESCRIBED = 50


def judge(policy: Policy, request: Request, grants: Grants, resolve: Resolve) -> Decision:
    """Never raises: an error is a denial."""
    try:
        return _judge(policy, request, grants, resolve)
    except Exception as error:
        why = Reason("built-in", f"The call could not be judged. {type(error).__name__}: {error}")
        ruling = Ruling(Facet("tool", request.tool), "deny", (why,), "Make the call in a simpler form.")
        return Decision("deny", (ruling,), Authority())


def _judge(policy: Policy, request: Request, grants: Grants, resolve: Resolve) -> Decision:
    if request.script is None and request.argv is None:
        rulings = [_on_facet(policy, facet, request) for facet in dict.fromkeys(request.facets)]
        if any(facet.nature in OF_A_REQUEST for facet in request.facets):
            from byleave_policies.answers import for_a_request

            rulings = for_a_request(policy, rulings, request.tool, grants)
        authority, descriptions, local_git = _for_facets(rulings), _describe(policy, rulings), False
    else:
        script = _ScriptJudge(policy, request, resolve)
        (rulings, authority, descriptions), local_git = script.judge(), script.is_staged_local_git()
    tool = policy.rule(Facet("tool", request.tool))
    if not rulings or (tool.verdict != "allow" and tool not in rulings):
        rulings.append(tool)
    if any(ruling.verdict == "ask" for ruling in rulings):
        from byleave_policies.answers import answered

        rulings = answered(policy, rulings, request, grants)
    verdict = min((ruling.verdict for ruling in rulings), key=VERDICTS.index)
    authority = Authority() if verdict == "deny" else authority
    return Decision(
        verdict, tuple(rulings), authority, tuple(descriptions) or (f"use {request.tool}",), local_git
    )


def _on_facet(policy: Policy, facet: Facet, request: Request) -> Ruling:
    """A file tool changes the real file, and would show it. Only a command can work on a stand-in."""
    ruling = policy.rule(facet, request.tool)
    if facet.nature == "write" and ruling.verdict != "deny" and not (facet.absent or request.staged):
        rule = policy.stand_in(facet.resource)
        if rule and policy.in_project(facet.resource):
            return Ruling(facet, "deny", (rule.why,), "Change it with a command, such as `git config`.")
    return ruling


def _for_facets(rulings: Sequence[Ruling]) -> Authority:
    facets = [ruling.facet for ruling in rulings if not ruling.facet.scratch]
    return Authority(
        read=_asked_reads(rulings),
        write=tuple(facet.resource for facet in facets if facet.nature == "write"),
        network=tuple(facet.resource for facet in facets if facet.nature == "network"),
    )


def _asked_reads(rulings: Iterable[Ruling]) -> tuple[str, ...]:
    return _unique(r.facet.resource for r in rulings if r.facet.nature == "read" and r.verdict == "ask")


def _describe(policy: Policy, rulings: Iterable[Ruling]) -> list[str]:
    verbs = {
        "network": "connect to",
        "tool": "use",
        "request": "send",
        "push": "push to",
        "login": "use the login of",
        "device": "use the device",
    }
    return [
        f"{verbs[f.nature]} {f.resource}" if f.nature in verbs else f"{f.nature} {policy.name_of(f.resource)}"
        for f in (ruling.facet for ruling in rulings)
    ]


def _unique(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))


def analyse(request: Request, policy: Policy, resolve: Resolve = Facet) -> Analysis:
    if (examine := policy.analyse) is None:
        # A session of file tools never loads the shell's grammar.
        from byleave_policies import command_rules

        examine = command_rules.examine
    cwd, home = request.cwd or policy.place.workspace, policy.place.home
    return examine(request, cwd, home, policy.command_patterns, policy.matcher(resolve))


class _ScriptJudge:
    """A command or a script. It all runs in one cell, which gets what its most demanding command may have."""

    def __init__(self, policy: Policy, request: Request, resolve: Resolve) -> None:
        self._policy, self._request, self._resolve = policy, request, resolve
        self._analysis = analyse(request, policy, resolve)
        uses = (*git_writes(self._analysis.commands, policy.place), *self._analysis.paths)
        self._named = list(_resolved(uses, resolve))
        steps, self._wrappers = find_steps(policy, self._analysis)
        written = [facet for _, facet in self._named if facet.nature == "write"]
        self._written = written if len(uses) <= MAX_PATHS else None
        self._templates = list(dict.fromkeys(each for step in steps for each in step.templates))
        self._write_globs = _unique(glob for each in self._templates for glob in each.write)
        facets = (*request.facets, *(facet for use, facet in self._named if use.certain))
        writes = any(facet.nature == "write" and not self._templated(facet) for facet in facets)
        self._steps = without_inspection(steps) if writes else steps
        self._narrow = not self._analysis.opaque and all(step.is_narrow for step in self._steps)
        self._reveal = _common_reveal(self._steps)

    def judge(self) -> tuple[list[Ruling], Authority, list[str]]:
        script = Script(self._request, self._analysis.opaque, self._steps, self._wrappers, self._written)
        commands = CommandRulings(self._policy, script, self._resolve).all()
        needed = (self._ruling(facet) for facet in self._request.facets)
        named = (self._named_ruling(use, facet) for use, facet in self._named)
        others = list(dict.fromkeys(ruling for ruling in (*needed, *named) if ruling))
        return commands + others, self._authority(others), [*self._runs(), *_describe(self._policy, others)]

    def is_staged_local_git(self) -> bool:
        if self._workspace != "stage" or self._analysis.opaque or any(use.redirect for use, _ in self._named):
            return False
        from byleave_policies.wider import is_only_local_git

        return is_only_local_git(self._policy, self._steps, self._resolve)

    @property
    def _workspace(self) -> Literal["read", "write", "stage"]:
        if self._narrow or self._policy.cell == "read":
            return "read"
        return "stage" if self._policy.cell == "stage" else "write"

    def _templated(self, facet: Facet) -> bool:
        return any(self._policy.matches(glob, facet.resource) for glob in self._write_globs)

    def _ruling(self, facet: Facet) -> Ruling | None:
        """None for what the script's templates give it anyway."""
        policy = self._policy
        ruling = policy.rule(facet, self._request.tool)
        if ruling.verdict == "allow":
            return None if facet.nature == "write" and self._templated(facet) else ruling
        if facet.nature == "read":
            shown = any(policy.matches(glob, facet.resource) for glob in self._reveal)
            given = shown and all(map(policy.may_reveal, (facet.resource, *facet.via)))
        elif facet.nature == "write":
            given = policy.is_fallback(ruling) and self._templated(facet)
        else:
            given = policy.is_fallback(ruling) and any(
                hosts.covers(p, facet.resource) for p in self._network()
            )
        return None if given else ruling

    def _named_ruling(self, use: PathUse, facet: Facet) -> Ruling | None:
        """The ruling on a path in the script's text, unless permission to run the script covers it."""
        if facet.resource == "/" and facet.nature == "read":
            return None  # The cell's own root.
        if above := self._above_the_workspace(facet):
            return above
        if not use.certain and facet.absent and facet.nature == "read":
            return None
        if (ruling := self._ruling(facet)) is None:
            return None
        in_project = self._policy.in_project(facet.resource)
        unruled = ruling.verdict == "allow" or (in_project and self._policy.is_fallback(ruling))
        if facet.nature == "read" or facet.scratch:
            return None if ruling.verdict == "allow" else ruling
        if use.redirect:
            return None if unruled and in_project and self._workspace == "stage" else ruling
        return None if unruled and (in_project or self._narrow) else ruling

    def _above_the_workspace(self, facet: Facet) -> Ruling | None:
        """A look around, as `ls ..` is. The preset may let it run, with nothing more to see than usual."""
        policy = self._policy
        is_above = facet.nature == "read" and policy.place.workspace.startswith(f"{facet.resource}/")
        if not (is_above and (fallback := policy.fallbacks.get("above"))):
            return None
        if any(rule.origin != "built-in" for rule in policy.matching(facet)):
            return None
        return Ruling(facet, fallback.verdict, (fallback.why,))

    def _network(self) -> tuple[str, ...]:
        return self._policy.host_patterns(_common_network(self._steps))

    def _authority(self, rulings: Sequence[Ruling]) -> Authority:
        policy, workspace = self._policy, self._workspace

        def is_given(ruling: Ruling) -> bool:
            unruled = ruling.verdict == "allow" or policy.is_fallback(ruling)
            return workspace != "read" and unruled and policy.in_project(ruling.facet.resource)

        writes = (r.facet for r in rulings if r.facet.nature == "write" and not is_given(r))
        needed = (ruling.facet.resource for ruling in rulings if ruling.facet.nature == "network")
        return Authority(
            workspace=workspace,
            read=_asked_reads(rulings),
            write=_unique(facet.resource for facet in writes if not facet.scratch),
            write_globs=self._write_globs if self._narrow and policy.cell != "read" else (),
            online=not self._narrow,
            network=_unique((*needed, *self._network())),
            reveal=self._reveal,
            devices=_unique(ruling.facet.resource for ruling in rulings if ruling.facet.nature == "device"),
        )

    def _runs(self) -> Iterator[str]:
        for step in self._steps[:_MOST_DESCRIBED]:
            text, cwd = step.command.text, step.command.cwd
            text = text if len(text) <= _LONGEST_DESCRIPTION else text[:_LONGEST_DESCRIPTION] + "..."
            if cwd == self._policy.place.workspace:
                yield f"run {text}"
            else:
                yield f"run {text} in " + (f"{self._policy.name_of(cwd)}/" if cwd else "an unknown folder")
        if self._analysis.opaque or len(self._steps) > _MOST_DESCRIBED:
            yield "run whatever else the script holds"
        if any(template.reveal for template in self._templates) and not self._reveal:
            yield "reveal nothing, since the script has commands that the template does not cover"


def _resolved(uses: Sequence[PathUse], resolve: Resolve) -> Iterator[tuple[PathUse, Facet]]:
    """Redirects come first, so that no number of operands can push one past the limit."""
    for use in sorted(uses, key=lambda use: not use.redirect)[:MAX_PATHS]:
        yield use, resolve(use.nature, use.path)


def _common_reveal(steps: Sequence[Step]) -> tuple[str, ...]:
    """A secret is for its template's command alone, and every command in the cell could read it."""
    return _common([_all(step.templates, "reveal") for step in steps])


def _common_network(steps: Sequence[Step]) -> tuple[str, ...]:
    """The same for hosts, but that `| tail` does not count: inspection opens no connection."""
    return _common([_all(step.templates, "network") for step in steps if step.templates or not step.inspects])


def _all(templates: Iterable[Template], what: Literal["reveal", "network"]) -> list[str]:
    return [text for template in templates for text in getattr(template, what)]


def _common(lists: Sequence[list[str]]) -> tuple[str, ...]:
    return tuple(sorted(set(lists[0]).intersection(*lists))) if lists else ()
