"""What the page is sent. Each text in it has its control and bidirectional characters made visible."""

import json
import math

from starlette.responses import Response

from byleave_broker.api.errors import ByleaveError
from byleave_console.terminal.text import visible


class Gone(ByleaveError):
    """What the page names is not there, or no longer."""


def reply(value: object, status: int = 200) -> Response:
    return Response(json.dumps(_shown(value), default=str), status, media_type="application/json")


def _shown(value: object) -> object:
    if isinstance(value, str):
        return visible(value)
    if isinstance(value, dict):
        return {visible(str(name)): _shown(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_shown, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
