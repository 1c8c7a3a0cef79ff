"""Clicks and types as a person does, with real input events, so a covered or disabled control fails."""

import json
import re
from typing import Any

from byleave_executor.browser.devtools import Refusal
from byleave_executor.browser.tab import Tab

_KEY_CODES = {
    "Enter": 13,
    "Tab": 9,
    "Escape": 27,
    "Backspace": 8,
    "Delete": 46,
    "Space": 32,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
}
_KEY_TEXTS = {"Enter": "\r", "Space": " "}
_MOST_KEYSTROKES = 100
"""A longer text is pasted."""

# Each gives what is in the way, or nothing.
_AIM = """function () {
  if (!this.isConnected) return "It is no longer on the page.";
  if (this.matches(":disabled")) return "It is disabled.";
  if (this.localName == "option" && this.closest("select")?.size < 2)
    return "To choose it, use browser_type on its list, with the option's text.";
  this.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
  const box = [...this.getClientRects()].find(each => each.width && each.height);
  if (!box) return "It is not visible.";
  const hit = this.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  if (!hit) return "It lies outside the window.";
  if (this.contains(hit) || hit.closest("label")?.control == this) return "";
  return `It is covered by ${hit.cloneNode().outerHTML.slice(0, 200)}.`;
}"""
_SET = "set"
_PREPARE = """function (text) {
  const set = () => {
    for (const kind of ["input", "change"]) this.dispatchEvent(new Event(kind, {bubbles: true}));
    return "set";
  };
  if (!this.isConnected) return "It is no longer on the page.";
  if (this.matches(":disabled")) return "It is disabled.";
  this.focus();
  if (this.getRootNode().activeElement != this) return "It cannot take the keyboard's focus.";
  if (text === null) return "";
  if (this.localName == "select") {
    const options = [...this.options].filter(each => !each.disabled);
    const found = options.find(each => each.label == text) ?? options.find(each => each.value == text);
    if (!found) return `Its options are: ${options.map(each => each.label).join(", ").slice(0, 1000)}.`;
    found.selected = true;
    return set();
  }
  if (!this.matches(":read-write") && !["range", "color"].includes(this.type)) return "It takes no text.";
  if (["date", "time", "datetime-local", "month", "week", "range", "color"].includes(this.type)) {
    const own = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(this), "value");
    const before = this.value;
    own.set.call(this, text);
    if (this.value.toLowerCase() == text.toLowerCase()) return set();
    own.set.call(this, before);
    return `That is no value for an input of type ${this.type}.`;
  }
  if (this.select) this.select(); else this.ownerDocument.getSelection().selectAllChildren(this);
  return "";
}"""


def click(tab: Tab, target: int | str) -> None:
    element = _find(tab, target)
    if trouble := _run(tab, element, _AIM):
        raise Refusal(f"Not clicked. {trouble}")
    corners = next(iter(tab.ask("DOM.getContentQuads", objectId=element)["quads"]), None)
    if corners is None:
        raise Refusal("Not clicked. It is not visible.")
    point = {"x": sum(corners[0::2]) / 4, "y": sum(corners[1::2]) / 4}
    tab.ask("Input.dispatchMouseEvent", type="mouseMoved", **point)
    for kind in ("mousePressed", "mouseReleased"):
        tab.ask("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)


def fill(tab: Tab, target: int | str | None, text: str | None, press: str | None) -> None:
    """With no `target`, the keys go to whatever has the focus."""
    state = "" if target is None else _run(tab, _find(tab, target), _PREPARE, text)
    if state not in ("", _SET):
        raise Refusal(f"Nothing was typed. {state}")
    if text is not None and state != _SET:
        if not text:
            _press(tab, "Delete")
        elif len(text) <= _MOST_KEYSTROKES and text.isascii() and text.isprintable():
            for character in text:
                _stroke(tab, character, character, ord(character.upper()) if character.isalnum() else 0)
        else:
            tab.ask("Input.insertText", text=text)
    if press:
        _press(tab, press)


def _press(tab: Tab, key: str) -> None:
    _stroke(tab, " " if key == "Space" else key, _KEY_TEXTS.get(key, ""), _KEY_CODES[key], key)


def _stroke(tab: Tab, key: str, text: str, number: int, code: str = "") -> None:
    facts = {"key": key, "code": code, "windowsVirtualKeyCode": number}
    tab.ask("Input.dispatchKeyEvent", type="keyDown" if text else "rawKeyDown", text=text, **facts)
    tab.post("Input.dispatchKeyEvent", type="keyUp", **facts)


def _find(tab: Tab, target: int | str) -> str:
    """A handle on the element with that number, or on the only one that the selector matches."""
    if numbered := re.fullmatch(r"\[?([0-9]{1,9})\]?", str(target).strip()):
        node = tab.element(int(numbered[1]))
        return str(tab.ask("DOM.resolveNode", backendNodeId=node)["object"]["objectId"])
    script = (
        f"(all => all.length == 1 ? all[0] : all.length)(document.querySelectorAll({json.dumps(target)}))"
    )
    found = tab.ask("Runtime.evaluate", expression=script)
    if "exceptionDetails" in found:
        raise Refusal("`target` is neither a number from the outline nor a CSS selector.")
    if "objectId" not in found["result"]:
        raise Refusal(f"The selector matches {found['result'].get('value')} elements, and must match one.")
    return str(found["result"]["objectId"])


def _run(tab: Tab, element: str, function: str, *args: Any) -> str:
    done = tab.ask(
        "Runtime.callFunctionOn",
        objectId=element,
        functionDeclaration=function,
        arguments=[{"value": each} for each in args],
        returnByValue=True,
    )
    return (
        "It is not an element that can be used."
        if "exceptionDetails" in done
        else str(done["result"]["value"])
    )
