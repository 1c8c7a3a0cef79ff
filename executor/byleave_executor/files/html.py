"""Turns a fetched page into Markdown or plain text. A page is hostile, so this happens in a cell."""

import base64
import re
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdownify import ATX, MarkdownConverter

from byleave_executor.files.report import Refusal, clip
from byleave_executor.protocol import FileJob, FileOutcome

MAX_TEXT = 4 << 20
_UNSEEN = ["title", "script", "style", "template", "svg", "iframe", "object"]
_BLOCK = re.compile(r"p|div|br|li|tr|h[1-6]|pre|blockquote|section|article|header|footer|nav|d[td]")


def convert_html(job: FileJob) -> FileOutcome:
    args = job.args
    try:
        page = BeautifulSoup(base64.b64decode(args["base64"]), "html.parser", from_encoding=args["charset"])
        title = " ".join(page.title.get_text().split()) if page.title else ""
        for tag in page.find_all(_UNSEEN):
            tag.clear()
        text = _markdown(page, args["url"]) if args["mode"] == "markdown" else _plain(page)
    except (RecursionError, ParserRejectedMarkup, ValueError):
        raise Refusal("The page is malformed, or nested too deeply to convert. Use mode `raw`.") from None
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    if title:
        text = f"Title: {title}\n\n{text}"
    kept = clip(text, MAX_TEXT)
    return FileOutcome(True, kept + ("\n" if len(kept) == len(text) else "\n[Cut at the limit of 4 MiB.]\n"))


def _markdown(page: BeautifulSoup, url: str) -> str:
    if base := page.find("base", href=True):
        url = _absolute(url, base, "href") or url
    for tag in page.find_all(["a", "img"]):
        name = "href" if tag.name == "a" else "src"
        tag[name] = _absolute(url, tag, name)
    converter = MarkdownConverter(
        heading_style=ATX, bullets="-", escape_underscores=False, table_infer_header=True
    )
    return str(converter.convert_soup(page))


def _absolute(url: str, tag: Tag, name: str) -> str:
    """Empty for a link that cannot be followed, such as a script or inline data."""
    try:
        link = urljoin(url, str(tag[name]).strip()) if tag.has_attr(name) else ""
    except ValueError:
        return ""
    return link if link.startswith(("http://", "https://", "mailto:")) else ""


def _plain(page: BeautifulSoup) -> str:
    for tag in page.find_all():
        if _BLOCK.fullmatch(tag.name):
            tag.insert(0, "\n")
            tag.append("\n")
        elif tag.name in ("td", "th"):
            tag.append("\t")
    return "\n".join(line.rstrip() for line in page.get_text().splitlines() if line.strip())
