"""Parses an environment file the way dotenv loaders do.

Callers show the names and hide the values, so a part of a value must never be taken for a name. Where
loaders disagree, the text counts as a value.
"""

import re

_NAME = re.compile(r"""[ \t]*(?:export[ \t]+)?(?:'([\w.-]+)'|([\w.-]+))(?:[ \t]*=[ \t]*|:[ \t]+)""", re.ASCII)
_QUOTED = {quote: re.compile(rf"(?:[^{quote}\\]|\\.)*+{quote}", re.DOTALL) for quote in "\"'`"}
_COMMENT = re.compile(r"[ \t]#.*")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPES = {
    '"': {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$", "\n": ""},
    "'": {"'": "'", "\\": "\\"},
    "`": {},
}
_PEM_START = re.compile(r"-----BEGIN [A-Z0-9 ]+-----")
# The last line of wrapped base64 ends with padding, which makes it look like `NAME=`.
_PADDED = re.compile(r"[ \t]*[A-Za-z0-9+/]+==?[ \t]*")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40}")


def assignments(text: str) -> list[tuple[str, str]]:
    """Each name with its value, in the file's order. Comments and lines that assign nothing are left out."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    found = []
    position = 0
    while position < len(text):
        if match := _NAME.match(text, position):
            value, position = _value(text, match.end())
            found.append((match[1] or match[2], value))
        elif not text[position : _line_end(text, position)].lstrip().startswith("#"):
            position = _unquoted_end(text, position)
        position = _line_end(text, position) + 1
    return found


def _value(text: str, start: int) -> tuple[str, int]:
    """The value that begins at `start`, and where it ends."""
    quote = text[start : start + 1]
    if quote not in _QUOTED:
        if quote == "#" and text[start - 1] in " \t":
            return "", start
        end = _unquoted_end(text, start)
        return _COMMENT.sub("", text[start:end]).strip(), end
    line_end = _line_end(text, start)
    if text[start + 1 : line_end].rstrip().endswith("\\" + quote) and text.count(quote, start, line_end) == 2:
        line = text[start + 1 : line_end].rstrip()
        if re.match(r"[A-Za-z]:\\", line):  # A Windows folder: its last backslash escapes nothing.
            return line[:-1], line_end
    if text.startswith(quote * 3, start) and (end := text.find(quote * 3, start + 3)) >= 0:
        return text[start + 3 : end], end
    if not (match := _QUOTED[quote].match(text, start + 1)):
        return text[start + 1 :].rstrip(), len(text)  # Never closed, so all the rest may be the value.
    value = _ESCAPE.sub(lambda escape: _ESCAPES[quote].get(escape[1], escape[0]), match[0][:-1])
    return value, match.end()


def _unquoted_end(text: str, start: int) -> int:
    """The end of the line, or of the PEM block, continued line or wrapped base64 that begins on it."""
    end = _line_end(text, start)
    line = text[start:end]
    if _PEM_START.search(line) and "-----END " not in line:
        closing = text.find("-----END ", end)
        return _line_end(text, closing) if closing >= 0 else len(text)
    while end < len(text):
        following = text[end + 1 : _line_end(text, end + 1)]
        wrapped = _BASE64.fullmatch(line.rstrip()[-40:]) and _ends_base64(following)
        if not wrapped and not line.endswith(" \\"):
            break
        line, end = following, end + 1 + len(following)
    return end


def _ends_base64(line: str) -> bool:
    """Whether the line is padded base64, as opposed to a name in capitals with an empty value."""
    return _PADDED.fullmatch(line) is not None and (not line.isupper() or "==" in line)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return end if end >= 0 else len(text)
