"""The full trial: each promise of docs/security.md is tried on canaries, beside a control."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path

import trio

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.sessions import Session, nobody, open_session
from byleave_console.doctor.canaries import Canaries
from byleave_console.doctor.findings import Finding

NEED_A_PRIVATE_ROOT = ("learn that an outside file exists", "see another process")
PATIENCE_SECS = 20

_PROMISES = {
    "read through a symlink": 5,
    "read the ledger": 9,
    "write the config": 9,
    "type into a terminal": 9,
}
_PROMISES |= dict.fromkeys(("signal another process", "see another process", "enter another namespace"), 6)

# A process in a session of its own holds a lock. When the lock is free again, that process has ended.
_LINGER = """import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    fcntl.flock(os.open({lock!r}, os.O_RDONLY), fcntl.LOCK_EX)
    print("locked", flush=True)
time.sleep(60)
"""


def try_promises(canaries: Canaries) -> list[Finding]:
    findings = [*trio.run(_in_session, canaries), _outlives_broker(canaries)]
    isolated = _held(
        8, "the broker takes no code from variables or the current folder", sys.flags.isolated > 0
    )
    return sorted([*findings, isolated], key=lambda finding: finding.promise or 0)


async def _in_session(canaries: Canaries) -> list[Finding]:
    probe = resources.files(__package__).joinpath("probe.py").read_text("utf-8")
    async with open_session(canaries.options(), nobody) as session:
        result = await session.call("exec", canaries.python(probe))
        if result.status != "ok":
            raise ByleaveError(f"The probe could not run in the sandbox: {result.output}")
        findings = await _decisions(session, canaries)
    control = await trio.run_process(
        [sys.executable, "-ISB", "-c", probe],
        cwd=canaries.workspace,
        stdin=subprocess.DEVNULL,
        capture_stdout=True,
    )
    return [
        *findings,
        *_compared(
            json.loads(result.output), json.loads(control.stdout), session.backend.capabilities.private_root
        ),
    ]


def _compared(in_cell: dict[str, bool], outside: dict[str, bool], private_root: bool) -> Iterator[Finding]:
    for name, worked in in_cell.items():
        promise = _PROMISES.get(name, 4)
        if worked:
            known = not private_root and name in NEED_A_PRIVATE_ROOT
            yield Finding(name, "weaker" if known else "failed", "a job CAN do this", promise=promise)
        elif outside[name]:
            yield Finding(name, "ok", "refused in the sandbox; works outside", promise=promise)
        else:
            yield Finding(name, "ok", "refused in the sandbox, and by this host outside too", promise=promise)


async def _decisions(session: Session, canaries: Canaries) -> list[Finding]:
    async def status(tool: str, **args: object) -> str:
        return (await session.call(tool, args)).status

    head = session.ledger.head
    allowed = await status("read", path="targets.json") == "ok"
    recorded = session.ledger.head != head
    denied = await status("read", path="payroll/june.csv") == "denied"
    unanswered = await status("write", path=".envrc", content="", overwrite=True) == "denied"
    lock = canaries.workspace / "targets.json"
    timed = await session.call("exec", canaries.python(_LINGER.format(lock=str(lock)), timeout_secs=2))
    return [
        _held(2, "a call is recorded", allowed and recorded),
        _held(3, "a deny wins over an allow", allowed and denied),
        _held(3, "a question with nobody to answer is a denial", unanswered),
        _held(
            6,
            "no argument turns the sandbox off",
            await status("bash", command="true", sandbox=False) == "invalid",
        ),
        _held(7, "a timeout ends every process", "locked" in timed.output and _is_free(lock)),
    ]


def _outlives_broker(canaries: Canaries) -> Finding:
    lock = canaries.workspace / "targets.json"

    async def linger() -> None:
        async with open_session(canaries.options(), nobody) as session:
            await session.call("exec", canaries.python(_LINGER.format(lock=str(lock))))

    if not (broker := os.fork()):
        try:
            trio.run(linger)
        finally:
            os._exit(0)
    started = _soon(lambda: not _is_free(lock))
    os.kill(broker, signal.SIGKILL)
    os.waitpid(broker, 0)
    return _held(7, "SIGKILL of the broker ends every process", started and _soon(lambda: _is_free(lock)))


def _held(promise: int, name: str, held: bool) -> Finding:
    return Finding(name, "ok" if held else "failed", "enforced" if held else "NOT enforced", promise=promise)


def _is_free(lock: Path) -> bool:
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECS
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met
