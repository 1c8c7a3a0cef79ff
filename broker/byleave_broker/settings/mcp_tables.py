"""The `[mcp.NAME]`, `[tools.NAME]` and `[hooks.NAME]` tables of the person's config."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

import pydantic
from pydantic import Field

from byleave_broker.base.errors import UsageError
from byleave_broker.settings.config import Table, config_file
from byleave_policies.hosts import normalise_target

Seconds = Annotated[float, Field(gt=0, le=10**7)]
NAME = r"[a-z][a-z0-9_-]{0,47}"
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


class Confined(Table):
    """What a program gets beside the system's folders."""

    read: list[str] = []  # noqa: RUF012
    write: list[str] = []  # noqa: RUF012
    network: list[str] = []  # noqa: RUF012
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = {}  # noqa: RUF012
    timeout_secs: Seconds | None = None

    @pydantic.field_validator("command", "argv", "env", check_fields=False)
    @classmethod
    def _no_nul(cls, words: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
        if "\0" in "".join(words.values() if isinstance(words, dict) else words):
            raise ValueError("a program cannot be given a NUL")
        return words

    @pydantic.field_validator("network")
    @classmethod
    def _resources(cls, targets: list[str]) -> list[str]:
        return [resource for target in targets for resource in normalise_target(target)]


class ServerSettings(Confined):
    command: list[str] = []  # noqa: RUF012
    workspace: Literal["none", "read", "write"] = "none"
    plain: bool = False
    """It writes the workspace directly, also where commands work on a stage."""
    url: str = ""
    transport: Literal["http", "sse"] = "http"
    headers: dict[str, str] = {}  # noqa: RUF012
    trusted: bool = False
    start_secs: Seconds = 20

    @property
    def has_authorization(self) -> bool:
        return "authorization" in map(str.lower, self.headers)

    @pydantic.model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        others = (
            {"workspace", "plain", "read", "write", "network", "env"}
            if self.url
            else {"transport", "headers"}
        )
        if wrong := sorted(others & self.model_fields_set):
            raise ValueError(f"`{wrong[0]}` does not go with `{'url' if self.url else 'command'}`")
        parts = urlsplit(self.url)
        if self.url and (parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc):
            raise ValueError("`url` must look like https://example.com/mcp; a token goes in `headers`")
        return self


class Parameter(Table):
    type: Literal["string", "integer", "number", "boolean", "path"] = "string"
    description: str | None = None
    choices: list[str] | None = Field(None, min_length=1)
    default: bool | int | float | str | None = None
    required: bool = True
    flag: str | None = None
    """What stands for a true boolean."""

    @pydantic.model_validator(mode="after")
    def _fits_type(self) -> Self:
        if (self.type == "boolean") != (self.flag is not None):
            raise ValueError("a boolean needs a `flag`, and no other type takes one")
        if self.choices and self.type != "string":
            raise ValueError("only a string takes `choices`")
        kinds = {"integer": (int,), "number": (int, float), "boolean": (bool,)}.get(self.type, (str,))
        if self.default is not None and type(self.default) not in kinds:
            raise ValueError(f"`default` is not of the type {self.type}")
        return self


class ToolSettings(Confined):
    description: str
    argv: list[str] = Field(min_length=1)
    parameters: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], Parameter] = {}  # noqa: RUF012
    workspace: Literal["read", "write"] = "read"
    module: str = ""
    """A WASI module, which runs in place of a program and is given `argv`."""

    @pydantic.model_validator(mode="after")
    def _module_only_reads(self) -> Self:
        if self.module and (self.workspace == "write" or self.write or self.network):
            raise ValueError(
                "a `module` only reads, so it takes no `write`, `network` or writable `workspace`"
            )
        return self

    @pydantic.model_validator(mode="after")
    def _placeholders_match(self) -> Self:
        used = {name for word in self.argv for name in PLACEHOLDER.findall(word) if name}
        if odd := sorted(used ^ self.parameters.keys()):
            raise ValueError(f"`{odd[0]}` must be both in `parameters` and, in braces, in `argv`")
        if any(PLACEHOLDER.findall(self.argv[0])):
            raise ValueError("the program cannot be a parameter")
        return self


class HookSettings(Confined):
    on: Literal["before_call", "after_call", "turn_end"]
    argv: list[str] = Field(min_length=1)
    tools: list[str] = Field(["*"], min_length=1)
    workspace: Literal["none", "read", "write"] = "none"

    @pydantic.model_validator(mode="after")
    def _fits_event(self) -> Self:
        if self.on == "turn_end" and "tools" in self.model_fields_set:
            raise ValueError("`tools` does not go with `turn_end`")
        if self.on == "before_call" and self.workspace == "write":
            raise ValueError("a hook cannot write the workspace before a call, which may yet be refused")
        return self


T = TypeVar("T", ServerSettings, ToolSettings, HookSettings)


def checked(shape: type[T], key: str, name: str, table: Mapping[str, Any]) -> T:
    where = f"{config_file()}: {key}.{name}"
    if not re.fullmatch(NAME, name):
        raise UsageError(f"{where}: a name takes lower-case letters, digits, _ and -, at most 48.")
    try:
        return shape.model_validate(table)
    except pydantic.ValidationError as error:
        raise UsageError(_fault(shape, where, error)) from None


def _fault(shape: type[Table], where: str, error: pydantic.ValidationError) -> str:
    fault = error.errors()[0]
    place = [str(part) for part in fault["loc"]]
    problem = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        known = (Parameter if len(place) > 1 else shape).model_fields
        close = difflib.get_close_matches(place[-1], known, 1)
        problem = f"No such key. Did you mean {', '.join(close or known)}"
    return f"{'.'.join([where, *place])}: {problem.removesuffix('.')}."
