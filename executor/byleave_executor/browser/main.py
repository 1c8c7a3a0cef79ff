"""Answers the broker's requests, a line of JSON for a line of JSON.

An action is three requests: the action itself, `wait` for as long as the broker likes, and `report`.
The broker does the waiting, since only it knows whether a connection is held for a question.
"""

import itertools
import json
import sys
import time
from typing import Any

from byleave_executor.browser import acting
from byleave_executor.browser.chromium import Chromium
from byleave_executor.browser.console import Console
from byleave_executor.browser.devtools import DevTools, Ended, Message, Refusal, Unanswered
from byleave_executor.browser.tab import Tab

QUIET_SECS = 0.3
"""For this long with no request, a page is taken to have settled."""
SERVER_START_SECS = 5
MAX_TABS = 8
MAX_TEXT = 1 << 20
_START_SECS = 90
_REFUSED = "net::ERR_CONNECTION_REFUSED"
_HINTS = {
    _REFUSED: " No server of this session listens there: start one with `background`. "
    'A service of the host needs permission, such as [allow] network = ["localhost:PORT"].',
}


class Browser:
    def __init__(self, devtools: DevTools) -> None:
        self._devtools, devtools.on_event = devtools, self._take_event
        self._tabs: list[Tab] = []
        """The last is in front."""
        self._console, self._numbers = Console(), itertools.count(1)
        self._profile, self._size = "", (0, 0)
        self._notes: list[str] = []
        self._retried, self._retry_until = "", 0.0
        attaching = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
        devtools.ask("", "Target.setAutoAttach", attaching | {"filter": [{"type": "page"}]}, _START_SECS)

    @property
    def _tab(self) -> Tab:
        if not self._tabs:
            raise Refusal(" ".join([*self._take_notes(), "No page is open. Use browser_open."]))
        return self._tabs[-1]

    def answer(self, do: str, **args: Any) -> Message:
        try:
            reply: Message = getattr(self, f"_do_{do}")(**args) or {}
        except Unanswered as error:
            self._close(self._tabs[-1:])
            return {"failure": f"The page was closed. {error} A script of it may never end."}
        except Refusal as error:
            return {"failure": str(error)}
        return reply

    def _do_greet(self) -> None:
        """Tells the broker that the browser has started."""

    def _do_open(self, url: str, width: int, height: int, fresh: bool) -> None:
        if fresh or not self._profile:
            self._new_profile()
        self._size = width, height
        self._close(self._tabs[1:])
        if not self._tabs:
            made = {"url": "about:blank", "browserContextId": self._profile}
            self._devtools.ask("", "Target.createTarget", made, _START_SECS)
        self._tab.resize(self._size)
        self._devtools.ask(self._tab.session, "Page.enable", {}, _START_SECS)
        self._retried, self._retry_until = url, time.monotonic() + SERVER_START_SECS
        self._navigate(url)

    def _navigate(self, url: str) -> None:
        tab = self._tab

        def answered(reply: Message) -> None:
            tab.awaits_page, tab.active_at = False, time.monotonic()
            if error := reply.get("error", {}).get("message") or reply["result"].get("errorText"):
                tab.failure = tab.failure or error

        self._console = Console()  # An error of the last version of the page would mislead.
        tab.awaits_page, tab.failure, tab.status = True, "", 0
        self._devtools.post(tab.session, "Page.navigate", {"url": url}, answered)

    def _new_profile(self) -> None:
        if self._profile:
            self._tabs.clear()
            self._devtools.ask("", "Target.disposeBrowserContext", {"browserContextId": self._profile})
        made = self._devtools.ask("", "Target.createBrowserContext", Chromium.page_settings())
        self._profile = made["browserContextId"]
        denial = {"behavior": "deny", "browserContextId": self._profile, "eventsEnabled": True}
        self._devtools.ask("", "Browser.setDownloadBehavior", denial)

    def _do_click(self, target: int | str) -> None:
        acting.click(self._tab, target)
        self._do_look(0)

    def _do_type(self, target: int | str | None, text: str | None, press: str | None) -> None:
        acting.fill(self._tab, target, text, press)
        self._do_look(0)

    def _do_look(self, wait_secs: float, scroll_to: int | None = None) -> None:
        """The page has been paused, and may have things to catch up with."""
        self._retried = ""
        if scroll_to is not None:
            self._tab.scroll(scroll_to)
        if self._tabs:
            self._tab.active_at = time.monotonic() + wait_secs

    def _do_wait(self) -> Message:
        """Says what the page still waits for, if anything: its `page`, other `requests` or the `clock`."""
        until = time.monotonic() + QUIET_SECS
        while self._tabs:
            tab, now = self._tab, time.monotonic()
            retries = self._retried and tab.failure == _REFUSED and now < self._retry_until
            is_quiet = now >= tab.active_at + QUIET_SECS and not (tab.awaits_page or tab.is_fetching)
            if is_quiet and not retries:
                break
            if is_quiet:  # A server that was started just now may not listen yet.
                self._navigate(self._retried)
            elif now >= until:
                return {"busy": "page" if tab.awaits_page or retries or tab.active_at > now else "requests"}
            self._devtools.listen(0.02)
        return {}

    def _do_report(self, show: str) -> Message:
        if self._tabs and self._tab.awaits_page:
            self._tab.ask("Page.stopLoading")
            raise Refusal("The server did not answer in time, so the page was not loaded.")
        if show == "console":
            return {"output": self._console.read(), "notes": self._take_notes()}
        tab = self._tab
        if tab.failure:
            raise Refusal(f"The page did not load: {tab.failure}.{_HINTS.get(tab.failure, '')}")
        if tab.is_fetching:
            self._notes.append("The page was still loading something.")
            tab.forget_requests()
        reply: Message = {"status": tab.status}
        if show == "screenshot":
            reply["image"], text = tab.screenshot()
        else:
            text = tab.outline()
        if errors := self._console.errors:
            self._notes.append(f"browser_console has {errors} unread error{'s' * (errors > 1)}.")
        return reply | {"output": f"{tab.heading()}\n\n{text[:MAX_TEXT]}", "notes": self._take_notes()}

    def _take_notes(self) -> list[str]:
        notes, self._notes = list(dict.fromkeys(self._notes))[-10:], []
        return notes

    def _take_event(self, event: Message) -> None:
        method, facts = event["method"], event.get("params", {})
        session = facts.get("sessionId") or event.get("sessionId", "")
        tab = next((each for each in self._tabs if each.session == session), None)
        if method == "Target.attachedToTarget":
            self._adopt(Tab(self._devtools, facts["targetInfo"]["targetId"], session, self._numbers))
        elif method == "Browser.downloadWillBegin":
            self._notes.append(f"The download of {facts['suggestedFilename'][:200]!r} was refused.")
        elif tab is None:
            return
        elif method in ("Target.detachedFromTarget", "Inspector.targetCrashed"):
            self._notes.append("The tab has crashed." if "Crashed" in method else "A tab has closed.")
            self._close([tab])
        elif method == "Page.javascriptDialogOpening":
            self._notes.append(f"The page's {facts['type']} was accepted: {facts['message'][:300]!r}")
            tab.post("Page.handleJavaScriptDialog", accept=True, promptText=facts.get("defaultPrompt", ""))
        elif method == "Page.fileChooserOpened":
            self._notes.append("The page asked for a file, which these tools cannot give.")
        else:
            tab.take_event(method, facts)
            self._console.take_event(method, facts)

    def _adopt(self, tab: Tab) -> None:
        if self._tabs:
            self._notes.append("The page opened a new tab, which is now in front.")
        self._tabs.append(tab)
        self._close(self._tabs[1:2] if len(self._tabs) > MAX_TABS else [])
        for domain in ("Page", "Network", "Runtime", "Log", "Inspector"):
            tab.post(f"{domain}.enable")
        tab.post("Network.setCacheDisabled", cacheDisabled=True)
        tab.post("Network.setBlockedURLs", urls=["*/favicon.ico"])  # Chromium wants it, not the page.
        tab.post("Network.setBypassServiceWorker", bypass=True)
        tab.post("Page.setInterceptFileChooserDialog", enabled=True)
        tab.post("Emulation.setFocusEmulationEnabled", enabled=True)
        tab.resize(self._size)
        tab.post("Runtime.runIfWaitingForDebugger")

    def _close(self, tabs: list[Tab]) -> None:
        for tab in tabs:
            self._tabs.remove(tab)
            self._devtools.post("", "Target.closeTarget", {"targetId": tab.target})


def main() -> None:
    chromium = Chromium(sys.argv[1])
    try:
        browser = Browser(chromium.devtools)
        for line in sys.stdin.buffer:
            if (request := json.loads(line))["do"] != "greet":
                chromium.resume()
            reply = browser.answer(**request)
            if "output" in reply or "failure" in reply:
                chromium.pause()
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()
    except (Ended, Unanswered):
        why = f"Chromium has ended, or does not answer. Its last output:\n{chromium.last_words()}"
        sys.stdout.write(json.dumps({"failure": why, "ended": True}) + "\n")
