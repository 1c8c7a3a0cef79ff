"""The arguments of `bash` or `exec` as one line. They may be invalid."""

import shlex
from collections.abc import Mapping
from typing import Any


def command_line(args: Mapping[str, Any]) -> str:
    piped = [each for each in _listed(args.get("pipe")) if isinstance(each, dict)]
    return " | ".join(
        f"{each.get('command', '')} {shlex.join(map(str, _listed(each.get('args'))))}".rstrip()
        for each in (args, *piped)
    )


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
