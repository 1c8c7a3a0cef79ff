"""What a configured program gets: what its table says, as far as the policy does not deny it."""

from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.settings import config
from byleave_broker.settings.mcp_tables import Confined, ServerSettings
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


def is_reviewed(policy: Policy, settings: ServerSettings) -> bool:
    """Whether a server may write the workspace only on a stage."""
    return settings.workspace == "write" and policy.cell == "stage" and not settings.plain
