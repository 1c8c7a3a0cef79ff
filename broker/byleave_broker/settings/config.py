"""The person's config.toml. It is trusted, since no cell can reach it."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from byleave_broker.base.errors import UsageError
from byleave_broker.base.folders import config_folder

VERSION = 1
LEAST_CONTEXT_TOKENS = 2048
ProviderName = Literal["anthropic", "openai"]
Key = tuple[str, ...]
Price = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]

VARIABLE = re.compile(r"\$\{(\w+)\}")
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
SECRET_NAME = re.compile(r"(key|token|secret|password)$", re.I)


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class ProviderConfig(Table):
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = pydantic.Field(default=None, repr=False)
    api_key_env: Annotated[str, pydantic.Field(pattern=f"^{VARIABLE_NAME}$")] | None = None


class ModelConfig(Table):
    """Prices are in US dollars for a million tokens."""

    context_tokens: Annotated[int, pydantic.Field(ge=LEAST_CONTEXT_TOKENS)] | None = None
    max_output_tokens: pydantic.PositiveInt | None = None
    thinking: bool = False
    listed_as: str | None = None
    """Its PROVIDER/MODEL in the catalogue, where its URL and name do not tell."""
    api: Literal["chat", "responses"] | None = None
    input_price: Price | None = None
    output_price: Price | None = None
    cache_read_price: Price | None = None
    cache_write_price: Price | None = None


class WorkerConfig(Table):
    model: str | None = None
    calls: pydantic.PositiveInt | None = None
    tokens: pydantic.PositiveInt | None = None
    cost_usd: Price | None = None
    wall_secs: pydantic.PositiveInt | None = None


class Config(Table):
    version: Literal[1] = 1
    provider: ProviderName | None = None
    max_steps: pydantic.PositiveInt = 200
    retries: Annotated[int, pydantic.Field(ge=0, le=10)] = 4
    anthropic: ProviderConfig = pydantic.Field(default_factory=ProviderConfig)
    openai: ProviderConfig = pydantic.Field(default_factory=ProviderConfig)
    models: dict[str, ModelConfig] = {}
    workers: dict[Literal["all", "explorer", "researcher", "reviewer", "qa"], WorkerConfig] = {}
    disabled_skills: list[str] = []
    # The parts of Byleave that use these tables check what is in them.
    mcp: dict[str, dict[str, Any]] = {}
    tools: dict[str, dict[str, Any]] = {}
    hooks: dict[str, dict[str, Any]] = {}
    search: dict[str, Any] = {}
    notify: dict[str, Any] = pydantic.Field(default={}, repr=False)
    settings: dict[str, dict[str, Any]] = {}


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    """`${VAR}` is left as it is written: pass a value through `expand` when it is used."""
    return validated(parse(read_text()))


def may_have_hooks() -> bool:
    """Quick, and true in doubt: also for a misspelt table, and for a file that cannot be read."""
    try:
        return os.path.exists(config_file()) and bool(re.search(r"(?im)^[ \t\[\"']*hook", read_text()))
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
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{config_file()}: {error}") from None
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise UsageError(f"{config_file()} has version {version}, which needs a newer Byleave.")
    return values


def validated(values: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    key, problem = tuple(map(str, fault["loc"])), f"{fault['msg']}."
    if fault["type"] == "string_pattern_mismatch":
        problem = "Give the name of a variable. The key itself goes in api_key."
    elif fault["type"] == "extra_forbidden":
        tables: dict[str, type[Table]] = {"models": ModelConfig, "workers": WorkerConfig}
        table = Config if len(key) == 1 else tables.get(key[0], ProviderConfig)
        names = difflib.get_close_matches(key[-1].lower(), table.model_fields, 1) or table.model_fields
        problem = f"No such key. Did you mean {', '.join(names)}?"
    raise UsageError(f"{config_file()}: {spell(key)}: {problem}")


def flatten(table: Mapping[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, (*prefix, name))
        else:
            yield (*prefix, name), value
