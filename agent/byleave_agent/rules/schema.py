"""Describes and checks the few shapes of JSON that the agent's own tools and a skill's duties take."""

from typing import Any

from byleave_agent.providers.adapter import Json

_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}


class Invalid(Exception):
    """The message says how to mend it."""


def text(most: int, **more: Any) -> Json:
    return {"type": "string", "minLength": 1, "maxLength": most, **more}


def one_of(*names: str, **more: Any) -> Json:
    return {"type": "string", "enum": list(names), **more}


def list_of(item: Json, most: int, **more: Any) -> Json:
    return {"type": "array", "items": item, "maxItems": most, **more}


def table(required: Json, optional: Json | None = None) -> Json:
    properties = required | (optional or {})
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def check(schema: Json, value: Any, where: str = "") -> None:
    """Raises Invalid."""
    named = f"`{where}`" if where else "It"
    if type(value) is not _TYPES[schema["type"]]:
        raise Invalid(f"{named} must be of type {schema['type']}.")
    if value not in schema.get("enum", [value]):
        raise Invalid(f"{named} must be one of: {', '.join(map(str, schema['enum']))}.")
    if isinstance(value, str) and "maxLength" in schema and not 0 < len(value.strip()) <= schema["maxLength"]:
        raise Invalid(f"{named} must have 1 to {schema['maxLength']} characters.")
    if isinstance(value, list):
        if len(value) > schema["maxItems"]:
            raise Invalid(f"{named} can have at most {schema['maxItems']} items.")
        for index, item in enumerate(value):
            check(schema["items"], item, f"{where}.{index}")
    if isinstance(value, dict):
        known = schema["properties"]
        for name, item in value.items():
            if name not in known:
                raise Invalid(f"{named} has no `{name[:64]}`. It takes: {', '.join(known)}.")
            check(known[name], item, f"{where}.{name}".lstrip("."))
        for name in schema["required"]:
            if name not in value:
                raise Invalid(f"{named} needs `{name}`.")
