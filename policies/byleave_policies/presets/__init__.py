"""The presets: TOML files beside this one. Each stands on `common.toml`."""

import os
from functools import cache

from byleave_policies.load.document import parse
from byleave_policies.rules import Document

NAMES = ("readonly", "strict", "default", "review", "dev", "ci")


def documents(name: str) -> list[Document]:
    """The files that make a preset, lowest first."""
    document = _read(name)
    return [*documents(document.extends), document] if document.extends else [document]


@cache
def _read(name: str) -> Document:
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), encoding="utf-8") as file:
        return parse(file.read(), f"{name}.toml", "preset")
