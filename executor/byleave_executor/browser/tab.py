"""One tab: what it is loading, and what it shows."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from byleave_executor.browser.devtools import DevTools, Message, Refusal
from byleave_executor.browser.outline import Outline

MAX_IMAGE = 4 << 20
_NEVER_END = ("EventSource", "Media", "WebSocket")


class Tab:
    def __init__(self, devtools: DevTools, target: str, session: str, numbers: Iterator[int]) -> None:
        """No two elements get the same of `numbers`, so one from an earlier page leads nowhere."""
        self._devtools, self.target, self.session, self._numbers = devtools, target, session, numbers
        self._number_of: dict[int, int] = {}
        self._requests: set[str] = set()
        self._page_request = ""
        self.loading = False
        self.awaits_page = False
        """The server has not begun to answer. Until it does, the tab takes few commands."""
        self.status = 0
        self.failure = ""
        """Why the page itself did not load."""
        self.active_at = time.monotonic()

    def post(self, method: str, **params: Any) -> None:
        self._devtools.post(self.session, method, params)

    def ask(self, method: str, **params: Any) -> Message:
        return self._devtools.ask(self.session, method, params)

    def resize(self, size: tuple[int, int]) -> None:
        width, height = size
        self.post(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    @property
    def is_fetching(self) -> bool:
        return self.loading or bool(self._requests)

    def forget_requests(self) -> None:
        """One that a whole action has waited for, such as a long poll, holds up no other."""
        self._requests.clear()
        self.loading = False

    def take_event(self, method: str, facts: Message) -> None:
        is_top = facts.get("frameId") == self.target
        match method:
            case "Network.requestWillBeSent" if facts.get("type") not in _NEVER_END and facts["loaderId"]:
                self._requests.add(facts["requestId"])
                if is_top and facts.get("type") == "Document":
                    self._page_request, self.awaits_page, self.failure = facts["requestId"], True, ""
            case "Network.responseReceived" if is_top and facts["type"] == "Document":
                self.status = facts["response"]["status"]
            case "Network.loadingFinished":
                self._requests.discard(facts["requestId"])
            case "Network.loadingFailed":
                self._requests.discard(facts["requestId"])
                if self.awaits_page and facts["requestId"] == self._page_request:
                    self.awaits_page, self.failure = (
                        False,
                        "" if facts.get("canceled") else facts["errorText"],
                    )
            case "Page.frameStartedLoading" | "Page.frameStoppedLoading" if is_top:
                self.loading = method == "Page.frameStartedLoading"
                self.awaits_page &= self.loading
            case "Page.frameNavigated" if facts["frame"]["id"] == self.target:
                self.awaits_page = False
                self._requests.clear()
                self._number_of.clear()
            case _:
                return
        self.active_at = time.monotonic()

    def element(self, number: int) -> int:
        """The DOM node that the outline gave this number."""
        for node, its in self._number_of.items():
            if its == number:
                return node
        raise Refusal(f"This page has no [{number}]. Use a number from its latest outline.")

    def heading(self) -> str:
        history = self.ask("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"]]
        status = f" (HTTP {self.status})" if self.status >= 400 else ""
        return f"{entry['url'][:2000]}{status}\nTitle: {entry['title'][:300]}"

    def outline(self) -> str:
        nodes = self.ask("Accessibility.getFullAXTree")["nodes"]
        return "\n".join(Outline(nodes, self._number, self._frame).lines()) or "The page shows no text."

    def _number(self, node: int) -> int:
        if node not in self._number_of:
            self._number_of[node] = next(self._numbers)
        return self._number_of[node]

    def _frame(self, node: int) -> list[Message]:
        with suppress(Refusal, KeyError):  # It is loading, or has gone.
            frame = self.ask("DOM.describeNode", backendNodeId=node)["node"]["frameId"]
            return list(self.ask("Accessibility.getFullAXTree", frameId=frame)["nodes"])
        return []

    def scroll(self, top: int) -> None:
        self.ask("Runtime.evaluate", expression=f"scrollTo({{top: {top:d}, behavior: 'instant'}})")

    def screenshot(self) -> tuple[Message, str]:
        """Gives an image of the window, and which part of the page that is."""
        metrics = self.ask("Page.getLayoutMetrics")
        whole, window = metrics["cssContentSize"]["height"], metrics["cssVisualViewport"]
        for kind in ("png", "jpeg"):
            if len(data := self.ask("Page.captureScreenshot", format=kind)["data"]) <= MAX_IMAGE:
                break
        top, bottom = window["pageY"], window["pageY"] + window["clientHeight"]
        said = f"It shows pixels {top:,.0f} to {bottom:,.0f} of a page that is {whole:,.0f} high."
        return {"media_type": f"image/{kind}", "base64": data}, said
