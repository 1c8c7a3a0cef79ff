"""Finds the running jobs that new rules no longer allow, and ends them with the reason."""

import os

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import covered, inside_any, lineage, shown
from byleave_broker.calls.call import Call
from byleave_broker.running.jobs import Overseen
from byleave_broker.sandbox.configured_programs import forbidden
from byleave_broker.sandbox.devices import find_devices
from byleave_broker.sandbox.granted_paths import guards_within
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.rules import Rules
from byleave_broker.sandbox.unix_sockets import find_sockets
from byleave_broker.session.session import Session
from byleave_policies.judge import judge
from byleave_policies.model import Authority, Facet, Guard
from byleave_policies.policy import Policy

_ENDED = "It was ended because the policy changed:"


class Tightening:
    """What one change of the rules takes away."""

    def __init__(self, old: Rules, new: Rules, *, in_place: bool) -> None:
        """`in_place` says whether a running cell can be given new masks."""
        self._old, self._new, self._in_place = old, new, in_place
        self.guards = _added(old.watch.guards, new.watch.guards)
        """The newly guarded paths in the folders that are watched."""

    def ends(self, job: Overseen, session: Session, profile: Profile | None) -> bool:
        """End `job` if it must not go on. One with no profile yet will get it under the new rules."""
        try:
            why = self._by_decision(job.call, session) or (profile and self._by_reach(job.call, profile))
            why = why or (profile and _lost_socket(session, job.call.decision.authority, profile))
            why = why or (profile and _lost_device(session, job.call.decision.authority, profile))
        except (ByleaveError, OSError) as error:
            why = str(error).removesuffix(".")
        if why:
            job.call.notes.append(f"{_ENDED} {why}.")
            job.scope.cancel()
        return bool(why)

    def holds_open(self, path: str, may_change: bool) -> str:
        """Why a job that has `path` open must end: a mask does not close what is open already."""
        for guarded in filter(self.guards.__contains__, lineage(path)):
            if self.guards[guarded] == "mask" or may_change:
                return f"{_ENDED} it has {self._name(path)} open, {self._now_closed(guarded)}."
        return ""

    def _by_decision(self, call: Call, session: Session) -> str:
        policy, authority = self._new.policy, call.decision.authority
        before, now = (
            judge(rules.policy, call.plan.request, session.grants, session.preflight.resolver)
            for rules in (self._old, self._new)
        )
        if ":" in call.tool:  # The config gave it its authority, which only a deny rule takes away.
            denied = forbidden(policy, _configured(call.tool, authority))
        else:
            denied = list(now.deciding) if now.verdict == "deny" else []
        for ruling in denied:
            call.refuse(ruling)
        if denied:
            return f"{denied[0].reasons[0].rule} denies {denied[0].facet.nature} {denied[0].facet.resource}"
        if authority.workspace == "write" and policy.cell == "read":
            return f"the {policy.preset} preset lets no command write the workspace"
        if lost := _lost_authority(before.authority, now.authority):
            return f"no template gives it {lost[0]} any more"
        online = authority.online or authority.network
        if online and not self._in_place and set(self._old.policy.waive) - set(policy.waive):
            return "the network is no longer waived"
        return ""

    def _by_reach(self, call: Call, profile: Profile) -> str:
        old, new, authority = self._old, self._new, call.decision.authority
        granted = (*authority.read, *authority.write)
        for path in set(old.view.also_write) & set(profile.write):
            if not inside_any(path, (*new.view.also_write, *authority.write)):
                return f"it can write {path}, which no rule allows any more"
        for path in set(old.view.also_read) & set(profile.read):
            if not inside_any(path, (*new.view.watched, *new.view.system, *granted)):
                return f"it can read {path}, which no rule allows any more"
        # Only in the watched folders of the full tier can a path be masked under a running job.
        guards = _added(old.view.masks, new.view.masks) | ({} if self._in_place else self.guards)
        for folder in granted:
            if not inside_any(folder, new.watch.roots):
                guards |= _added(guards_within(old.policy, folder), guards_within(new.policy, folder))
        for path, guard in guards.items():
            writes = covered(path, profile.written_in_place)
            reads = covered(path, (*profile.read, *profile.write)) and not covered(path, profile.deny_read)
            if reads if guard == "mask" else writes:
                return f"it can reach {self._name(path)}, {self._now_closed(path)}"
        return ""

    def _now_closed(self, path: str) -> str:
        return f"which {_rule_against(self._new.policy, path)} now guards"

    def _name(self, path: str) -> str:
        return shown(path, self._new.policy.place.workspace)


def _added(old: dict[str, Guard], new: dict[str, Guard]) -> dict[str, Guard]:
    return {
        path: guard
        for path, guard in new.items()
        if not any(old.get(each) in ("mask", guard) for each in lineage(path))
    }


def _rule_against(policy: Policy, path: str) -> str:
    """What may not be read may not be written, so the rules on writing hold both kinds."""
    rules = (rule.where for rule in policy.matching(Facet("write", path)) if rule.verdict != "allow")
    return next(rules, "the policy")


def _configured(tool: str, authority: Authority) -> list[Facet]:
    return [
        Facet("tool", f"{tool}:*" if tool.startswith("mcp:") else tool),
        *(Facet("read", path) for path in authority.read),
        *(Facet("write", path) for path in authority.write),
        *(Facet("network", resource) for resource in authority.network),
    ]


def _lost_authority(before: Authority, now: Authority) -> list[str]:
    written = before.write_globs if now.workspace == "read" else ()
    kept = {*now.network, *now.reveal, *now.write_globs}
    return [each for each in (*before.network, *before.reveal, *written) if each not in kept]


def _lost_device(session: Session, authority: Authority, profile: Profile) -> str:
    allowed = find_devices(session.policy, session.grants, session.permissions.judge, authority)
    lost = sorted(set(profile.devices) - {device.path for device in allowed})
    return f"it can use {lost[0]}, which no rule allows any more" if lost else ""


def _lost_socket(session: Session, authority: Authority, profile: Profile) -> str:
    allowed = find_sockets(session.rules, session.grants, session.permissions.judge, authority)
    for real in {real for _, real in profile.sockets} - {socket.real for socket in allowed}:
        if os.path.exists(real):
            return f"it can reach unix:{real}, which no rule allows any more"
    return ""
