"""Starts a settings reader, and takes its answer. It loads nothing slow, so it can run before trio does."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from byleave_broker.base import launch, task_view
from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.base.options import Options
from byleave_broker.base.task_view import on_host
from byleave_broker.reader.messages import Answer, Question, decode, encode
from byleave_broker.sandbox import consulted
from byleave_broker.secrets.files import SecretFiles
from byleave_broker.settings.findings import Findings, TaskPaths


class Reader:
    def __init__(self, link: socket.socket, reap: Callable[[], object]) -> None:
        self._link, self._reap = link, reap

    def findings(self) -> Findings:
        """Waits for them. It raises the error that the reader met."""
        with self._link, self._link.makefile("rb") as stream:
            said = stream.read()
        try:
            answer = decode(said, Answer)
        except ValueError:
            raise ByleaveError("The process that reads the settings ended without an answer.") from None
        finally:
            with suppress(ChildProcessError):  # Our parent may have left SIGCHLD ignored.
                self._reap()
        if (found := answer.findings) is None:
            from byleave_broker.reader.failures import error_in

            raise error_in(answer)
        if answer.looked and consulted.notes:
            on_host(consulted.notes.take, answer.looked)
        found.policy.ceiling.answered.add(found.answered)
        found.policy.look_into_files(SecretFiles(found.policy.place.workspace).spares)
        return found


def start_reader(options: Options, *, notes_looks: bool = False) -> Reader:
    """For a broker's start. `notes_looks` is for a resident one.

    A fork is far quicker than a new Python, but would find the locks of any other thread held for good.
    """
    idle = bool(task_view.current and task_view.current.outside)
    begin = _forked if threading.active_count() == 1 + idle else _spawned
    return on_host(begin, _question(options, notes_looks))


def read_again(options: Options, earlier: Findings, preset: str, folder: str) -> Findings:
    """By now the broker holds logins and the values of secrets, so this reader is never its fork."""
    question = replace(_question(options, False), memory=earlier.memory, preset=preset, folder=folder)
    return on_host(_spawned, question).findings()


def _question(options: Options, notes_looks: bool) -> Question:
    """The reader must know which keys are set, but not what they are."""
    keys = {name: "withheld" for name, value in os.environ.items() if value and name.endswith("_API_KEY")}
    policy, pass_file = (path and _by_name(path) for path in (options.policy, options.pass_file))
    ceilings = tuple(map(_by_name, options.ceilings))
    options = replace(options, policy=policy, pass_file=pass_file, ceilings=ceilings)
    named = {name: _by_name(path) for name, path in os.environ.items() if name == "BYLEAVE_CEILING"}
    return Question(options, TaskPaths.current(), os.environ | keys | named, notes_looks)


def _by_name(path: str) -> str:
    """The reader has none of our descriptors."""
    if not path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/")):
        return path
    if not os.path.isfile(real := os.path.realpath(path)):
        raise UsageError(f"Cannot read {path}: it is not a regular file with a name.")
    return real


def _forked(question: Question) -> Reader:
    ours, theirs = socket.socketpair()
    with theirs:
        if not (pid := os.fork()):
            try:
                from byleave_broker.reader.main import as_a_fork

                as_a_fork(question, theirs)
            finally:
                os._exit(0)
    return Reader(ours, lambda: os.waitpid(pid, 0))


def _spawned(question: Question) -> Reader:
    child = launch.start("byleave_broker.reader.main", like_us=True)
    with suppress(OSError):  # It has ended, as `findings` will say.
        child.socket.sendall(encode(question).encode())
        child.socket.shutdown(socket.SHUT_WR)
    return Reader(child.socket, child.process.wait)
