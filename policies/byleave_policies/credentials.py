"""What a credential looks like in each kind of file, and which names are copies of another file.

The patterns are searched in bytes that a job may have written, so none can backtrack without bound. Where a
pattern has groups, the last that matched is the credential itself, which a stand-in leaves out.
No lookahead stands in a possessive group, where early releases of Python 3.11 lose their place.
"""

import re

# Names. The patterns that hide files and the search for values to mask both go by these.

_SECRET_ENDING = r"(?:key|token|secret|passw(?:or)?d|pwd)s?"
_SECRET_WORD = (
    r"(?:db|pg|ssh|smtp|mail|user|admin|root|store|key)?pass|pass(?:phrase|code)|pw|pin|pat|otp|jwt|bearer"
    r"|cred(?:ential)?s?|auth(?:ident|orization)?|cookie|private|dsn|salt|pepper|mnemonic|sig|signature|webhook"
)
_SETTING_WORD = (
    r"env|environment|mode|stage|debug|level|port|host|hostname|domain|server|address|url|uri|endpoint|origins?"
    r"|name|title|description|label|user|username|login|email|from|db|database|schema|table|bucket|queue|prefix"
    r"|path|file|dir|directory|folder|home|root|sock|region|zone|timezone|tz|locale|lang|language|encoding"
    r"|id|sha|commit|revision|ref|branch|tag|version|image|model|type|provider|driver|backend|method|scheme"
    r"|algorithm|format|issuer|audience|scopes?|header|helper|enabled?|disabled?|required|secure|ttl|timeout"
    r"|expiry|expires|expiration|lifetime|age|in|at|seconds|minutes|hours|days|ms|length|size|limit|count|rounds"
    r"|options|opts|flags|args|command|fingerprint|alias|cache[_.-]?key|sonar[_.-]project_?key|(?-i:signingkey)"
)
_EDGE = r"(?!(?<=[A-Za-z])[a-z]|(?<=[A-Z])[A-Z](?![a-z]))"  # Of a word, as in `npmAuthToken` or `DB_PASS`.
_NAME_END = r"[\d_.-]*+(?![\w.-])"


def _has_word(words: str) -> str:
    return rf"[\w.-]*?{_EDGE}(?i:{words}){_EDGE}"


MENTIONS_SECRET = rf"[\w.-]*?(?:(?i:{_SECRET_ENDING})|{_EDGE}(?i:{_SECRET_WORD})){_EDGE}"
NAMES_SETTING = (
    rf"(?![\w.-]*?(?i:secret[_.-]?id){_NAME_END})(?:{_has_word(_SETTING_WORD)}{_NAME_END}"
    rf"|(?!{_has_word('secret|password')}){_has_word('public|publishable')})"
)
NAMES_HOST_LOGIN = r"BUNDLE_(?!(?:BUILD|LOCAL|MIRROR)__|GEM__[A-Z]++(?:_[A-Z]++)*+\b)(?:HTTPS?://)?(?=\w{1,99}__)[\w/]{1,300}+"
"""Each is matched at the start of a name. Bundler keeps a login under the name of its host."""

ISSUED = (
    r"(?<![\w-])(?:(?:gh[pousr]_|github_pat_|glpat-|npm_|pypi-|hf_|xox[a-z]-|sk-|[sr]k_(?:live|test)_|whsec_"
    r"|AIza|hv[sb]\.|dop_v1_|shpat_)(?=[\w-]*[A-Z0-9])[\w-]{16,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w.-]{16,})"
)
"""Tokens that their issuers mark with a prefix."""

# Settings. The empty groups note where a name stands, since that decides where its value ends.

_PLACE = "|".join(
    (
        r"""^(?:\xef\xbb\xbf)?(?:[ \t#;!]|- )*+(?:[^\s="'?&;]*[:\]/])?(?!-)(?P<line>)""",
        r"(?<=[?&])(?P<query>)",
        r"""(?:(?<=[;"'{])|(?<=[;,{] ))(?!-)(?P<item>)""",  # Of a connection string, or of a map on one line.
        r"(?<![\w.-])(?:(?=--(?!no-))(?P<option>)|)",
    )
)
_NAME = (
    r"""(?=[\w.-]++[\s"'=:])(?!key="[^"]*+"\s*+(?:value=|/?>))"""  # In XML, `key` holds a name.
    rf"(?:{NAMES_HOST_LOGIN}|(?={MENTIONS_SECRET})(?!{NAMES_SETTING})[\w.-]++)"
    r"(?:(?i:(?<=word|sswd|pass)|(?<=pwd|pin))(?P<password>)|)"
)
_SEPARATOR = (
    r"""(?:["']?[ \t]*+=|["'][ \t]*+:|:(?=[\s"']|Bearer|Basic)|(?(line)"?|")[ \t]++(?=")"""
    r"""|(?(option)(?:["'],\s*+|[ \t]++)(?!["']?-)|(?!)))[ \t]*+"""
)
_NO_LOGIN = (
    r"""["']?(?:(?:Bearer )?\$|\{\{|<%|process\.env\b"""  # It only says where the credential is.
    r"|(?:(?i:true|false|yes|no|on|off|null|none)|(?(password)(?!)|\d{1,5})|(?:~|\.\.?)/[\w./-]*+"
    r"""|/[\w/-]*+\.[\w./-]*+)(?:["']|[,;&}\]]*+(?![^\s"])|[;&]\w++=))"""
)
_CLOSING_QUOTE = r"""["'](?:[,}\]]*+(?:\r?$|(?<!["'])[\s"]))"""
_ITEM_END = r"""["'](?![^\s,;\]})/>])|;(?:[\w ]{1,64}=|["' ]|\r?$)|, ?"?\w{1,64}"?:| \}"""
_VALUE = "|".join(
    (
        r'"{3}(?!"{3})([\s\S]+?)(?="{3}|\Z)',
        r'"((?:\\[\s\S]|[^"\\])++)',
        r"'([^']++)",
        r"([|>][-+]?(?:\r?\n[ \t]++(?!.*?:\s)[^\r\n]++)+|\r?\n[ \t]++[^\s:$]++(?=\r?$))",  # YAML
        r"""(?![\s"'`{\[]|;(?:[\w ]{1,64}=|"))((?(line)(?:\\\r?\n|[^\r\n])++|(?(query)[^\s&#"'<\\]++"""
        rf"|(?:Bearer |Basic )?.+?(?=(?<!\\)(?:{_ITEM_END}|(?(item)(?!)|\s))|\r?$))))",
    )
)
_ASSIGNED = rf"(?:{_PLACE}){_NAME}{_SEPARATOR}(?!{_NO_LOGIN})(?(line)|(?!{_CLOSING_QUOTE}))"

# `user:password@`, or a token in the place of the user. `${NAME}` only says where the credential is.
_LOGIN = r"""://([^/\s"':]{0,256}+:(?!\$)[^/\s"']{1,4096}@)|https?://([\w.~-]{12,4096}+@)"""
_XML = r"""(?i:(?:password|apikey)"\s++value="([^"%]++)"|<(?:password|passphrase)>([^<$]++)<)"""
_WEBHOOK = r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,}+)"
_UNNAMED = rf"{_LOGIN}|{_XML}|{_WEBHOOK}|((?>{ISSUED}))(?!=)"

_GIT_NAME = r"(?:extraheader|smtppass|pass|[\w-]{0,32}(?:token|password|secret|apikey)|helper(?=.*password=))"
_GIT_SETTING = rf"^[ \t#;]*+(?:\[[^\]\n]*+\][ \t]*+)?{_GIT_NAME}[ \t]*+=[ \t]*+((?:\\\r?\n|[^\r\n])++)"

# Keys

_KEY = (
    r"""- ?BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)? ?-++[ \t]*+"""
    r"""(?:(?:[\r\n]|\\++[rn])\s*+\S|[\s"'+,\\]*+[\w+/]{20})"""
    r"|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-\w|OpenVPN Static key"
    r"|(?s:\A\x30(?:\x82.|\x81)?.\x02\x01[\x00\x01])"  # DER: a sequence that starts with a version
)
_START = r"\A(?:\xef\xbb\xbf)?\s*+"
_ONE_TOKEN = r"[\w+/=-]{20,}+\s*+\Z"
_WORDS = r"(?=.*?[g-z])(?:(?>[A-Za-z][a-z]{0,14}\d{0,4}|\d{1,8})(?:[-_]|\s*+\Z)){2,20}\Z"

_SUSPECT = "|".join(
    (
        r"(?<![A-Za-z0-9])(?=[A-Z0-9]*+[a-z])(?=[a-z0-9]*+[A-Z])(?=[A-Za-z]*+\d)[A-Za-z0-9]{16}",  # generated
        r"""^(?:data|stringData):\s++[\w.-]++: ++(?!["']?[{$])""",  # a Secret of Kubernetes
        r"\x00",  # UTF-16, or no text at all: the other patterns cannot read it
    )
)

HOLDING = {
    "anything": r"\S",
    "a private key": rf"{_KEY}|{_START}{_ONE_TOKEN}",
    "a private key, not words": rf"{_KEY}|{_START}(?!{_WORDS}){_ONE_TOKEN}",
    "an account's key": r'"(?:private_key|client_?[sS]ecret|(?:refresh|access)_token)"\s*+:',
    "a login": rf"(?m){_UNNAMED}|{_ASSIGNED}(?:{_VALUE})",
    "any credential": (
        rf"(?m){_UNNAMED}|{_ASSIGNED}(?:{_VALUE}|[{{\[]\s*+[^\s}}\]])|{_KEY}|{_START}{_ONE_TOKEN}|{_SUSPECT}"
    ),
    "a git login": rf"(?im){_LOGIN}|{_GIT_SETTING}",
}
"""By the names that a preset's `holding` and `holding_if_tracked` use."""

_COPY_ENDS = ("#", "~", ")", " copy", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo", ".swn")
COPY = r"(?s)(?:#(.+)#|\.(.+)\.sw[n-p]|(.+?)(?:~|\.~\d+~|\.(?:bak|backup|old|orig|save)| copy| \(\d+\)))\Z"
"""The name that an editor, `cp --backup` or a file manager gives a copy. The last group is the original's."""


def original_name(name: str) -> str:
    """The lower-case name of the file that `name` is, or is a copy of."""
    name = name.lower()
    found = re.match(COPY, name) if name.endswith(_COPY_ENDS) else None
    return found[found.lastindex or 0] if found else name
