"""Tells a credential from a setting: by its name, by its own shape, or by its place in a URL or header."""

import re
from collections.abc import Iterator

from byleave_broker.secrets.masking import MASK
from byleave_policies import credentials

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
ISSUED = re.compile(credentials.ISSUED, re.ASCII)

# Most calls need none of these, so they are compiled on first use.
_USER_INFO = r"://([^\s/:@\"'`]*)(?::([^\s/\"'`]+))?@"
_PARAMETER = r"[?&]([\w.-]{1,64})=([^\s&#\"'`<>\\]+)"
_HEADER_HINTS = (b"authorization", b"cookie", b"-key", b"-token", b"-secret", b"-auth", b"apikey")
_HEADER = (
    r"(?i)(?<![\w-])((?:proxy-)?authorization|(?:set-)?cookie|apikey|[a-z-]{1,40}-(?:key|token|secret|auth))"
    r"\\?[\"']?:[ \t]*\\?[\"']?((?:bearer|basic|token|digest|negotiate|apikey)[ \t]+)?"
    r"([^\s\"'`\\]+(?:(?<=;) [^\s\"'`\\]+)*)"
)
_USER_OPTION = r" (?:-u ?|--(?:proxy-)?user[ =])[\"']?[^\s:\"']+:([^\s\"']+)"
_REFERENCE = r"\$\{.*|\$\(.*|\$[A-Z_][A-Z0-9_]*|\{.*\}|<.*>|%s|%\w+%|\*+|\$[a-z_]+"


def is_secret_name(name: str) -> bool:
    """Such as `DB_PASS` or `npmAuthToken`, but not `TOKEN_TTL` or `PUBLIC_KEY`."""
    if name.startswith("BUNDLE_") and re.match(credentials.NAMES_HOST_LOGIN, name):
        return True
    return mentions_secret(name) and not is_setting_name(name)


def mentions_secret(name: str) -> bool:
    return _fits(credentials.MENTIONS_SECRET, name)


def is_setting_name(name: str) -> bool:
    return _fits(credentials.NAMES_SETTING, name)


def _fits(pattern: str, name: str) -> bool:
    """The patterns are compiled on first use, which a start may never come to."""
    return re.match(pattern, re.sub(r"[^A-Za-z0-9]+", "_", name[-200:]), re.ASCII) is not None


def looks_generated(value: str) -> bool:
    """Whether a value is plainly a credential, so that no innocent text holds it by chance.

    In generated text, capitals, small letters and digits take turns much more often than in words.
    """
    if len(value) < 10 or " " in value or "://" in value:
        return False
    if ISSUED.match(value):
        return True
    runs = [_WORDS.findall(run) for run in re.findall(r"[A-Za-z0-9]+", value)]
    turns = sum(len(pieces) - 1 for pieces in runs)
    pieces = [piece for run in runs for piece in run]
    longest_mean = 5 if any(map(str.isdigit, pieces)) and len(value) >= 24 else 3
    return turns >= 4 and sum(map(len, pieces)) <= longest_mean * len(pieces)


def is_reference(value: str) -> bool:
    """Whether it only stands for a value, as `${TOKEN}` does."""
    return value.startswith(MASK) or re.fullmatch(_REFERENCE, value) is not None


def embedded(text: str) -> list[tuple[int, int]]:
    """The spans of the credentials in a text's URLs, HTTP headers and `curl -u` options, in order."""
    if ":" not in text:
        return []
    spans = _in_headers(text)
    if "://" in text:
        spans += _in_urls(text)
    if "curl " in text:
        spans += [match.span(1) for match in re.finditer(_USER_OPTION, text) if not match[1].isdigit()]
    return spans and sorted(span for span in spans if not is_reference(text[span[0] : span[1]]))


def _in_urls(text: str) -> Iterator[tuple[int, int]]:
    for match in re.finditer(_USER_INFO, text):
        if looks_generated(match[1]):
            yield match.span(1)
        if match[2]:
            yield match.span(2)
    yield from (match.span(2) for match in re.finditer(_PARAMETER, text) if is_secret_name(match[1]))


def _in_headers(text: str) -> list[tuple[int, int]]:
    """Their pattern is too slow for all of a long text, so it is tried only on the lines with a hint."""
    lower, lines, spans = text.encode("ascii", "replace").lower() + b"\n", set(), []
    for hint in filter(lower.__contains__, _HEADER_HINTS):
        end = 0
        while (found := lower.find(hint, end)) >= 0:
            lines.add((lower.rfind(b"\n", 0, found) + 1, end := lower.find(b"\n", found)))
    for start, end in lines:
        for match in re.compile(_HEADER).finditer(text, start, end):
            name, scheme, value = match.groups()
            # Source code has such lines too, as in `authorization: str`.
            if scheme or name.lower().startswith("x-") or re.search(r"[0-9]|\w=\w", value):
                spans.append(match.span(3))
    return spans


def without_embedded(text: str) -> str:
    pieces, done = [], 0
    for start, end in embedded(text):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
