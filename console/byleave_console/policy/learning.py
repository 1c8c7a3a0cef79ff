"""What a recorded session needed, judged again under a policy that asks about it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from byleave_broker.api.policy import MASK, BadPath, is_throwaway
from byleave_broker.api.records import Row
from byleave_broker.api.workspace import inside
from byleave_console.reports.wording import Body, goes_on, records
from byleave_policies.errors import PolicyError
from byleave_policies.judge import judge
from byleave_policies.load import writing
from byleave_policies.load.scopes import require_text, write_table
from byleave_policies.model import OF_A_REQUEST, Decision, Facet, Request, Ruling, Scope

if TYPE_CHECKING:
    from byleave_broker.api.policy import Preflight

_DENIED = "It was denied in the session."
_INFERRED = "Inferred from a program's error text."


class Lessons:
    def __init__(self, preflight: "Preflight", rows: Iterable[Row]) -> None:
        self._preflight, self._policy = preflight, preflight.policy
        self._needs: dict[Scope, tuple[Ruling, str]] = {}
        self._left_out: dict[str, None] = {}
        self._recorded_in = self._policy.place.workspace
        self._open: dict[str | None, list[tuple[str, Body]]] = {}
        for row in rows:
            self._take(row)
        for call in self._open.values():
            self._learn(call)

    @property
    def scopes(self) -> list[Scope]:
        return sorted(self._needs)

    @property
    def left_out(self) -> list[str]:
        return list(self._left_out)

    @property
    def inferred(self) -> list[Scope]:
        return [scope for scope in self.scopes if self._needs[scope][1] == _INFERRED]

    def as_policy(self, extends: str) -> str:
        """Paths and hosts become allow rules. Commands become grants, which are narrower than any pattern."""
        lines, granted = [], []
        remarks = ["Proposed from a recorded session. Read every line before you use it."]
        for scope in self.scopes:
            ruling, remark = self._needs[scope]
            is_unruled = self._policy.is_fallback(ruling) or ruling.verdict == "deny"
            if scope.nature == "execute" or not is_unruled:
                granted.append(scope)
                if remark:
                    remarks.append(f"{scope.nature} {scope.resource}: {remark}")
            else:
                match = (
                    self._policy.glob_of(ruling.facet.resource) if scope.scope == "path" else scope.resource
                )
                lines.append(writing.Line("allow", scope.nature, match, remark=remark))
        head = writing.header(extends, *remarks, *(f"Left out: {each}" for each in self._left_out))
        tables = [head, *writing.rule_tables(lines)]
        if granted:
            tables.append(write_table(granted))
        return "\n".join(tables)

    def _take(self, row: Row) -> None:
        """A call's rows are held only until its end, so that memory does not grow with the session."""
        if row.kind == "session":
            self._recorded_in = row.body().get("workspace", self._recorded_in)
        elif row.call:
            self._open.setdefault(row.call, []).append((row.kind, body := row.body()))
            if row.kind == "job" or (row.kind == "result" and not goes_on(body)):
                self._learn(self._open.pop(row.call))
        elif row.kind == "connection":
            self._learn([(row.kind, row.body())])

    def _learn(self, rows: list[tuple[str, Body]]) -> None:
        call = next((body for kind, body in rows if kind == "call"), {})
        tool, denied = call.get("tool", ""), any(body.get("status") == "denied" for _, body in rows)
        if tool.startswith("hook:"):  # The config gives a hook all that it gets, so it needs no rule.
            return
        said_no = any(kind == "answer" and body.get("answer") == "no" for kind, body in rows)
        denials = [denial for _, body in rows for denial in records(body, "denials")]
        for each in denials:
            if said_no or (each["nature"], each["rule"]) == ("network", "built-in"):
                why = "The user said no." if said_no else each["reason"]
                self._left_out[f"{each['nature']} {each['resource']}: {why}"] = None
        if said_no and denied:
            return
        remark = _DENIED if denied else ""
        cell = self._call(call, remark) if call.get("decision") not in (None, "invalid") else None
        changed = [change["path"] for _, body in rows for change in records(body, "changes")]
        if cell == "stage":
            for path in changed:
                if not is_throwaway(path):
                    self._facet(tool, "write", path, remark)
        if not said_no:
            for each in denials:
                if _asks_for_more(each, changed):
                    remark = _DENIED if each["observed"] else _INFERRED
                    self._facet(tool, each["nature"], each["resource"], remark, plain=cell == "write")
        for kind, body in rows:
            if kind == "connection" and body["verdict"] == "allow":
                self._facet(tool, body.get("nature", "network"), body["resource"], "")

    def _call(self, call: Body, remark: str) -> str | None:
        """For a command, gives what its cell would do with the workspace."""
        tool, rulings = call["tool"], call["rulings"]
        commands = [each["resource"] for each in rulings if each["nature"] == "execute"]
        if not commands:
            for each in rulings:
                self._facet(tool, each["nature"], each["resource"], remark)
        elif (operation := self._preflight.operation(tool, call["args"])).plan and MASK not in str(commands):
            self._note(operation.decision, remark)
            return operation.decision.authority.workspace
        else:
            self._left_out[f"execute {commands[0]}: The ledger does not hold the whole call."] = None
        return None

    def _facet(self, tool: str, nature: Any, resource: str, remark: str, *, plain: bool = False) -> None:
        """A `plain` command may write the workspace's paths that no rule speaks of."""
        preflight, policy = self._preflight, self._policy
        if nature in ("read", "write"):
            moved = inside(resource, self._recorded_in)
            path = os.path.relpath(resource, self._recorded_in) if moved else resource
            try:
                facet = preflight.resolver(nature, os.path.join(policy.place.workspace, path))
            except BadPath:
                return
            if plain and policy.in_project(facet.resource) and policy.is_fallback(policy.rule(facet, tool)):
                return
        elif nature in ("network", "tool", "login", "device", *OF_A_REQUEST):
            facet = Facet(nature, resource)
        else:
            return
        self._note(judge(policy, Request(tool, (facet,)), preflight.grants, preflight.resolver), remark)

    def _note(self, decision: Decision, remark: str) -> None:
        for ruling in decision.deciding:
            if ruling.facet.nature == "login" and not self._policy.matching(ruling.facet):
                self._needs.setdefault(
                    Scope("login", "tool", ruling.facet.resource, "exact"), (ruling, _INFERRED)
                )
            elif ruling.verdict == "deny":
                facet, why = ruling.facet, ruling.reasons[0]
                is_path = facet.nature in ("read", "write")
                name = self._policy.name_of(facet.resource) if is_path else facet.resource
                self._left_out[f"{facet.nature} {name}: {why.reason} ({why.rule})"] = None
            elif ruling.verdict == "ask" and ruling.scope:
                try:
                    require_text([ruling.scope])
                    self._needs.setdefault(ruling.scope, (ruling, remark))
                except PolicyError as error:
                    self._left_out[str(error)] = None


def _asks_for_more(denial: Body, changed: list[str]) -> bool:
    """Not if a guard refused the host, or if it names a folder that only stands for a stage's many paths."""
    nature, resource = denial["nature"], denial["resource"]
    if nature == "write" and changed:
        return resource != "." and not any(path.startswith(f"{resource}/") for path in changed)
    return (nature, denial["rule"]) != ("network", "built-in")
