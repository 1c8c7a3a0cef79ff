"""The client's end of the protocol. Two threads move the bytes, so no caller ever blocks on the socket."""

import itertools
import queue
import socket
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from byleave.approval import Approver, Question, consult
from byleave.framing import Channel, PeerViolation, decode, encode, frame
from byleave.loops import Loop, start_thread
from byleave.results import known_fields

VERSION = 1
CLOSE_SECS = 10


class Error(Exception):
    """A request got no result. A denial or a failed command is a Result, never one of these."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Welcome:
    """The session that the broker opened for this client."""

    session: str
    workspace: str
    preset: str
    tier: str
    warnings: list[str]
    task: str | None = None


class Connection:
    def __init__(
        self, sock: socket.socket, approver: Approver | None, server: subprocess.Popen[bytes] | None
    ) -> None:
        self.welcome: Future[Welcome] = Future()
        self.ended: Future[None] = Future()
        self.loop: Loop | None = None
        """Where an async approver runs."""
        self._socket, self._approver, self._server = sock, approver, server
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._backlog = 0
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, Future[Any]] = {}
        self._questions: dict[int, Future[None]] = {}
        self._failure: Error | None = None
        self._send({"type": "hello", "version": VERSION, "approver": approver is not None})
        start_thread(self._write)
        start_thread(self._read)

    def request(self, message: dict[str, Any]) -> tuple[int, "Future[Any]"]:
        id, reply = next(self._ids), Future[Any]()
        payload = encode(message | {"id": id})
        try:
            data = frame(payload)
            decode(payload)  # What the broker would end the whole session for fails this request alone.
        except (ValueError, PeerViolation) as error:
            raise Error("limit", f"The request cannot be sent: {error}.") from None
        with self._lock:
            if self._failure:
                raise Error(*self._failure.args)
            self._waiting[id] = reply
            self._post(data)
        return id, reply

    def cancel(self, id: int) -> None:
        self._send({"type": "cancel", "id": id})

    def close(self) -> None:
        """`ended` is done once the broker has ended the session's jobs and recorded its end."""
        with self._lock:
            self._failure = self._failure or Error("closed", "The client is closed.")
        self._outgoing.put(None)
        patience = threading.Timer(CLOSE_SECS, self._shut, [socket.SHUT_RDWR])
        patience.daemon = True
        patience.start()
        self.ended.add_done_callback(lambda _: patience.cancel())

    def _send(self, message: dict[str, Any]) -> None:
        with self._lock:
            self._post(frame(encode(message)))

    def _post(self, data: bytes) -> None:
        """With the lock held. What the socket takes at once need not wait for the writer to wake."""
        if not self._backlog:
            with suppress(OSError):
                data = data[self._socket.send(data, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
        if data:
            self._backlog += 1
            self._outgoing.put(data)

    def _shut(self, how: int) -> None:
        with self._lock, suppress(OSError):
            self._socket.shutdown(how)

    def _write(self) -> None:
        with suppress(OSError):  # The reader will learn why.
            for data in iter(self._outgoing.get, None):
                self._socket.sendall(data, socket.MSG_NOSIGNAL)
                with self._lock:
                    self._backlog -= 1
        self._shut(socket.SHUT_WR)
        self.ended.add_done_callback(lambda _: self._release())

    def _release(self) -> None:
        with self._lock:
            self._socket.close()

    def _read(self) -> None:
        failure = Error("closed", "The broker closed the connection.")
        try:
            for message in iter(Channel(self._socket).receive, None):
                self._receive(message)
        except Error as error:
            failure = error
        except (PeerViolation, LookupError, TypeError) as error:
            failure = Error("protocol", f"The broker sent what this client cannot read: {error!r}.")
        except OSError as error:
            failure = Error("closed", f"The connection to the broker broke: {error}.")
        finally:
            self._end(failure)

    def _receive(self, message: dict[str, Any]) -> None:
        """A type that a later release adds is passed over."""
        match message["type"]:
            case "welcome":
                self.welcome.set_result(Welcome(**known_fields(Welcome, message)))
            case "reply":
                value = message["value"]
                self._waiting.pop(message["id"]).set_result(value)
            case "error":
                error = Error(message["code"], message["message"])
                if message["id"] is None:
                    raise error
                self._waiting.pop(message["id"]).set_exception(error)
            case "question" if self._approver:
                self._questions[message["question"]] = withdrawn = Future[None]()
                question = Question.from_json(message)
                start_thread(self._answer, self._approver, message["question"], question, withdrawn)
            case "settled" if message["question"] in self._questions:
                self._questions.pop(message["question"]).set_result(None)

    def _answer(self, approver: Approver, number: int, question: Question, withdrawn: "Future[None]") -> None:
        answer = consult(approver, question, self.loop, withdrawn)
        said = {"choice": answer.choice, "message": answer.message[:4096]}
        wider = {"wider": list(answer.wider)} if answer.wider else {}
        only = {"only": list(answer.only)} if answer.only else {}
        self._send({"type": "answer", "question": number, **said, **wider, **only})

    def _end(self, failure: Error) -> None:
        with self._lock:
            self._failure = failure = self._failure or failure
        self._shut(socket.SHUT_RDWR)
        self._outgoing.put(None)
        for waiting in (*self._waiting.values(), self.welcome):
            if not waiting.done():
                waiting.set_exception(Error(*failure.args))
        for withdrawn in self._questions.values():
            withdrawn.set_result(None)
        if self._server:
            with suppress(subprocess.TimeoutExpired):
                self._server.wait(CLOSE_SECS)
            self._server.kill()
            self._server.wait()
        self.ended.set_result(None)
