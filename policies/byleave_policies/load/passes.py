"""Passes: reviewed files that list the scopes which a headless run is granted."""

import hashlib
from collections.abc import Iterable

from byleave_policies.errors import PolicyError
from byleave_policies.load import scopes as tables
from byleave_policies.load import toml_source
from byleave_policies.load.digests import digest, digest_v1
from byleave_policies.model import Scope
from byleave_policies.policy import Policy

VERSION = 2

_AGAIN = "Make it again with `byleave preflight --out`."
_KEYS = ("version", "preset", "policy", "checksum", "grant")


def dump(policy: Policy, scopes: Iterable[Scope]) -> str:
    table, rules = tables.write_table(scopes), digest(policy)
    return (
        "# A Byleave pass. It answers these asks and nothing else. Do not edit it: make it again.\n"
        f"version = {VERSION}\n"
        f'preset = "{policy.preset}"\n'
        f'policy = "{rules}"\n'
        f'checksum = "{_checksum(rules, table)}"\n\n{table}'
    )


def load(text: str, name: str, policy: Policy) -> tuple[Scope, ...]:
    """Raises PolicyError."""
    if all(line.lstrip()[:1] in ("", "#") for line in text.splitlines()):
        raise PolicyError(f"{name}:1: This is not a whole pass: it is empty. {_AGAIN}")
    top = toml_source.read(text, name, VERSION)
    found = top.table(_KEYS)
    if missing := [key for key in _KEYS if key not in found]:
        top.fail(f"This is not a whole pass: it has no `{missing[0]}`. {_AGAIN}")
    scopes, rules = tuple(tables.read_table(found["grant"])), found["policy"].of(str)
    if found["checksum"].of(str) != _checksum(rules, tables.write_table(scopes)):
        found["checksum"].fail(f"The pass was edited or cut short. {_AGAIN}")
    if (preset := found["preset"].of(str)) != policy.preset:
        found["preset"].fail(f"The pass is for the preset {preset}, but this session has {policy.preset}.")
    if rules != (digest_v1(policy) if found["version"].data == 1 else digest(policy)):
        found["policy"].fail(f"The pass was made under other rules. {' '.join([*policy.warnings, _AGAIN])}")
    return scopes


def _checksum(rules: str, table: str) -> str:
    """It finds accidents. Anyone can compute it: review and `--from-ref` are what keep a pass honest."""
    return hashlib.sha256(f"{rules}\n{table}".encode()).hexdigest()[:32]
