"""The host's character devices that a job may open. Each is shown to that job alone."""

import glob
import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from byleave_broker.base.errors import ByleaveError
from byleave_policies.grants import Grants
from byleave_policies.model import Authority, Decision, Facet, Request
from byleave_policies.policy import Policy


class Device(NamedTuple):
    path: str
    standing: bool
    """A rule or a session's grant gives it to every command that does more than inspect."""


def find_devices(
    policy: Policy, grants: Grants, judge: Callable[[Request], Decision], authority: Authority
) -> tuple[Device, ...]:
    found = []
    for path in sorted({*authority.devices, *(_offered(policy, grants) if authority.online else ())}):
        standing = judge(Request("", (Facet("device", path),))).verdict == "allow"
        if not _is_a_character_device(path):
            if path in authority.devices:
                raise ByleaveError(f"{path} cannot be given: the host has no such character device.")
        elif standing or path in authority.devices:
            found.append(Device(path, standing))
    return tuple(found)


def _offered(policy: Policy, grants: Grants) -> Iterator[str]:
    yield from (each.resource for each in (*grants.scopes, *policy.granted.scopes) if each.nature == "device")
    for rule in policy.rules:
        if (rule.verdict, rule.nature) == ("allow", "device"):
            for path in glob.glob(rule.match):
                yield path
                yield from (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)


def _is_a_character_device(path: str) -> bool:
    """Never through a link, which could lead to one that a rule denies."""
    return os.path.realpath(path) == path and os.path.exists(path) and stat.S_ISCHR(os.stat(path).st_mode)
