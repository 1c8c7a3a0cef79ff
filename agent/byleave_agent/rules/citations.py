"""The lines of files that a worker has seen, which are the only ones that it may cite."""

import re
from collections import defaultdict

from byleave.results import Result
from byleave_agent.providers.adapter import Json
from byleave_agent.rules.evidence import relative

_URL = re.compile(r"\w{1,20}://\S+")
_CITED = re.compile(r"(?<![\w./@+~-])([\w./@+~-]{1,400}):(\d{1,9})(?:-(\d{1,9}))?\b")
_NUMBERED = re.compile(r"^ *(\d{1,9})\t", re.M)
_IN_TRACEBACK = re.compile(r'File "([^"\n]{1,400})", line (\d{1,9})')
_IN_DIFF = re.compile(r"^\+\+\+ (?:b/)?([^\t\n]+)|^@@ -\S+ \+(\d{1,9})(?:,(\d{1,9}))? @@", re.M)
_LIKE_A_FILE = re.compile(r"/|\.[A-Za-z]\w{0,5}$")


class Seen:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._spans: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._spans)

    def note(self, args: Json, result: Result) -> None:
        output = result.output
        if result.tool == "read" and result.status == "ok":
            for number in _NUMBERED.findall(output):
                self._add(args["path"], int(number))
        if result.tool in ("read", "fetch_url", "web_search") or result.status in ("invalid", "denied"):
            return  # What a file or a page says of other lines does not show them.
        for path, *numbers in (*_CITED.findall(output), *_IN_TRACEBACK.findall(output)):
            if _LIKE_A_FILE.search(path) or result.exit_code is None:
                for number in filter(None, numbers):
                    self._add(path, int(number))
        changed = ""
        for path, first, count in _IN_DIFF.findall(output):
            changed = path or changed
            if first:
                self._add(changed, int(first), int(count or 1))

    def cited(self, text: str) -> dict[str, bool]:
        """Each `path:line` in `text`, and whether it was seen. A path may be given by its end."""
        found = {}
        for each in _CITED.finditer(_URL.sub(" ", text)):
            path, lines = relative(each[1], self._workspace), {int(each[2]), int(each[3] or each[2])}
            files = [name for name in self._spans if f"/{name}".endswith((f"/{path}", f" {path}"))]
            if files or _LIKE_A_FILE.search(each[1]):
                found[each[0]] = any(all(self._has(name, line) for line in lines) for name in files)
        return found

    def _add(self, path: str, first: int, count: int = 1) -> None:
        self._spans[relative(path, self._workspace)].add((first, first + count))

    def _has(self, path: str, line: int) -> bool:
        return any(first <= line < end for first, end in self._spans[path])
