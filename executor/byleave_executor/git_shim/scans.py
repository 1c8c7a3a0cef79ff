"""Keeps what a look at all of a long history found, so that the next one reads only new commits.

It lies in the cell's ~/.cache, so it lasts where the cell's writes do. It holds ids and paths, no content.
"""

import contextlib
import hashlib
import json
import os

from byleave_executor.git_shim.cell_setup import in_the_cache

_VERSION = 1


class Scan:
    def __init__(self, repository: object, rules: object) -> None:
        """What was found in `repository` under other `rules` is dropped."""
        self._path = in_the_cache(f"history-{_digest(repository)}.json")
        self._rules = _digest(rules)
        self.commits: set[str] = set()
        self.denied: set[tuple[str, str]] = set()
        self.public: set[str] = set()
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(self._path, "rb") as file:
            kept = json.load(file)
            if (kept["version"], kept["rules"]) == (_VERSION, self._rules):
                denied = {(blob, path) for blob, path in kept["denied"]}
                self.commits, self.denied, self.public = set(kept["commits"]), denied, set(kept["public"])

    def save(self) -> None:
        found = {"commits": list(self.commits), "denied": list(self.denied), "public": list(self.public)}
        # Cells may share a process id, so the name is random.
        partial = f"{self._path}.{os.urandom(8).hex()}"
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(partial, "w") as file:
                file.write(json.dumps({"version": _VERSION, "rules": self._rules, **found}))
            os.replace(partial, self._path)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
