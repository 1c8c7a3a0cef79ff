"""What pages have logged, thrown and failed to load, as lines."""

from collections import deque

from byleave_executor.browser.devtools import Message

MAX_LINES = 500
MAX_LINE = 2000


class Console:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=MAX_LINES)
        self._count = self.errors = 0
        """Of those that have not been read."""

    def add(self, level: str, text: str, place: str = "") -> None:
        self._lines.append(f"[{level}] {text[:MAX_LINE]}{f' ({place[:300]})' if place else ''}")
        self._count += 1
        self.errors += level == "error"

    def take_event(self, method: str, facts: Message) -> None:
        match method:
            case "Runtime.consoleAPICalled" if facts["type"] != "endGroup":
                level = "error" if facts["type"] == "assert" else facts["type"]
                frames = facts.get("stackTrace", {}).get("callFrames") or [{}]
                self.add(level, " ".join(map(_shown, facts["args"])), _place(frames[0]))
            case "Runtime.exceptionThrown":
                details = facts["exceptionDetails"]
                self.add(
                    "error", f"{details['text']} {_shown(details.get('exception', {}))}", _place(details)
                )
            case "Log.entryAdded" if (entry := facts["entry"])["level"] != "verbose":
                if not entry.get("url", "").endswith("/favicon.ico"):  # Chromium asks for it, not the page.
                    self.add(entry["level"], entry["text"], _place(entry))

    def read(self) -> str:
        """The lines since the last read."""
        lost = self._count - len(self._lines)
        lines = [*([f"[{lost:,} earlier messages were not kept]"] if lost else []), *self._lines]
        self._lines.clear()
        self._count = self.errors = 0
        return "\n".join(lines) or "The console has no new messages."


def _place(frame: Message) -> str:
    url = frame.get("url", "")
    return f"{url}:{frame['lineNumber'] + 1}" if url and "lineNumber" in frame else str(url)


def _shown(value: Message) -> str:
    preview = value.get("preview")
    if preview and value.get("subtype") in (None, "array"):
        is_list = value.get("subtype") == "array"
        items = [
            ("" if is_list else f"{each['name']}: ") + each.get("value", each["type"])
            for each in preview["properties"]
        ]
        listed = ", ".join([*items, "..."] if preview["overflow"] else items)
        return f"[{listed}]" if is_list else f"{{{listed}}}"
    if isinstance(plain := value.get("value"), bool):
        return str(plain).lower()
    return str(
        value.get("description", plain if plain is not None else value.get("subtype", value.get("type", "")))
    )
