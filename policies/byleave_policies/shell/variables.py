"""Which variables a script may set without changing what its commands are."""

import re

from byleave_policies.shell.model import Word

_HARMLESS = (
    r"TZ|LANG|LANGUAGE|LC_[A-Z]+|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR|CLICOLOR_FORCE|CI|NODE_ENV"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8|FAULTHANDLER)|RUST_(BACKTRACE|LOG|TEST_THREADS)"
    r"|CARGO_TERM_COLOR|CGO_ENABLED|GOOS|GOARCH|GOMAXPROCS|GIT_OPTIONAL_LOCKS|GIT_TERMINAL_PROMPT"
)
_HARMLESS_SETTINGS = frozenset({"PAGER=cat", "PAGER=", "GIT_PAGER=cat", "GIT_PAGER=", "GIT_EDITOR=true"})
_OWN = r"(?!npm_|.*_proxy$|histchars$|auto_resume$)[a-z_][a-z0-9_]*"


def is_harmless(name: str, setting: Word) -> bool:
    """Whether `setting`, a `NAME=value` word, may be passed to any program."""
    return bool(re.fullmatch(_HARMLESS, name)) or (
        setting.kind == "literal" and setting.text in _HARMLESS_SETTINGS
    )


def is_own(name: str) -> bool:
    """Whether the name is one that neither bash nor an inherited environment gives a meaning to."""
    return bool(re.fullmatch(_OWN, name))
