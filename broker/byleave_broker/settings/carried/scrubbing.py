"""Takes credentials out of the value of a setting that is otherwise carried."""

import re

from byleave_broker.secrets import credential_shapes as shapes

WITHHELD = "withheld"

_USER = re.compile(r"(?<=://)(?!git@)[^/\s]*@")
_PATH = re.compile(r"((?<!file)://[^/\s\"',|]*)([^\s\"',|]*)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_NAMED = re.compile(r"""(?<![\w.-])(?:([\w.-]++)=|(--[\w-]++) +)("[^"]*"|'[^']*'|[^\s&"']+)""")


def scrubbed(value: str) -> str:
    """An index keeps its host, so that a private name is never looked up in a public one."""
    value = _PATH.sub(lambda url: url[1] + _without_token(url[2]), _USER.sub("", value))
    value = _NAMED.sub(_without_secret, value)
    for start, end in reversed(shapes.embedded(value)):
        value = value[:start] + WITHHELD + value[end:]
    return shapes.ISSUED.sub(WITHHELD, value)


def _without_token(path: str) -> str:
    """Some registries take a token as a part of the path, and conda's after `/t/`."""

    def part(found: re.Match[str]) -> str:
        is_token = len(found[0]) >= 16 and shapes.looks_generated(found[0]) and not _UUID.fullmatch(found[0])
        return WITHHELD if is_token else found[0]

    return re.sub(r"[^/?&=#]+", part, re.sub(r"^/t/[^/]+", f"/t/{WITHHELD}", path))


def _without_secret(found: re.Match[str]) -> str:
    is_secret = shapes.is_secret_name(found[1] or found[2]) and not found[3].startswith(("-", "$"))
    return found[0].removesuffix(found[3]) + WITHHELD if is_secret else found[0]
