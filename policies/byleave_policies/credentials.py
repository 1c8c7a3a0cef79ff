"""What a credential looks like in each kind of file, and which names are copies of another file.

The patterns are searched in bytes that a job may have written, so none can backtrack without bound. Where a
pattern has groups, the one that matched is the credential itself, which a stand-in leaves out.
"""

import re

# `user:password@`, or a token in the place of the user. `${NAME}` only says where the credential is.
_LOGIN = r"""://([^/\s"':]{0,256}+:(?!\$)[^/\s"']{1,4096}@)|https?://([\w.~-]{12,4096}+@)"""

_NAME = (
    r"(?:token|passw(?:or)?d|secret|(?<![a-z0-9-])_auth|authident|authorization"
    r"|(?:api|access|secret|private|signing|license)[-_.]?key|(?<![^\n:])key)"
)
_VALUE = "|".join(
    (
        r'''[ \t]*+"(?!(?:Bearer )?\$)((?:\\.|[^"\\])++)"''',
        r"""[ \t]*+'(?!\$)([^']++)'""",
        r"[ \t]*+([|>][-+]?\r?\n[ \t]++\S++|\r?\n[ \t]++[^\s:$]++(?=\r?$))",  # YAML, on the next line
        r"""[ \t]*+(?![$"'{\[]|(?:true|false|null|\d{1,5})(?![^\s,}]))(\S.*?)(?=\r?$|, [\w"]{1,64}:| \})""",
    )
)
_XML = r"""(?:password|apikey)"\s++value="([^"%]++)"|<(?:password|passphrase)>([^<$]++)<"""

_GIT_NAME = r"(?:extraheader|smtppass|pass|[\w-]{0,32}(?:token|password|secret|apikey)|helper(?=.*password=))"
_GIT_SETTING = rf"^[ \t#;]*+(?:\[[^\]\n]*+\][ \t]*+)?{_GIT_NAME}[ \t]*+=[ \t]*+((?:\\\r?\n|[^\r\n])++)"

_KEY = (
    r"PRIVATE KEY(?: BLOCK)?-|PuTTY-User-Key-File|AGE-SECRET-KEY-|OpenVPN Static key"
    r"|(?s:\A\x30(?:\x82.|\x81)?.\x02\x01[\x00\x01])"  # DER: a sequence that starts with a version
    r"|\A(?:\xef\xbb\xbf)?\s*+[\w+/=-]{20,}+\s*+\Z"  # nothing but one token
)

HOLDING = {
    "anything": r"\S",
    "a private key": _KEY,
    "an account's key": r'"(?:private_key|client_?[sS]ecret|(?:refresh|access)_token)"\s*+:',
    "a login": rf"""(?im){_LOGIN}|{_XML}|{_NAME}(?:["'][ \t]*+[=:]|[ \t]*+=|:(?=\s))(?:{_VALUE})""",
    "a git login": rf"(?im){_LOGIN}|{_GIT_SETTING}",
}
"""By the names that a preset's `holding` uses."""

_COPY_ENDS = ("#", "~", ")", " copy", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo", ".swn")
COPY = r"(?s)(?:#(.+)#|\.(.+)\.sw[n-p]|(.+?)(?:~|\.~\d+~|\.(?:bak|backup|old|orig|save)| copy| \(\d+\)))\Z"
"""The name that an editor, `cp --backup` or a file manager gives a copy. The last group is the original's."""


def original_name(name: str) -> str:
    """The lower-case name of the file that `name` is, or is a copy of."""
    name = name.lower()
    found = re.match(COPY, name) if name.endswith(_COPY_ENDS) else None
    return found[found.lastindex or 0] if found else name
