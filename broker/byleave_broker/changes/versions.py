"""Earlier versions of the files that tools have shown, so that an edit of one can be merged."""

import hashlib
from collections.abc import Callable

from byleave_broker.base.safe_files import read_regular
from byleave_executor.protocol import MAX_EARLIER

MAX_BYTES = 64 << 20


class Versions:
    def __init__(self, is_secret: Callable[[str], bool]) -> None:
        self._is_secret = is_secret
        self.shown: dict[tuple[str, str], bytes] = {}
        self._bytes = 0

    def remember(self, path: str, snapshot_id: str) -> None:
        if (path, snapshot_id) in self.shown or self._is_secret(path):
            return
        data = read_regular(path, MAX_EARLIER)
        if data is not None and hashlib.sha256(data).hexdigest().startswith(snapshot_id):
            self.shown[path, snapshot_id] = data
            self._bytes += len(data) + len(path)
        while self._bytes > MAX_BYTES:
            oldest = next(iter(self.shown))
            self._bytes -= len(self.shown.pop(oldest)) + len(oldest[0])
