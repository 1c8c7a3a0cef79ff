"""Leaves the optional parts of a floor out of the broker's process until a session uses them.

A floor lists those modules in its `__init__`. Others write `from FLOOR import MODULE` as usual, and the first
use of a name in it loads it. It comes from its floor's own folder, which no job can write.
"""

import importlib
import sys
from collections.abc import Callable
from functools import cache, partial


class _Unloaded:
    _load: Callable[[], object]

    def __init__(self, name: str) -> None:
        vars(self)["_load"] = cache(partial(importlib.import_module, name))

    def __getattr__(self, name: str) -> object:
        return getattr(self._load(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._load(), name, value)


def on_demand(package: str, *modules: str) -> None:
    for module in modules:
        setattr(sys.modules[package], module, _Unloaded(f"{package}.{module}"))
