"""Values from outside, such as a tool's arguments or a table of the config. msgspec checks their types."""

import re
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, dataclass_transform, get_args, get_origin

import msgspec
from msgspec.structs import force_setattr

T = TypeVar("T")
Step = Callable[[Any], Any]


class Check(NamedTuple):
    """In an `Annotated` type: it gets the value, and gives the one to keep or raises ValueError."""

    step: Step


class Fault(NamedTuple):
    place: tuple[str, ...]
    problem: str
    """It does not repeat the value, which may be a secret."""
    known: tuple[str, ...] | None = None
    """If the key is unknown: those that there are."""


class Invalid(ValueError):
    def __init__(self, faults: list[Fault]) -> None:
        place, problem, _ = faults[0]
        super().__init__(f"{'.'.join(place)}: {problem}" if place else problem)
        self.faults: list[Fault] = faults


class _ByName(msgspec.StructMeta):
    def __new__(cls, *definition: Any, **options: Any) -> "_ByName":
        """msgspec does not pass `kw_only` on to a subclass."""
        options["kw_only"] = True
        return super().__new__(cls, *definition, **options)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(msgspec.field,))
class Checked(msgspec.Struct, metaclass=_ByName, frozen=True, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        for name, step in _steps_of_fields(type(self)):
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, step(value))
        self.check()

    def check(self) -> None:
        """Raises ValueError if the fields do not go together."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # A field may hold a key.


def convert(value: object, kind: type[T], *, strict: bool = True) -> T:
    """Raises Invalid. Unless `strict`, a string can stand for a number or a boolean."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except ValueError as error:
        said = str(error)
    from byleave._faults import first_faults

    raise Invalid(first_faults(value, kind, strict) or [Fault((), said)])


def whole_characters(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the text holds half of a surrogate pair") from None
    return text


def is_union(kind: object) -> bool:
    return get_origin(kind) in (Union, UnionType)


@lru_cache(maxsize=1024)
def _steps_of_fields(shape: type[Checked]) -> list[tuple[str, Step]]:
    return [(field.name, step) for field in msgspec.structs.fields(shape) if (step := step_of(field.type))]


def step_of(kind: object) -> Step | None:
    """What is left to do with a value once msgspec has taken it as a `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        steps = [step for step in (step_of(parts[0]), *(_step(parts[0], each) for each in parts[1:])) if step]
        return reduce(_after, steps) if steps else None
    if is_union(kind) and parts[1:] == (NoneType,):
        return step_of(parts[0])
    if origin is list and (item := step_of(parts[0])):
        return lambda items: list(map(item, items))
    if origin is dict and any(both := [step_of(part) for part in parts]):
        key, entry = (step or (lambda value: value) for step in both)
        return lambda entries: entries and {key(name): entry(value) for name, value in entries.items()}
    return None


def _after(first: Step, second: Step) -> Step:
    return lambda value: second(first(value))


def _step(kind: object, mark: object) -> Step | None:
    if isinstance(mark, Check):
        return mark.step
    if kind is str and isinstance(mark, msgspec.Meta):
        if mark.pattern:
            return partial(_matching, mark.pattern)
        if mark.min_length or mark.max_length:
            return whole_characters
    return None


def _matching(pattern: str, text: str) -> str:
    """msgspec only searches, and so lets a line break follow the `$`."""
    if not re.fullmatch(pattern, text):
        raise ValueError(f"String should match pattern '{pattern}'")
    return text
