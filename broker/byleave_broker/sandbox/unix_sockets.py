"""The host's Unix sockets that a job may reach. Each is mounted into its cell, which no other job gets."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import inside, inside_any, lineage
from byleave_broker.sandbox.profiles import Draft
from byleave_executor.protocol import Bind
from byleave_policies.judge import judge
from byleave_policies.model import Authority, Facet, Request

if TYPE_CHECKING:
    from byleave_broker.session.session import Session


@dataclass(frozen=True)
class Socket:
    path: str
    real: str
    standing: bool
    """A rule or a session's grant gives it to every job that is online."""


def find_sockets(session: "Session", authority: Authority) -> list[Socket]:
    granted = (scope.resource for scope in session.grants.scopes if scope.nature == "network")
    offered = (*session.broker.egress.patterns, *granted) if authority.online else ()
    found = []
    for resource in dict.fromkeys(
        each for each in (*authority.network, *offered) if each.startswith("unix:/")
    ):
        path, request = resource.removeprefix("unix:"), Request("", (Facet("network", resource),))
        standing = (
            judge(session.policy, request, session.grants, session.preflight.resolver).verdict == "allow"
        )
        if not (standing or resource in authority.network) or not _is_socket(path):
            continue
        if why := _objection(session, path, real := os.path.realpath(path)):
            if resource in authority.network:
                raise ByleaveError(f"{resource} cannot be granted: {why}.")
        else:
            found.append(Socket(path, real, standing))
    return found


def add_sockets(sockets: Iterable[Socket], draft: Draft) -> None:
    for each in sockets:
        # A mount keeps the socket that was there, and a service that restarts makes a new one.
        draft.single_use = True
        draft.alone |= not each.standing
        draft.guards.pop(each.real, None)
        draft.binds += [Bind(each.real, target) for target in _spellings(each) if _mountable(target, draft)]


def agent_environment(sockets: Iterable[Socket]) -> dict[str, str]:
    agent = os.environ.get("SSH_AUTH_SOCK") or "/"
    granted = [each.real for each in sockets if each.real == os.path.realpath(agent)]
    return {"SSH_AUTH_SOCK": granted[0]} if granted else {}


def _spellings(socket: Socket) -> list[str]:
    """Programs know /run as /var/run too."""
    older = [f"/var{socket.real}"] * inside(socket.real, "/run")
    return list(dict.fromkeys([socket.real, socket.path, *older]))


def _mountable(target: str, draft: Draft) -> bool:
    """A link that the cell shows leads to the real path by itself."""
    return not any(draft.shows(each) and os.path.islink(each) for each in lineage(target))


def _objection(session: "Session", path: str, real: str) -> str:
    policy, view = session.policy, session.broker.view
    if inside_any(real, policy.place.own):
        return "it is Byleave's own"
    if real != path and any(_passes_through(path, folder) for folder in (*view.project, *view.also_write)):
        return f"a job could change the link that leads to it. Name unix:{real}"
    for ruling in (policy.rule(Facet("network", f"unix:{each}")) for each in (path, real)):
        if ruling.verdict == "deny" and not policy.is_fallback(ruling):
            return f"{ruling.reasons[0].rule} denies {ruling.facet.resource}"
    return ""


def _passes_through(path: str, folder: str) -> bool:
    """Whether some link on the way to `path` lies in `folder`."""
    for link in filter(os.path.islink, lineage(path)):
        parent = os.path.realpath(os.path.dirname(link))
        if inside(parent, folder) or _passes_through(os.path.join(parent, os.readlink(link)), folder):
            return True
    return False


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
