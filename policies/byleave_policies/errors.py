"""The one failure of this package."""

from collections.abc import Iterable


class PolicyError(Exception):
    """A policy or a pass cannot be used. The message gives the file, the line and a way out."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or else lists them."""
    import difflib

    known = list(known)
    close = difflib.get_close_matches(word[:64].strip().lower(), known, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(known)}."
