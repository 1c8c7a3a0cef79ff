"""The settings reader's process. It answers one question, and ends."""

import gc
import os
import signal
import socket
from contextlib import nullcontext

from byleave_broker.base import task_view
from byleave_broker.reader.confine import confine
from byleave_broker.reader.host import find_host
from byleave_broker.reader.messages import Answer, Question, decode, encode
from byleave_broker.sandbox import consulted, noting
from byleave_broker.settings import checks
from byleave_broker.settings.findings import Findings
from byleave_broker.settings.load import Loaded, Loader
from byleave_executor.linux.system_call import close_from
from byleave_policies.load.digests import digest


def main() -> None:
    """In a new Python, whose standard input is the socket."""
    link = socket.socket(fileno=0)
    with link.makefile("rb") as stream:
        _answer(decode(stream.read(), Question), link)
    os._exit(0)


def as_a_fork(question: Question, link: socket.socket) -> None:
    """It first gives up what a new Python would not have: the terminal, descriptors and a task's view."""
    gc.disable()  # Or an object of the broker's could close a number that we have used again.
    os.setsid()
    signal.set_wakeup_fd(-1)
    os.dup2(link.detach(), 0)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    close_from(3)
    task_view.current = consulted.notes = None
    _answer(question, socket.socket(fileno=0))


def _answer(question: Question, link: socket.socket) -> None:
    gc.disable()
    try:
        # A program can be given a variable with no name, but cannot set or unset one.
        os.environ.update({name: value for name, value in question.environ.items() if name})
        confine()
        with noting.noting() if question.notes_looks else nullcontext() as notes:
            found = _find(question)
        answer = encode(Answer(found, notes.looked() if notes else None))
    except Exception as error:
        from byleave_broker.reader.failures import answer_for

        answer = encode(answer_for(error))
    link.sendall(answer.encode())
    link.shutdown(socket.SHUT_WR)


def _find(question: Question) -> Findings:
    earlier = decode(question.memory, Loaded) if question.memory else None
    loader = Loader(question.options, question.task, earlier.start if earlier else None)
    if question.folder:
        loader = loader.with_folder(question.folder)
    setup = loader.load(earlier, question.preset)
    policy, loaded = setup.policy, setup.loaded
    wants_checks = question.options.front == "agent" and not (question.task or earlier)
    return Findings(
        policy=policy,
        digest=digest(policy),
        ceilings={path: layer.fingerprint for path, layer in loaded.stack.ceilings.items()},
        passed=setup.passed,
        answered=policy.ceiling.answered.scopes,
        warnings=setup.warnings,
        self_granting=setup.self_granting,
        sources=loaded.sources,
        # A search's scorers can only read the outside paths that rules let commands write.
        host=find_host(policy, writes_outside=question.options.front != "search"),
        checks=checks.known_checks(policy) if wants_checks else None,
        memory=encode(loaded),
    )
