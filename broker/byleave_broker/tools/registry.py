"""Every built-in tool, by name."""

from typing import Any

from byleave_broker.calls.tool import Tool
from byleave_broker.tools import browser, commands, documents, files, git, jobs, search, symbols, web


def built_in_tools() -> dict[str, Tool[Any]]:
    modules = (files, search, commands, jobs, git, web, symbols, documents, browser)
    return {tool.name: tool for module in modules for tool in module.TOOLS}
