"""All that a peer may send. Anything else, an unknown field included, ends that peer."""

from typing import Annotated, Any, Literal

import pydantic

from byleave.framing import PeerViolation

VERSION = 1

Number = Annotated[int, pydantic.Field(ge=0, lt=1 << 53)]


class _Message(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid", frozen=True)


class Hello(_Message):
    type: Literal["hello"]
    version: int
    approver: bool = False


class Operation(_Message):
    tool: str
    args: Any = pydantic.Field(default_factory=dict)
    """The tool judges these, so that wrong ones give an `invalid` result."""


class Call(Operation):
    type: Literal["call"]
    id: Number


class Preflight(_Message):
    type: Literal["preflight"]
    id: Number
    operations: list[Operation]


class Tools(_Message):
    type: Literal["tools"]
    id: Number


class Cancel(_Message):
    type: Literal["cancel"]
    id: Number


class Answer(_Message):
    type: Literal["answer"]
    question: Number
    choice: Literal["once", "session", "always", "no"]
    message: str = ""
    wider: list[Literal["program", "folder", "git", "edits"]] = []
    only: list[str] = []


Request = Call | Preflight | Tools
Message = Hello | Request | Cancel | Answer

_ADAPTER = pydantic.TypeAdapter[Message](Annotated[Message, pydantic.Field(discriminator="type")])


def parse(value: dict[str, Any]) -> Message:
    # Before its fields are checked, since a later version's hello may have others.
    if value.get("type") == "hello" and value.get("version") != VERSION:
        raise PeerViolation(f"this broker speaks only version {VERSION} of the protocol")
    try:
        return _ADAPTER.validate_python(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise PeerViolation(f"{'.'.join(map(str, first['loc'])) or 'type'}: {first['msg']}"[:300]) from None
