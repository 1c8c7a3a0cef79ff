"""Passes: reviewed files that list the scopes which a headless run is granted."""

import hashlib
from collections.abc import Iterable

from byleave_policies.errors import PolicyError
from byleave_policies.load import scopes as tables
from byleave_policies.load import toml_source
from byleave_policies.load.digests import digest
from byleave_policies.load.marks import Marks, earlier_digests_v1, is_no_looser, marks
from byleave_policies.model import Scope
from byleave_policies.policy import Policy

VERSION = 2

_AGAIN = "Make it again with `byleave preflight --out`."
_KEYS = ("version", "preset", "policy", "checksum", "grant")
_MARKS = Marks._fields


def dump(policy: Policy, scopes: Iterable[Scope]) -> str:
    table, rules = tables.write_table(scopes), digest(policy)
    marked = [" ".join(sorted(each)) for each in marks(policy)]
    bound = "".join(f'{key} = "{text}"\n' for key, text in zip(_MARKS, marked, strict=True))
    return (
        "# A Byleave pass. It answers these asks and nothing else. Do not edit it: make it again.\n"
        f"version = {VERSION}\n"
        f'preset = "{policy.preset}"\n'
        f'policy = "{rules}"\n'
        f'checksum = "{_checksum(rules, *marked, table)}"\n{bound}\n{table}'
    )


def load(text: str, name: str, policy: Policy) -> tuple[Scope, ...]:
    """Raises PolicyError."""
    if all(line.lstrip()[:1] in ("", "#") for line in text.splitlines()):
        raise PolicyError(f"{name}:1: This is not a whole pass: it is empty. {_AGAIN}")
    top = toml_source.read(text, name, VERSION)
    listed = _MARKS if top.data["version"] > 1 else ()
    found = top.table((*_KEYS, *listed))
    if missing := [key for key in (*_KEYS, *listed) if key not in found]:
        top.fail(f"This is not a whole pass: it has no `{missing[0]}`. {_AGAIN}")
    scopes, rules = tuple(tables.read_table(found["grant"])), found["policy"].of(str)
    marked = [found[key].of(str) for key in listed]
    if found["checksum"].of(str) != _checksum(rules, *marked, tables.write_table(scopes)):
        found["checksum"].fail(f"The pass was edited or cut short. {_AGAIN}")
    if (preset := found["preset"].of(str)) != policy.preset:
        found["preset"].fail(f"The pass is for the preset {preset}, but this session has {policy.preset}.")
    if marked:
        holds = is_no_looser(policy, Marks(*(frozenset(each.split()) for each in marked)))
    else:
        holds = rules in earlier_digests_v1(policy)
    if not holds:
        advice = " ".join([*policy.warnings, _AGAIN])
        found["policy"].fail(f"The pass was made under other rules, and these may allow more. {advice}")
    return scopes


def _checksum(*parts: str) -> str:
    """It finds accidents. Anyone can compute it: review and `--from-ref` are what keep a pass honest."""
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
