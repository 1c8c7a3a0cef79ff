"""Moves one connection's bytes both ways. It holds one piece for each, so a slow reader slows the writer."""

import os
import select
import socket
import ssl
import time
from contextlib import suppress

from byleave_inspector.reading import Reader, Unreadable

CHUNK = 1 << 18
LINGER_SECS = 2.0
_RECORD = 1 << 14
_BAD_REQUEST = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n{}\n"


class Pump:
    def __init__(
        self, job: socket.socket, broker: socket.socket, last_words: int, context: ssl.SSLContext | None
    ) -> None:
        self._last_words = last_words
        job.setblocking(False)
        broker.setblocking(False)
        self._job, self._broker, self._reader = job, broker, Reader()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context and context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._unsent = {job: memoryview(b""), broker: memoryview(b"")}
        self._speaking = {job, broker}
        self._listening = {job, broker}
        self._parting = b""

    def run(self, early: bytes) -> None:
        """Until the broker has said all, and the job has been sent it. Raises SSLError."""
        job, broker, unsent = self._job, self._broker, self._unsent
        if early:
            self._from_job(early)
        with suppress(ConnectionError):
            while broker in self._speaking or unsent[job]:
                if job not in self._speaking and not unsent[broker]:
                    self._finish(broker)
                self._step()
            self._finish(job)
            self._linger()

    def _step(self) -> None:
        poll, pairs = select.poll(), ((self._job, self._broker), (self._broker, self._job))
        wanted = {}
        for side, other in pairs:
            backlog = self._unsent[other] or len(self._unsent[side]) > 4 * CHUNK
            reads = side in self._speaking and not backlog
            wanted[side] = select.POLLIN * reads | select.POLLOUT * bool(self._unsent[side])
            if wanted[side] or side is self._job:
                poll.register(side, wanted[side])
        ready = dict(poll.poll())
        if not wanted[self._job] and self._job.fileno() in ready:
            raise ConnectionResetError
        for side, other in pairs:
            if side.fileno() in ready:
                self._send(side)
                if wanted[side] & select.POLLIN and ready[side.fileno()] & ~select.POLLOUT:
                    self._receive(side)
                    self._send(other)

    def _send(self, side: socket.socket) -> None:
        try:
            if data := self._unsent[side]:
                self._unsent[side] = data[os.write(side.fileno(), data) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            if side is self._job:
                raise
            self._unsent[side] = memoryview(b"")  # The broker's last answer may still be there to read.

    def _receive(self, side: socket.socket) -> None:
        if not (data := os.read(side.fileno(), CHUNK)):
            self._speaking.discard(side)
        if side is self._job:
            self._from_job(data)
        else:
            self._to_job(data or self._parting, last=not data)

    def _from_job(self, data: bytes) -> None:
        try:
            request, reply = self._reader.feed(self._decrypted(data))
            self._queue(self._broker, request)
            self._to_job(reply)
        except Unreadable as error:
            # The job is told only once the broker has closed, and so has recorded it.
            os.write(self._last_words, f"refused {error}".encode())
            self._speaking.discard(self._job)
            self._parting = _BAD_REQUEST.format(error).encode()

    def _decrypted(self, data: bytes) -> bytes:
        if not self._tls:
            return data
        self._incoming.write(data)
        pieces = []
        try:
            while piece := self._tls.read(_RECORD):
                pieces.append(piece)
            self._speaking.discard(self._job)
        except ssl.SSLWantReadError:
            pass
        return b"".join(pieces)

    def _to_job(self, data: bytes, *, last: bool = False) -> None:
        if self._tls:
            if data:
                self._tls.write(data)
            if last:
                with suppress(ssl.SSLError):
                    self._tls.unwrap()
            data = self._outgoing.read()
        self._queue(self._job, data)

    def _queue(self, side: socket.socket, data: bytes) -> None:
        if data:
            self._unsent[side] = memoryview(bytes(self._unsent[side]) + data)

    def _finish(self, side: socket.socket) -> None:
        if side in self._listening:
            self._listening.remove(side)
            with suppress(OSError):
                side.shutdown(socket.SHUT_WR)

    def _linger(self) -> None:
        """Closing on unread bytes resets a connection, and the job would lose what it was just told."""
        poll, end = select.poll(), time.monotonic() + LINGER_SECS
        poll.register(self._job, select.POLLIN)
        while (left := end - time.monotonic()) > 0 and poll.poll(left * 1000):
            if not os.read(self._job.fileno(), CHUNK):
                return
