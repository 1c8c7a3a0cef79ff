"""A broker's way out: what cells are told about the network, and a gateway for each of their networks."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

import trio

from byleave_broker.base.paths import inside
from byleave_broker.egress import certificates, credentials, signing
from byleave_broker.egress.accept import Listeners
from byleave_broker.egress.cell_listeners import PROXY_PORT, Gateway
from byleave_broker.egress.dial import CA_FILES, Dialer
from byleave_broker.egress.gate import RESOLVER, Gate, Network

if TYPE_CHECKING:
    from byleave_broker.settings.logins import Logins
    from byleave_policies.policy import Policy

__all__ = ["Egress", "Gateway"]

_CA_SETTINGS = (
    *(*CA_FILES, "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT", "CARGO_HTTP_CAINFO"),
    *("AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "DENO_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE"),
)
_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_PROXY_SETTINGS = {"http_proxy": _PROXY, "https_proxy": _PROXY, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}


class Egress:
    def __init__(
        self,
        policy: "Policy",
        environ: Mapping[str, str],
        ports: Mapping[str, int],
        logins: "Logins | None" = None,
    ) -> None:
        """`ports` are those that credentials have had so far. Running jobs know them, so none is reused."""
        self._policy = policy
        self.credential_ports = dict(ports)
        self._bindings: dict[int, credentials.Binding] = {}
        rules = (rule.match for rule in policy.rules if rule.nature == "network" and rule.verdict != "deny")
        granted = (scope.resource for scope in policy.granted.scopes if scope.nature == "network")
        opened = policy.requests.reachable if policy.requests else ()
        self.patterns = policy.host_patterns([*rules, *granted, *opened])
        """What the policy allows or asks about."""
        self.dialer = Dialer(policy.hosts, environ)
        self.env: dict[str, str] = {}
        """The certificates that a job needs on any network."""
        self.gateway_env = _PROXY_SETTINGS | {name.upper(): value for name, value in _PROXY_SETTINGS.items()}
        """What leads it to the proxy and to credentials."""
        self.files: tuple[tuple[str, str], ...] = (
            ("/etc/resolv.conf", f"nameserver {RESOLVER}\n"),
            ("/etc/hosts", f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost ip6-localhost\n"),
        )
        self.readable = self._pass_certificates(environ)
        self._bind_credentials(environ)
        bindings = [*self._bindings.values(), *(credentials.of_logins(logins.found) if logins else ())]
        self._signing = cache(lambda: signing.Signing(bindings, policy.hosts, policy.publish))
        self._signs = bool(bindings)
        self._gateway_dialer = self.dialer
        self.env |= logins.env if logins else {}
        self.placeholders = logins.files if logins else []
        """Lines for the files in a cell's home."""
        held = (value for each in bindings for value in (each.secret, each.password))
        self.secret_values = (*held, *_proxy_passwords(environ))

    def vouch(self, environ: Mapping[str, str], named: Iterable[str]) -> None:
        """If any host is inspected, have cells trust our certificates beside all that they did.

        We then check servers for them, so we trust that too. `named` are the paths in their tools' settings.
        """
        if self._policy.requests or self._signs:
            names = [name for name in _CA_SETTINGS if name not in ("SSL_CERT_DIR", "GIT_SSL_CAPATH")]
            trusted = certificates.trusted([*filter(None, map(environ.get, names)), *named])
            self.files += ((certificates.BUNDLE, certificates.bundle(trusted)),)
            self.env |= dict.fromkeys(names, certificates.BUNDLE)
            self._gateway_dialer = Dialer(self._policy.hosts, environ, trusted)

    async def serve(
        self,
        network: Network,
        gate: Callable[[], Gate],
        published: Iterable[int],
        *,
        task_status: "trio.TaskStatus[Gateway]" = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Listen in `network` until cancelled."""
        async with trio.open_nursery() as nursery:
            with closing(Listeners(nursery)) as listeners:
                gateway = Gateway(network, gate, self.dialer, listeners)
                await nursery.start(network.answer_queries, gateway.resolve)
                await gateway.hear_strays()
                await self.equip(gateway, published)
                task_status.started(gateway)
                await trio.sleep_forever()

    def signs_for(self, port: int) -> bool:
        """Whether a secret may be sent to that port of this machine."""
        targets = (target for target in self._signing().targets if target.port == port)
        return any(credentials.is_loopback(target, self._policy.hosts) for target in targets)

    async def equip(self, gateway: Gateway, published: Iterable[int]) -> None:
        """Give a gateway these settings, in the place of any that it had."""
        await gateway.listen(self._gateway_dialer, self._signing, self._bindings, self.patterns, published)

    def _pass_certificates(self, environ: Mapping[str, str]) -> tuple[str, ...]:
        readable = []
        for name in filter(environ.get, _CA_SETTINGS):
            given = environ[name].split(":") if name == "SSL_CERT_DIR" else [environ[name]]
            if paths := [os.path.realpath(path) for path in given if os.path.exists(path)]:
                self.env[name] = ":".join(paths)
                readable += paths
        place = self._policy.place
        return tuple(
            path
            for path in dict.fromkeys(readable)
            if not inside(path, place.workspace) and not inside(place.workspace, path)
            if not inside(place.home, path)
        )

    def _bind_credentials(self, environ: Mapping[str, str]) -> None:
        for each in self._policy.credentials:
            port = self.credential_ports.setdefault(each.name, PROXY_PORT + 1 + len(self.credential_ports))
            secret = environ.get(each.secret_env, "").strip()
            binding = credentials.Binding(
                each.name, each.scheme, each.host, each.header, each.format, each.secret_env, secret
            )
            self._bindings[port] = binding
            # The secret's own variable is covered too, in case the policy passes it on.
            for name in filter(None, (each.secret_env, each.env)):
                self.env[name] = binding.placeholder
            if each.base_url_env:
                self.gateway_env[each.base_url_env] = f"http://127.0.0.1:{port}"


def _proxy_passwords(environ: Mapping[str, str]) -> list[str]:
    urls = (
        url for name, url in environ.items() if name.lower() in ("http_proxy", "https_proxy", "all_proxy")
    )
    passwords = [url.split("://")[-1].rpartition("@")[0].partition(":")[2] for url in urls]
    return [*passwords, *map(unquote, passwords)]
