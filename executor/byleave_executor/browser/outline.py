"""A page as text: its accessibility tree, with a number for each thing that can be clicked or typed in."""

import json
from collections.abc import Callable, Iterator

from byleave_executor.browser.devtools import Message

_FIELDS = {"textbox", "searchbox", "spinbutton", "slider", "Date", "DateTime", "InputTime", "ColorWell"}
_CONTROLS = _FIELDS | {
    *("link", "button", "checkbox", "radio", "switch", "combobox", "listbox", "option", "tab", "treeitem"),
    *("menuitem", "menuitemcheckbox", "menuitemradio", "DisclosureTriangle"),
}
_SHOWN = {
    *("heading", "image", "list", "listitem", "table", "row", "form", "dialog", "alertdialog", "alert"),
    *("status", "navigation", "main", "Iframe", "progressbar", "Canvas", "Video"),
}
"""Any other role only groups what is in it."""
_LEFT_OUT = {"InlineTextBox", "ListMarker", "LineBreak"}
_CELLS = {"cell", "gridcell", "columnheader", "rowheader"}
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "invalid", "focused")
_DEEPEST = 200


class Outline:
    def __init__(
        self, nodes: list[Message], number: Callable[[int], int], frame: Callable[[int], list[Message]]
    ) -> None:
        """Given a DOM node, `number` gives its number and `frame` the nodes of the page inside it."""
        self._nodes, self._root = {node["nodeId"]: node for node in nodes}, nodes[:1]
        self._number, self._frame = number, frame

    def lines(self, depth: int = 0) -> list[str]:
        return [line for root in self._root for line in self._within(root, depth + 1)]

    def _within(self, node: Message, depth: int) -> Iterator[str]:
        for id in node.get("childIds", ()):
            if id in self._nodes:
                yield from self._lines(self._nodes[id], depth + 1)

    def _lines(self, node: Message, depth: int) -> list[str]:
        role, name = _value(node, "role"), " ".join(_value(node, "name").split())
        if depth > _DEEPEST:
            return ["[nested too deeply to show]"]
        if role in _LEFT_OUT or (node["ignored"] and not node.get("childIds")):
            return []
        if role == "StaticText" and not node["ignored"]:
            return [json.dumps(name, ensure_ascii=False)] if name else []
        states = {each["name"]: each["value"].get("value") for each in node.get("properties", ())}
        if role == "generic" and states.get("editable") and states.get("focusable"):
            role = "textbox"
        is_control = role in _CONTROLS
        element = node.get("backendDOMNodeId", 0)
        is_open = not node["ignored"] and element and (is_control or role in _SHOWN)
        lead = f"[{self._number(element)}] " if is_open and is_control else ""
        inner = [] if role in _FIELDS else list(self._within(node, depth))
        if not is_open:
            return [" ".join(inner)] if role in _CELLS and all(e.startswith('"') for e in inner) else inner
        if role == "Iframe":
            inner = Outline(self._frame(element), self._number, self._frame).lines(depth)
        words = [lead + role.lower(), *([json.dumps(name, ensure_ascii=False)] if name else [])]
        if value := _value(node, "value"):
            words.append(f"= {json.dumps(value, ensure_ascii=False)}")
        said = " ".join(words[1:])
        inner = [line for line in inner if not (line.startswith('"') and line[1:-1] in said)]
        words += [f"({state})" for state in _STATES if states.get(state) not in (None, False, "false")]
        if (role == "row" or len(inner) == 1) and not any(line.startswith(" ") for line in inner):
            return [f"{' '.join(words)}: {' | '.join(inner)}"]
        return [" ".join(words), *(f"  {line}" for line in inner)]


def _value(node: Message, key: str) -> str:
    return str(node.get(key, {}).get("value", ""))
