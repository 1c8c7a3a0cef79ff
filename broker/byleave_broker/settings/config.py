"""The person's config.toml. It is trusted, since no cell can reach it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from byleave._checked import Check, Checked, Invalid, convert
from byleave_broker.base.errors import UsageError
from byleave_broker.base.folders import config_folder

VERSION = 1
LEAST_CONTEXT_TOKENS = 2048
ProviderName = Literal["anthropic", "openai"]
Key = tuple[str, ...]
Price = Annotated[float, Meta(ge=0, le=10**9)]
Positive = Annotated[int, Meta(gt=0)]

VARIABLE = re.compile(r"\$\{(\w+)\}")
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
SECRET_NAME = re.compile(r"(key|token|secret|password)$", re.I)


def _variable(name: str) -> str:
    if not re.fullmatch(VARIABLE_NAME, name):
        raise ValueError("Give the name of a variable. The key itself goes in api_key")
    return name


class ProviderConfig(Checked):
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    api_key_env: Annotated[str, Check(_variable)] | None = None


class ModelConfig(Checked, omit_defaults=True):
    """Prices are in US dollars for a million tokens."""

    context_tokens: Annotated[int, Meta(ge=LEAST_CONTEXT_TOKENS)] | None = None
    max_output_tokens: Positive | None = None
    thinking: bool = False
    listed_as: str | None = None
    """Its PROVIDER/MODEL in the catalogue, where its URL and name do not tell."""
    api: Literal["chat", "responses"] | None = None
    input_price: Price | None = None
    output_price: Price | None = None
    cache_read_price: Price | None = None
    cache_write_price: Price | None = None


class WorkerConfig(Checked, omit_defaults=True):
    model: str | None = None
    calls: Positive | None = None
    tokens: Positive | None = None
    cost_usd: Price | None = None
    wall_secs: Positive | None = None


class Config(Checked):
    version: Literal[1] = 1
    provider: ProviderName | None = None
    max_steps: Positive = 200
    retries: Annotated[int, Meta(ge=0, le=10)] = 4
    anthropic: ProviderConfig = field(default_factory=ProviderConfig)
    openai: ProviderConfig = field(default_factory=ProviderConfig)
    models: dict[str, ModelConfig] = {}
    workers: dict[Literal["all", "explorer", "researcher", "reviewer", "qa"], WorkerConfig] = {}
    disabled_skills: list[str] = []
    # The parts of Byleave that use these tables check what is in them.
    mcp: dict[str, dict[str, Any]] = {}
    tools: dict[str, dict[str, Any]] = {}
    hooks: dict[str, dict[str, Any]] = {}
    search: dict[str, Any] = {}
    notify: dict[str, Any] = {}
    settings: dict[str, dict[str, Any]] = {}


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    """`${VAR}` is left as it is written: pass a value through `expand` when it is used."""
    return validated(parse(read_text()))


def may_have(stem: str) -> bool:
    """Whether a table's name may start with `stem`. If none does, its user need not parse the file.

    True in doubt: also for a misspelt table, and for a file that cannot be read.
    """
    try:
        return os.path.exists(config_file()) and bool(re.search(rf"(?im)^[ \t\[\"']*{stem}", read_text()))
    except UsageError:
        return True


def expand(value: str) -> str:
    def look_up(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UsageError(f"{config_file()} uses {found[0]}, which is not set.")
        return os.environ[found[1]]

    return VARIABLE.sub(look_up, value)


def secret_values() -> Iterator[str]:
    """The keys that the file holds or names, for masking them wherever else they turn up."""
    for key, value in flatten(parse(read_text()), ()):
        if isinstance(value, str) and key[-1] == "api_key_env":
            yield os.environ.get(value, "").strip()
        elif is_secret(key):
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, str):
                    yield VARIABLE.sub(lambda found: os.environ.get(found[1], ""), each).strip()


def is_secret(key: Key) -> bool:
    """Under `notify`, a misspelt key may hold a URL with a token too."""
    is_plain = key[-1] in ("events", "delay_secs", "wait_secs", "user", "diffs", "base_url")
    return bool(SECRET_NAME.search(key[-1])) or (key[0] == "notify" and not is_plain)


def spell(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part, re.A) else f'"{part}"' for part in key)


def read_text() -> str:
    try:
        return config_file().read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {config_file()}: {error}") from None


def parse(text: str) -> dict[str, Any]:
    import tomllib

    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{config_file()}: {error}") from None
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise UsageError(f"{config_file()} has version {version}, which needs a newer Byleave.")
    return values


def validated(values: dict[str, Any]) -> Config:
    try:
        return convert(values, Config)
    except Invalid as error:
        key, problem, known = error.faults[0]
    if known:
        import difflib

        names = difflib.get_close_matches(key[-1].lower(), known, 1) or known
        raise UsageError(f"{config_file()}: {spell(key)}: No such key. Did you mean {', '.join(names)}?")
    raise UsageError(f"{config_file()}: {spell(key)}: {problem}.")


def flatten(table: Mapping[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, (*prefix, name))
        else:
            yield (*prefix, name), value
