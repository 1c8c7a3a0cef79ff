"""The table of tools: the built-in one, with what the person's config adds."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from byleave_broker.base.errors import UsageError
from byleave_broker.settings import config
from byleave_broker.settings.carried.entries import Entry

FORMATS = ("ini", "lines", "text", "toml", "xml", "yaml")


def allows(entry: Entry, key: Sequence[str]) -> bool:
    """`key` is the names that lead to a value. A pattern of `plain` reaches into no deeper table."""
    shallow = [each for each in entry.plain if each.count(".") == len(key) - 1]
    return fits(".".join(key), (*entry.keys, *shallow))


def fits(key: str, patterns: Sequence[str]) -> bool:
    """Tools take `saveExact`, `save_exact` and `save-exact` for one key."""
    return any(matches(_bare(key), _bare(each)) for each in patterns)


def matches(name: str, glob: str) -> bool:
    """Only `*` is special. Compiling some hundred globs would slow every start."""
    start, star, _ = glob.partition("*")
    if not star or not name.startswith(start):
        return name == glob
    return re.fullmatch(".*".join(map(re.escape, glob.split("*"))), name, re.S) is not None


@lru_cache(1024)
def _bare(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")


def load_table() -> dict[str, Entry]:
    tables = dict(_built_in())
    added = config.parse(config.read_text()).get("settings", {}) if config.may_have("settings") else {}
    if isinstance(added, dict):
        for name, fields in added.items():
            tables[name] = _extended(name, tables.get(name, {}), fields)
    table = {name: Entry(name, **fields) for name, fields in tables.items()}
    for name, entry in table.items():
        if entry.store and not table.get(entry.store, Entry("")).downloads:
            raise _fault(name, "store", "No entry of downloads has that name.")
        if entry.keys_of:
            if entry.keys_of not in table:
                raise _fault(name, "keys_of", "No entry has that name.")
            table[name] = entry._replace(keys=(*entry.keys, *table[entry.keys_of].keys))
    return table


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    with open(os.path.join(os.path.dirname(__file__), "table.toml"), "rb") as file:
        return tomllib.load(file)


def _extended(name: str, fields: Mapping[str, Any], added: object) -> dict[str, Any]:
    """Lists grow, and other values are replaced."""
    if not re.fullmatch(r"[\w-]+", name) or not isinstance(added, dict):
        raise _fault(name, "", "Give a table, named with letters, digits and hyphens.")
    merged = dict(fields)
    for key, value in added.items():
        if (default := Entry._field_defaults.get(key)) is None:
            raise _fault(name, key, f"No such key. There are {', '.join(Entry._field_defaults)}.")
        if default == ():
            if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
                raise _fault(name, key, "Give a list of strings.")
            value = [*fields.get(key, ()), *value]
        elif type(value) is not type(default):
            raise _fault(name, key, "Give true or false." if default is False else "Give a string.")
        merged[key] = value
    _check(Entry(name, **merged))
    return merged


def _check(entry: Entry) -> None:
    is_in_home = entry.to.startswith("~/") and not {"", ".", ".."} & set(entry.to.split("/"))
    if (entry.file or entry.downloads) and not is_in_home:
        raise _fault(entry.name, "to", "Give a path that starts with ~/.")
    if entry.format not in FORMATS:
        raise _fault(entry.name, "format", f"Give one of {', '.join(FORMATS)}.")
    if entry.keys and entry.file and entry.format == "text":
        raise _fault(entry.name, "format", "Give the file's format, or all of it would be carried.")
    if entry.downloads and not (entry.link or entry.copy or entry.wheels_named_in):
        raise _fault(entry.name, "link", "Give `link` or `copy`, to say which of the downloads to take.")
    for key in ("link", "copy", "enter", "shown", "urls", "commands", "holding", "refusal"):
        try:
            # All entries' `commands` are searched as one, in which a flag cannot stand for the whole.
            re.compile(f"|{entry.commands}" if key == "commands" else getattr(entry, key))
        except re.error as error:
            raise _fault(entry.name, key, f"It is not a regular expression: {error}.") from None


def _fault(name: str, key: str, problem: str) -> UsageError:
    where = config.spell(("settings", name, *filter(None, [key])))
    return UsageError(f"{config.config_file()}: {where}: {problem}")
