"""A URL's path: the one spelling that is judged and sent, and globs on it.

Servers differ on case, `%2F`, `//` and `;`. So an allow must match the path as it stands, while a deny or an
ask matches any way to read it. A path that some server would take out of its folder is refused.
"""

import fnmatch
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from urllib.parse import quote, unquote

MAX_PATH = 8192
_PLAIN = "!$&'()*+,/:;=@"
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]").fullmatch
_NPM_SCOPE = re.compile(r"(/(?:@|%40)[\w.*-]+)%2F", re.A)
_SEPARATOR = re.compile("%2F|%5C")
_ESCAPED_SLASH = "\0"


def normalise(path: str) -> str:
    """As RFC 3986 does it, which no server may tell from the original. Raises ValueError."""
    if len(path) > MAX_PATH:
        raise ValueError(f"The path is longer than the limit of {MAX_PATH:,} characters.")
    if not path.startswith("/") or re.search(r"[\\?#]|%(?![0-9A-Fa-f]{2})", path):
        raise ValueError("The path must start with a slash, and hold no backslash, `#` or stray `%`.")
    kept: list[str] = []
    for name in _ESCAPE.sub(_plainest, quote(path, _PLAIN + "%")).split("/")[1:]:
        if name == "..":
            del kept[-1:]
        if name not in (".", ".."):
            kept.append(name)
    path = "/" + "/".join([*kept, ""] if name in (".", "..") else kept)
    if {".", ".."} & set(loosely(path)) or re.search(r"[\x00-\x1f\x7f]", _decoded(path)):
        raise ValueError("The path hides a `..` or a control character, so servers may read it differently.")
    return path


def _plainest(escape: re.Match[str]) -> str:
    return character if _UNRESERVED(character := unquote(escape[0])) else escape[0].upper()


def _decoded(text: str) -> str:
    """A proxy may decode a path before its server does."""
    return unquote(unquote(unquote(text)))


def loosely(path: str) -> list[str]:
    """The names in a path, as the most forgiving server reads them."""
    return [name for each in re.split(r"[/\\]", _decoded(path)) if (name := _loose_name(each))]


def _loose_name(name: str) -> str:
    return name.partition(";")[0].strip().casefold()


def _exactly(path: str) -> list[str]:
    """Still escaped. npm writes `@scope/name` with either kind of slash."""
    return _SEPARATOR.sub(_ESCAPED_SLASH, _NPM_SCOPE.sub(r"\1/", path)).split("/")[1:]


def allows(glob: str, path: str) -> bool:
    """Both are normalised. A `*` never stands for an escaped slash, which may be a real one to the server."""
    return _walk(_exactly(glob), _exactly(path), _fits_exactly)


def catches(glob: str, path: str) -> bool:
    wanted = [name.casefold() for name in re.split("/|%2F", glob) if name]
    whole = [name for each in path.split("/") if (name := _loose_name(_decoded(each)))]
    return allows(glob, path) or any(_walk(wanted, names, _fits_loosely) for names in (loosely(path), whole))


def _fits_exactly(glob: str, name: str) -> bool:
    return glob.count(_ESCAPED_SLASH) == name.count(_ESCAPED_SLASH) and fits(glob, unquote(name), unquote)


def _fits_loosely(glob: str, name: str) -> bool:
    return fits(glob, name, _folded)


def _folded(text: str) -> str:
    return _decoded(text).casefold()


def fits(glob: str, text: str, literal: Callable[[str], str] = str) -> bool:
    """Only `*` is special. `literal` gives the text that each piece between the stars stands for."""
    return bool(_compiled(glob, literal).match(text))


@lru_cache(maxsize=4096)
def _compiled(glob: str, literal: Callable[[str], str]) -> re.Pattern[str]:
    pieces = (re.sub(r"[*?[]", r"[\g<0>]", literal(piece)) for piece in glob.split("*"))
    return re.compile(fnmatch.translate("*".join(pieces)))


def _walk(globs: Sequence[str], names: Sequence[str], fit: Callable[[str, str], bool]) -> bool:
    """`**` stands for any number of names. Each pair of a glob and a name is tried once at most."""
    reached = [0]
    for glob in globs:
        if glob == "**":
            reached = list(range(reached[0], len(names) + 1))
        elif not (reached := [at + 1 for at in reached if at < len(names) and fit(glob, names[at])]):
            return False
    return reached[-1] == len(names)
