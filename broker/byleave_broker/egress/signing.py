"""Which secrets go with which requests."""

from collections.abc import Collection, Mapping, Sequence

from byleave_broker.egress import credentials
from byleave_broker.egress.gate import Unreachable
from byleave_broker.egress.targets import Target


class Signing:
    def __init__(
        self,
        bindings: "Sequence[credentials.Binding]" = (),
        hosts: Mapping[str, str] = {},
        published: Collection[int] = (),
    ) -> None:
        """`hosts` are the policy's addresses for names. A `published` port leads to a job's own server."""
        self._hosts, self._published = hosts, published
        self._bindings = bindings
        self.targets = {each.target for each in bindings}

    def bindings(
        self,
        scheme: str,
        target: Target,
        headers: list[tuple[bytes, bytes]],
        chosen: "credentials.Binding | None",
    ) -> "list[credentials.Binding]":
        """Those for a request. It is `chosen` by its base URL. Raises Unreachable."""
        own = [each for each in self._bindings if each.target == target]
        # A connection may outlast the policy that gave its base URL.
        found = [chosen] if chosen and chosen in own else credentials.chosen(own, headers)
        local = found and credentials.is_loopback(target, self._hosts)
        if local and target.port in self._published:
            raise Unreachable(f"The credential {found[0].name} is not sent to a published port.")
        if found and not (local or scheme == "https"):
            raise Unreachable(f"The credential {found[0].name} is sent only over TLS, or on loopback.")
        return found
