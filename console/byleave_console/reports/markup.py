"""Recorded text inside XML or HTML."""

import html

from byleave_console.terminal.text import visible


def escape(value: object) -> str:
    """Safe as content and in a quoted attribute. XML has no way at all to hold U+FFFE and U+FFFF."""
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        text = visible(text.replace("\r\n", "\n")).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
    return html.escape(text)
