"""The person's config.toml. It is trusted, since no cell can reach it; it is never written half."""

import difflib
import os
import re
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from byleave_broker.base.errors import UsageError
from byleave_broker.base.folders import config_folder

VERSION = 1
LEAST_CONTEXT_TOKENS = 2048
MASK = "********"
ProviderName = Literal["anthropic", "openai"]
Key = tuple[str, ...]
Price = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_SECRET_NAME = re.compile(r"(key|token|secret|password)$", re.I)
_URL_USER = re.compile(r"(?<=://)[^/@\s]+(?=@)")


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class ProviderConfig(Table):
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = pydantic.Field(default=None, repr=False)
    api_key_env: Annotated[str, pydantic.Field(pattern=f"^{_VARIABLE_NAME}$")] | None = None


class ModelConfig(Table):
    """Prices are in US dollars for a million tokens."""

    context_tokens: Annotated[int, pydantic.Field(ge=LEAST_CONTEXT_TOKENS)] | None = None
    max_output_tokens: pydantic.PositiveInt | None = None
    thinking: bool = False
    input_price: Price | None = None
    output_price: Price | None = None
    cache_read_price: Price | None = None
    cache_write_price: Price | None = None


class Config(Table):
    version: Literal[1] = 1
    provider: ProviderName | None = None
    max_steps: pydantic.PositiveInt = 200
    retries: Annotated[int, pydantic.Field(ge=0, le=10)] = 4
    anthropic: ProviderConfig = pydantic.Field(default_factory=ProviderConfig)
    openai: ProviderConfig = pydantic.Field(default_factory=ProviderConfig)
    models: dict[str, ModelConfig] = {}
    # The parts of Byleave that use these tables check what is in them.
    mcp: dict[str, dict[str, Any]] = {}
    tools: dict[str, dict[str, Any]] = {}
    search: dict[str, Any] = {}


def config_file() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    """`${VAR}` is left as it is written: pass a value through `expand` when it is used."""
    return _validated(_parse(_read()))


def expand(value: str) -> str:
    def look_up(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UsageError(f"{config_file()} uses {found[0]}, which is not set.")
        return os.environ[found[1]]

    return _VARIABLE.sub(look_up, value)


def settings() -> dict[str, Any]:
    """What the file sets, by dotted key, with secrets masked."""
    return {spell(key): _masked(key, value) for key, value in _flatten(_parse(_read()), ())}


def secret_values() -> Iterator[str]:
    """The keys that the file holds or names, for masking them wherever else they turn up."""
    for key, value in _flatten(_parse(_read()), ()):
        if isinstance(value, str) and key[-1] == "api_key_env":
            yield os.environ.get(value, "").strip()
        elif isinstance(value, str) and _SECRET_NAME.search(key[-1]):
            yield _VARIABLE.sub(lambda found: os.environ.get(found[1], ""), value).strip()


def parse_key(text: str) -> Key:
    """A key as TOML spells it. A model's name needs no quotes: `models.gpt-4.1.input_price`."""
    if (model := re.fullmatch(r"models\.([^'\"\s]+)\.(\w+)", text)) and model[2] in ModelConfig.model_fields:
        return "models", model[1], model[2]
    try:
        [(key, _)] = _flatten(tomllib.loads(f"{text} = 0"), ())
    except ValueError:
        raise UsageError(f'{text!r} is not a key. Quote an unusual part: models."a:1.5".thinking') from None
    return key


def spell(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part, re.A) else f'"{part}"' for part in key)


def set_value(key: Key, text: str) -> None:
    """`text` is taken as a TOML value if that fits the key, and otherwise as a string."""
    import tomlkit

    try:
        _change({key: tomlkit.value(text)})
    except (ValueError, UsageError):
        _change({key: text})


def set_values(values: Mapping[Key, str | int | None]) -> None:
    """All of them, or none. None removes a key, if it is there."""
    present = dict(_flatten(_parse(_read()), ()))
    _change({key: text for key, text in values.items() if text is not None or key in present})


def unset_value(key: Key) -> None:
    _change({key: None})


def _change(values: Mapping[Key, object]) -> None:
    import tomlkit

    text = _read()
    _parse(text)
    document = tomlkit.parse(text)
    document.setdefault("version", VERSION)
    for key, value in values.items():
        table: Any = document
        for depth, part in enumerate(key[:-1], 2):
            table = table.setdefault(part, tomlkit.table(is_super_table=depth < len(key)))
            if not isinstance(table, Mapping):
                raise UsageError(f"{spell(key)}: {part} is not a table.")
        if value is not None:
            table[key[-1]] = value
        elif key[-1] in table:
            del table[key[-1]]
        else:
            raise UsageError(f"{spell(key)} is not set.")
    text = tomlkit.dumps(document)
    if any(
        value is not None for value in values.values()
    ):  # Removing a key must work in a file that has other faults.
        _validated(_parse(text))
    _write(text)


def _read() -> str:
    try:
        return config_file().read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read {config_file()}: {error}") from None


def _write(text: str) -> None:
    target = config_file().resolve()  # A link into a person's dotfiles stays a link.
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            with draft.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot write {target}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{config_file()}: {error}") from None
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise UsageError(f"{config_file()} has version {version}, which needs a newer Byleave.")
    return values


def _validated(values: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    key, problem = tuple(map(str, fault["loc"])), f"{fault['msg']}."
    if fault["type"] == "string_pattern_mismatch":
        problem = "Give the name of a variable. The key itself goes in api_key."
    elif fault["type"] == "extra_forbidden":
        table = Config if len(key) == 1 else ModelConfig if key[0] == "models" else ProviderConfig
        names = difflib.get_close_matches(key[-1].lower(), table.model_fields, 1) or table.model_fields
        problem = f"No such key. Did you mean {', '.join(names)}?"
    raise UsageError(f"{config_file()}: {spell(key)}: {problem}")


def _flatten(table: Mapping[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*prefix, name))
        else:
            yield (*prefix, name), value


def _masked(key: Key, value: Any) -> Any:
    if isinstance(value, str) and _VARIABLE.fullmatch(value):
        return value
    if key[-1] == "api_key_env" and not re.fullmatch(_VARIABLE_NAME, str(value)):
        return MASK
    if _SECRET_NAME.search(key[-1]) or {"env", "headers"} & set(key[:-1]):
        return MASK
    return _URL_USER.sub(MASK, value) if isinstance(value, str) else value
