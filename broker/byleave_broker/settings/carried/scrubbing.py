"""Takes credentials out of the value of a setting that is otherwise carried, and finds those in a cache."""

import re
from collections.abc import Mapping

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


def expanded(text: str, environ: Mapping[str, str]) -> str:
    """With the value of each `${NAME}`, since a cell lacks the variable. One that names a secret stays."""

    def value(found: re.Match[str]) -> str:
        name, how, fallback = found[1], found[2], found[3] or ""
        given = environ.get(name)
        if given is None or (how == ":-" and not given):
            return fallback if how else found[0]
        return found[0] if shapes.is_secret_name(name) or not given.isprintable() else given

    return re.sub(r"\$\{(?:env\.)?(\w+)(?:(\?|:?-)([^${}]*))?\}", value, text)


def has_a_secret_url(text: str) -> bool:
    """In a cache's file, where strings may follow each other with nothing between."""
    # Below a folder of two hex digits, a path is a hash.
    folders = set(re.findall(r"://[\w.:-]+(/(?:(?![0-9a-f]{2}/)[\w.~%@+=-]+/)*)", text, re.A))
    parameters = set(re.findall(r"[?&](?<=[\w./%+-]{4}.)([\w.-]{1,64})=([\w%+/.~-]{6,200})", text, re.A))
    return bool(
        re.search(r"://(?!git@)[!-.0-?A-~]{1,2000}@", text)
        or any(_without_token(each) != each for each in folders)
        or any(shapes.is_secret_name(name) or shapes.looks_generated(value) for name, value in parameters)
    )
