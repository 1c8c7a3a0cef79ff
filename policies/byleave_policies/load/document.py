"""Reads one policy file strictly. Whatever is not understood is an error, never a dropped rule."""

import dataclasses
import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Any

from byleave_policies import devices, globs, hosts
from byleave_policies.credentials import HOLDING
from byleave_policies.load import scopes, toml_source
from byleave_policies.load.toml_source import Value
from byleave_policies.model import OF_A_REQUEST, Nature, Reason, Verdict
from byleave_policies.patterns import Pattern
from byleave_policies.rules import (
    LOGINS,
    NATURES,
    VERDICTS,
    Bound,
    Budget,
    Credential,
    Document,
    Environment,
    Expectation,
    Fallback,
    Limits,
    Origin,
    Rule,
    Template,
)

_FRACTIONAL = ("timeout_secs", "cost_usd", "wall_secs")
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_FALLBACKS = ("write", "outside", "above", "execute", "inspection", "risky", "network", "tool")


def parse(text: str, name: str, origin: Origin) -> Document:
    """Raises PolicyError."""
    document = Document(name, origin)
    readers = _READERS | _PRESET_READERS if origin == "preset" else _READERS
    for key, value in toml_source.read(text, name).table(["version", *readers]).items():
        if key != "version":
            readers[key](document, value)
    return document


def _glob(text: str) -> str:
    globs.check(text)
    return text


def _command(text: str) -> Pattern:
    pattern = Pattern.parse(text)
    for glob in pattern.path_globs:
        globs.check(glob)
    return pattern


def _shaped(shape: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(shape, text):
            raise ValueError(
                f"{toml_source.quote(text[:80])} will not do here. Write something like {example}."
            )
        return text

    return check


_tool = _shaped(r"\S+", '"fetch_url" or "mcp:wiki:*"')
_variable = _shaped(_VARIABLE, '"API_TOKEN"')
_variables = _shaped(r"[A-Za-z0-9_*?]+", '"CI" or "AWS_*"')


def _login(text: str) -> str:
    if (name := {"pnpm": "npm"}.get(text, text)) not in (*LOGINS, "*"):
        raise ValueError(
            f"There is no login {text[:40]}. Name one of {', '.join(LOGINS)}, or use a credential."
        )
    return name


def checked(nature: Nature, text: str) -> str:
    """A rule's pattern in its one spelling. Raises ValueError with a suggestion."""
    if nature == "execute":
        return _command(text).text
    if nature in OF_A_REQUEST:
        from byleave_policies import requests

        return requests.normalise_pattern(nature, text)
    checks = {"network": hosts.normalise_pattern, "tool": _tool, "login": _login, "device": devices.checked}
    return checks.get(nature, _glob)(text)


def _texts(table: dict[str, Value], key: str, parse: Callable[[str], str] = str) -> tuple[str, ...]:
    return tuple(item.parsed(parse) for item in table[key].each()) if key in table else ()


def _one_or_more(value: Value) -> list[Value]:
    items = value.each() if isinstance(value.data, list) else [value]
    return items or value.fail(f"`{value.name}` is empty. Give it a pattern.")


def _rules(document: Document, verdict: Verdict, nature: Nature, listed: Value) -> Iterator[Rule]:
    keys = ["match", "reason"]
    if verdict != "allow":
        keys.append("expected")
        if nature in ("read", "write"):
            keys += ["except", "files_only"]
    if document.origin == "preset":
        keys += ["holding", "holding_if_tracked", "fixtures", "stand_in"]
    for item in listed.each():
        table = item.table(keys, ["match"]) if isinstance(item.data, dict) else {"match": item}
        details: dict[str, Any] = {
            key: table[key].of(kind)
            for key, kind in (("reason", str), ("expected", bool), ("files_only", bool), ("stand_in", str))
            if key in table
        }
        for key, name in (("except", "exceptions"), ("fixtures", "fixtures")):
            written = _texts(table, key, _glob)
            details[name] = tuple(glob for text in written for glob in document.lists.get(text, (text,)))
        for key in table.keys() & {"holding", "holding_if_tracked"}:
            details[key] = HOLDING[table[key].of(str)]
        for match in _one_or_more(table["match"]):
            if nature == "execute":
                details["pattern"] = match.parsed(_command)
                text = details["pattern"].text
            else:
                text = match.parsed(lambda text: checked(nature, text))
            yield Rule(verdict, nature, text, match.where, document.origin, **details)


def _verdict(verdict: Verdict) -> Callable[[Document, Value], None]:
    def read(document: Document, value: Value) -> None:
        lists = value.table(NATURES)
        for nature in NATURES:
            if nature in lists:
                document.rules += _rules(document, verdict, nature, lists[nature])

    return read


def _extends(document: Document, value: Value) -> None:
    document.extends = value.parsed(_shaped(r"[^\0]+", '"default" or "../team.toml"'))
    document.extends_where = value.where


def _templates(document: Document, value: Value) -> None:
    for item in value.each():
        table = item.table(("name", "match", "write", "network", "reveal"), ["match"])
        write, reveal = _texts(table, "write", _glob), _texts(table, "reveal", _glob)
        network = _texts(table, "network", hosts.normalise_pattern)
        for match in _one_or_more(table["match"]):
            pattern = match.parsed(_command)
            name = table["name"].of(str) if "name" in table else pattern.text
            document.templates.append(
                Template(name, pattern, match.where, document.origin, write, network, reveal)
            )


def _secrets(document: Document, value: Value) -> None:
    table = value.table(("paths", "reveal"))
    document.reveal += _texts(table, "reveal", _glob)
    if "paths" in table:
        for rule in _rules(document, "deny", "read", table["paths"]):
            document.rules.append(
                dataclasses.replace(rule, secret=True, reason=rule.reason or "It is a secret.")
            )


def _numbers(value: Value, shape: type[Limits | Budget]) -> dict[str, float]:
    table = value.table([field.name for field in dataclasses.fields(shape)])
    return {
        name: each.number(
            whole=name not in _FRACTIONAL, least=0 if shape is Budget else 0.001 if name in _FRACTIONAL else 1
        )
        for name, each in table.items()
    }


def _network(document: Document, value: Value) -> None:
    table = value.table(("publish", "hosts"))
    if "publish" in table:
        for port in table["publish"].each():
            document.publish.append(port.number(whole=True, least=1, most=65535))
    if "hosts" in table:
        for name, address in table["hosts"].table().items():
            if isinstance(address.data, dict):
                address.fail('Put a name with dots in quotes, as in "db.test" = "10.0.0.5".')
            host = dataclasses.replace(address, data=name).parsed(hosts.normalise_host)
            document.hosts[host] = str(address.parsed(ipaddress.ip_address))


def _credential_host(text: str) -> str:
    if hosts.normalise_target(text)[0].startswith("unix:"):
        raise ValueError("A credential is for a host, not a socket.")
    return hosts.normalise_pattern(text)


_CREDENTIAL: dict[str, Callable[[str], str]] = {
    "name": _shaped(r"[A-Za-z0-9_.-]+", '"tracker"'),
    "host": _credential_host,
    "secret_env": _variable,
    "header": _shaped(r"[A-Za-z0-9_-]+", '"Authorization"'),
    "format": _shaped(r"[ -z|~]*\{\}[ -z|~]*", '"Bearer {}"'),
    "env": _variable,
    "base_url_env": _variable,
    "scheme": _shaped("https?", '"https"'),
}


def _credentials(document: Document, value: Value) -> None:
    for item in value.each():
        table = item.table(_CREDENTIAL, ("name", "host", "secret_env"))
        credential = Credential(**{key: each.parsed(_CREDENTIAL[key]) for key, each in table.items()})
        if any(other.name == credential.name for other in document.credentials):
            item.fail(f"There is already a credential called {credential.name}. Rename one.")
        document.credentials.append(credential)


def _environment(document: Document, value: Value) -> None:
    table = value.table(("pass", "set"))
    passed = _texts(table, "pass", _variables)
    settings = table["set"].table() if "set" in table else {}
    for name, setting in settings.items():
        dataclasses.replace(setting, data=name).parsed(_variable)
    text = _shaped(r"[^\0]*", "text with no NUL")
    document.environment = Environment(passed, {name: each.parsed(text) for name, each in settings.items()})


def _checks(document: Document, value: Value) -> None:
    table = value.table()
    document.checks = {name: _texts(table, name, _shaped(r"(?s)\s*\S.*", '"make test"')) for name in table}


def _home_workspace(document: Document, value: Value) -> None:
    document.home_workspace = value.of(bool)


_TIERS = ("full", "landlock")
"""Strongest first."""
_BOUNDED: dict[str, Callable[[str], str]] = {
    "waive": str.lower,
    "reveal": _glob,
    "pass": _variables,
    "login": _login,
    "device": devices.checked,
    "network": hosts.normalise_pattern,
}


def _ceiling(document: Document, value: Value) -> None:
    if document.origin != "ceiling":
        value.fail("A file with [ceiling] is no ordinary layer. Name it with --ceiling or BYLEAVE_CEILING.")
    table = value.table(("tier", *_BOUNDED))
    for key, each in table.items():
        if key == "tier":
            document.bounds.append(Bound(key, _TIERS[: _TIERS.index(each.choice(_TIERS)) + 1], each.where))
        else:
            document.bounds.append(Bound(key, _texts(table, key, _BOUNDED[key]), each.where))


def _tests(document: Document, value: Value) -> None:
    for item in value.each():
        table = item.table(("command", "tool", "args", "expect"), ["expect"])
        if ("command" in table) == ("tool" in table) or {"command", "args"} <= table.keys():
            item.fail("A test has either a `command`, or a `tool` and its `args`.")
        if "command" in table:
            tool, args = "bash", {"command": table["command"].of(str)}
        else:
            tool, args = table["tool"].of(str), table["args"].of(dict) if "args" in table else {}
        document.tests.append(Expectation(tool, dict(args), table["expect"].choice(VERDICTS), item.where))


def _fallbacks(document: Document, value: Value) -> None:
    for name, each in value.table(_FALLBACKS).items():
        verdict, reason = each.of(list)
        document.fallbacks[name] = Fallback(verdict, Reason(each.where, reason))


def _lists(document: Document, value: Value) -> None:
    table = value.table()
    document.lists = {f"@{name}": _texts(table, name, _glob) for name in table}


def _cell(document: Document, value: Value) -> None:
    document.cell = value.choice(("read", "write", "stage"))


_READERS: dict[str, Callable[[Document, Value], None]] = {
    "extends": _extends,
    **{verdict: _verdict(verdict) for verdict in VERDICTS},
    "template": _templates,
    "grant": lambda document, value: document.grants.extend(scopes.read_table(value)),
    "secrets": _secrets,
    "limits": lambda document, value: document.limits.update(_numbers(value, Limits)),
    "budget": lambda document, value: document.budget.update(_numbers(value, Budget)),
    "network": _network,
    "credential": _credentials,
    "environment": _environment,
    "checks": _checks,
    "waive": lambda document, value: document.waive.extend(item.of(str) for item in value.each()),
    "home_workspace": _home_workspace,
    "test": _tests,
    "ceiling": _ceiling,
}
_PRESET_READERS: dict[str, Callable[[Document, Value], None]] = {
    "fallback": _fallbacks,
    "lists": _lists,
    "cell": _cell,
    "risky": lambda document, value: document.risky.extend(_rules(document, "ask", "execute", value)),
}
