"""The DevTools protocol over a pair of pipes: JSON messages, each ended by a NUL."""

import itertools
import json
import os
import select
import time
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]
PATIENCE_SECS = 20


class Refusal(Exception):
    """The action cannot be done as asked. The browser goes on."""


class Unanswered(Refusal):
    """The page has not answered in time."""


class Ended(Exception):
    """Chromium has closed its pipe."""


class DevTools:
    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._buffer, self._ids = bytearray(), itertools.count(1)
        self._awaited: dict[int, Callable[[Message], None]] = {}
        self.on_event: Callable[[Message], None] = lambda event: None
        """It may `post`, and must not `ask`."""

    def post(
        self, session: str, method: str, params: Message, on_reply: Callable[[Message], None] | None = None
    ) -> None:
        """Send a command without waiting. An empty `session` is the browser itself."""
        message = {"id": (id := next(self._ids)), "method": method, "params": params}
        if on_reply:
            self._awaited[id] = on_reply
        data = json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0"
        try:
            while data:
                data = data[os.write(self._writing, data) :]
        except BrokenPipeError:
            raise Ended from None

    def ask(self, session: str, method: str, params: Message, seconds: float = PATIENCE_SECS) -> Message:
        replies: list[Message] = []
        self.post(session, method, params, replies.append)
        deadline = time.monotonic() + seconds
        while not replies:
            if (left := deadline - time.monotonic()) <= 0:
                raise Unanswered(f"It did not answer in {seconds:.0f} s.")
            self.listen(left)
        if error := replies[0].get("error"):
            raise Refusal(f"{error['message'].rstrip('.')}.")
        result: Message = replies[0]["result"]
        return result

    def listen(self, seconds: float) -> None:
        """Take in what has come, or what comes first within `seconds`."""
        if not select.select([self._reading], [], [], seconds)[0]:
            return
        if not (data := os.read(self._reading, 1 << 20)):
            raise Ended
        self._buffer += data
        if b"\0" not in data:
            return
        *whole, self._buffer = self._buffer.split(b"\0")
        for message in (json.loads(each.decode(errors="replace")) for each in whole):
            if "id" not in message:
                self.on_event(message)
            elif on_reply := self._awaited.pop(message["id"], None):
                on_reply(message)
