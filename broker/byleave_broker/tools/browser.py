"""The tools that drive a browser. `browsing.py` has the rest, and loads when one is called."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field

from byleave_broker.calls.call import Plan
from byleave_broker.calls.tool import Arguments, Tool
from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.tools import browsing

_TARGET = "A number from the page's outline, or a CSS selector."
Key = Literal[
    "Enter", "Tab", "Escape", "Backspace", "Delete", "Space", "Home", "End", "PageUp", "PageDown",
    "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight",
]  # fmt: skip


class OpenArguments(Arguments):
    url: str = Field(min_length=1, max_length=8192, description="Or the path of a file in the workspace.")
    width: int = Field(1280, ge=200, le=2000)
    height: int = Field(800, ge=200, le=2000)
    fresh: bool = Field(False, description="Forget cookies and storage first.")


class ClickArguments(Arguments):
    target: int | str = Field(description=_TARGET)


class TypeArguments(Arguments):
    target: int | str | None = Field(None, description=_TARGET)
    text: str | None = Field(None, max_length=100_000, description="Replaces its text, or picks an option.")
    press: Key | None = Field(None, description="A key to press afterwards.")


class LookArguments(Arguments):
    wait_secs: float = Field(0, ge=0, le=20, description="Let the page run first. It pauses between calls.")


class ScreenshotArguments(LookArguments):
    scroll_to: int | None = Field(None, ge=0, le=10**9, description="Pixels from the top of the page.")


@dataclass(frozen=True)
class BrowserTool(Tool[Any]):
    browser: "Callable[[], browsing.Browser] | None" = None
    """Gives the session's. A preflight has none."""

    def describe(self, args: Arguments, resolver: Resolver) -> Plan:
        return browsing.plan(self.name, args.model_dump(), resolver, self.browser)


TOOLS = tuple(
    BrowserTool(f"browser_{name}", description, arguments, group="browser")
    for name, description, arguments in (
        ("open", "Load a page in Chromium, such as your own server's. Gives its outline.", OpenArguments),
        ("click", "Click an element of the page. Gives the new outline.", ClickArguments),
        ("type", "Fill in a field of the page, or press a key. Gives the new outline.", TypeArguments),
        ("screenshot", "Look at the page.", ScreenshotArguments),
        ("console", "Read the page's new console messages, errors and failed requests.", LookArguments),
    )
)


def driving(browser: "Callable[[], browsing.Browser]") -> dict[str, Tool[Any]]:
    return {tool.name: replace(tool, browser=browser) for tool in TOOLS}
