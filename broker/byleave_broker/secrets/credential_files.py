"""Finds the secret values in a file of credentials, by the format that its name suggests."""

import os
import re
from collections.abc import Iterator

from byleave_broker.secrets import assignments
from byleave_broker.secrets import credential_shapes as shapes
from byleave_broker.secrets.credential_values import (
    URL,
    Found,
    anywhere,
    in_settings,
    in_variable,
    is_path,
    spellings,
)

_ENVIRONMENT_FILE = re.compile(
    r"(?:^|[._-])(?:env|envrc|vars|flaskenv)(?:$|[._~#-])|^\.secrets$", re.IGNORECASE
)
_PLAIN = re.compile(
    r"[A-Za-z_.,:/@*-]+|[0-9.,:]+[A-Za-z%]{0,3}|[\w.-]+(?:\.[a-z]+|:[0-9]+)|[a-z]+(?:-\w+)*-[0-9]"
)
_NETRC = re.compile(r"""(?<!\S)(?:password|account)\s+(?:"((?:[^"\\]|\\.)*+)"|(\S+))""")
_PGPASS = re.compile(r"^(?!#)(?:(?:[^:\\\n]|\\.)*+:){4}(.+)", re.M)


def in_file(path: str, text: str) -> Iterator[Found]:
    name = os.path.basename(path)
    text = text.replace("\r\n", "\n")
    yield from anywhere(text)
    if _ENVIRONMENT_FILE.search(name) and not name.endswith((".json", ".yml", ".yaml")):
        pairs = assignments.assignments(text)
        for comment in re.findall(r"^[ \t]*+#++([^=\n]*+=.*)", text, re.M):  # It may still be valid.
            pairs += assignments.assignments(comment)
        for key, value in pairs:
            yield from in_variable(key, value)
            if not shapes.mentions_secret(key) and not shapes.is_setting_name(key) and not _is_plain(value):
                yield from spellings(value, sure=False)
    elif "netrc" in name:
        for quoted, bare in _NETRC.findall(text):
            yield from spellings(bare or _unescaped(quoted))
    elif "pgpass" in name:
        for password in _PGPASS.findall(text):
            yield from spellings(password)
            yield from spellings(_unescaped(password))
    elif re.fullmatch(r"[^\s=:<]+=*", text.strip()):  # The file is the token.
        yield from spellings(text.strip())
    else:
        yield from in_settings(text)


def _is_plain(value: str) -> bool:
    """Whether a value is harmless whatever its name: a word, a number, a host, a path or a URL."""
    if URL.match(value) or is_path(value) or shapes.is_reference(value) or value.lstrip().startswith("{"):
        return True
    return len(value) <= 256 and _PLAIN.fullmatch(value) is not None


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)
