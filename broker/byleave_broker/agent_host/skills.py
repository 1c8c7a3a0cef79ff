"""Reads a skill's SKILL.md."""

import os
import re
from dataclasses import dataclass

_MOST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.S)
_FIELD = re.compile(r"^(name|description) *:(.*\n(?:[ \t].*\n|\n)*)", re.M | re.I)
_BLOCK = re.compile(r" *[>|][+\d-]{0,2} *(#.*)?\n")
_QUOTED = re.compile(r"""('(?:[^']|'')*'|"(?:[^"\\]|\\.)*")( #.*)?""")


@dataclass(frozen=True)
class Found:
    name: str
    description: str
    folder: str
    body: str


def parse_skill(text: str, folder: str) -> Found:
    """Only the two fields are taken, as plain, quoted or block scalars: the broker parses no YAML.

    Raises ValueError.
    """
    if not (head := _FRONT_MATTER.match(text)):
        raise ValueError("it must start with `name:` and `description:` between two lines of ---")
    fields = {name.lower(): _scalar(value) for name, value in _FIELD.findall(head[1])}
    name = fields.get("name") or os.path.basename(folder)
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("its name must be at most 64 letters, digits and hyphens")
    if not fields.get("description"):
        raise ValueError("it has no description")
    return Found(name, fields["description"][:_MOST_DESCRIPTION], folder, text[head.end() :].strip())


def _scalar(value: str) -> str:
    if block := _BLOCK.match(value):
        return " ".join(value[block.end() :].split())
    line = " ".join(value.split())
    if quoted := _QUOTED.fullmatch(line):
        return quoted[1][1:-1].replace("''" if line[0] == "'" else '\\"', line[0])
    return " ".join(re.sub(r"[ \t]#(?!\S).*", "", value).split())
