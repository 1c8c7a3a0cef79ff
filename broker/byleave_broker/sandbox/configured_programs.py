"""What a configured program gets: what its table says, as far as the policy does not deny it."""

import os
from dataclasses import replace

from byleave_broker.base.paths import covered, inside
from byleave_broker.calls.resolve import Resolver
from byleave_broker.sandbox.host_view import View
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.settings import config
from byleave_broker.settings.mcp_tables import Confined
from byleave_executor.protocol import Profile
from byleave_policies.model import Authority, Facet, Ruling
from byleave_policies.policy import Policy


def facets_of(settings: Confined, resolver: Resolver) -> list[Facet]:
    return [
        *(resolver("read", resolver.absolute(config.expand(path))) for path in settings.read),
        *(resolver("write", resolver.absolute(config.expand(path))) for path in settings.write),
        *(Facet("network", resource) for resource in settings.network),
    ]


def forbidden(policy: Policy, facets: list[Facet]) -> list[Ruling]:
    """The config is the person's word, so it settles asks and fallbacks. A deny rule still wins."""
    rulings = map(policy.rule, facets)
    return [ruling for ruling in rulings if ruling.verdict == "deny" and not policy.is_fallback(ruling)]


def authority_of(policy: Policy, facets: list[Facet], *, writes: bool) -> Authority:
    def named(nature: str) -> tuple[str, ...]:
        return tuple(facet.resource for facet in facets if facet.nature == nature and not facet.scratch)

    return Authority(
        "write" if writes and policy.cell != "read" else "read",
        read=named("read"),
        write=named("write"),
        network=named("network"),
    )


def lone_profile(profiles: Profiles, view: View, authority: Authority, *, workspace: bool) -> Profile:
    """For a long-lived program that shares nothing with the session's jobs: no scratch, cache or network."""
    draft = profiles.draft(authority)
    draft.single_use = True
    unnamed = {*view.also_read, *view.also_write, *(() if workspace else view.project)}
    draft.read = (draft.read - unnamed) | set(filter(os.path.exists, authority.read))
    draft.write = (draft.write - unnamed) | set(filter(os.path.exists, authority.write))
    if not workspace:
        for folder in view.project:
            if draft.shows(folder):  # It lies in a system folder, as /usr/src/app does.
                draft.guards = {
                    path: guard
                    for path, guard in draft.guards.items()
                    if not inside(path, folder) or covered(path, {*authority.read, *authority.write})
                }
                draft.guards[folder] = "mask"
    profile = profiles.for_command(authority, draft)
    return replace(profile, scratch="", keep_scratch=False, network="", binds=())
