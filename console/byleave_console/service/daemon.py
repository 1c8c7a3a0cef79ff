"""The service's own process, and starting and stopping it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import trio

from byleave._launcher import isolated
from byleave_broker.api.control import connect
from byleave_broker.api.errors import ByleaveError
from byleave_console.notify.under_service import keep_notifying
from byleave_console.serve.listening import listening
from byleave_console.service.installation import Installation
from byleave_console.service.keeper import DRAIN, Keeper
from byleave_console.service.status import service_path
from byleave_console.terminal.text import warn

LOOK_SECS = 2
START_SECS = 30
STOP_SECS = sum(seconds for seconds, _ in DRAIN) + 5


def arguments(idle_secs: float) -> list[str]:
    return ["service", "start", "--foreground", "--idle", f"{idle_secs:g}"]


def run(idle_secs: float) -> int:
    """Serve until a signal comes. After an upgrade, go on as the new version."""
    if moved := os.environ.get("BYLEAVE_HOME"):
        os.environ["BYLEAVE_HOME"] = os.path.abspath(os.path.expanduser(moved))
    os.chdir("/")
    if trio.run(_run, idle_secs):
        warn("Byleave was upgraded, so the service starts again.")
        os.execv(sys.executable, [*isolated("byleave_console.cli"), *arguments(idle_secs)])
    return 0


async def _run(idle_secs: float) -> bool:
    """Gives whether it ended for an upgrade."""
    upgraded, path, notifying = False, service_path(), trio.CancelScope()

    async def until_outdated() -> None:
        nonlocal upgraded
        installation, made = Installation(), os.stat(path)
        while not installation.has_changed():
            await trio.sleep(LOOK_SECS)
            if not _is_there(path, made):
                warn(f"{path} was removed, so the service ends.")
                return nursery.cancel_scope.cancel()
        while installation.has_changed():  # The installer may not have finished.
            installation = Installation()
            await trio.sleep(LOOK_SECS)
        upgraded = True
        return nursery.cancel_scope.cancel()

    async def notify() -> None:
        with notifying:
            await keep_notifying()

    with ExitStack() as stack:
        signals = stack.enter_context(trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        try:
            [listener] = stack.enter_context(listening(service_path(".lock"), path))
        except BlockingIOError:
            warn("The service runs already.")
            return False
        keeper = Keeper(idle_secs, logs=True)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keeper.serve, listener)
            nursery.start_soon(notify)
            async with trio.open_nursery() as until_signal:
                until_signal.start_soon(until_outdated)
                await anext(signals)
                until_signal.cancel_scope.cancel()
            notifying.cancel()  # It may take seconds to end, which it does while the calls drain.
            with suppress(FileNotFoundError):
                os.unlink(path)  # New calls start brokers of their own.
            await keeper.drain()
            nursery.cancel_scope.cancel()
    return upgraded


def _is_there(path: str, made: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), made)
    except OSError:
        return False


async def running() -> int | None:
    """Its process. This needs no answer from it."""
    if link := await connect(service_path()):
        with link:
            return link.pid
    return None


async def start(idle_secs: float) -> int:
    """Start it in the background, and give its process once it listens."""
    log = service_path(".log")
    os.makedirs(os.path.dirname(os.path.dirname(log)), 0o700, exist_ok=True)
    os.makedirs(os.path.dirname(log), 0o700, exist_ok=True)
    with trio.move_on_after(START_SECS), open(log, "wb") as said:
        process = None
        while not (pid := await running()):
            if process is None or process.poll() == 0:  # It has met one that is still draining.
                argv = [*isolated("byleave_console.cli"), *arguments(idle_secs)]
                process = subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=said, stderr=said, start_new_session=True
                )
            elif process.returncode:
                break
            await trio.sleep(0.03)
        else:
            return pid
    raise ByleaveError(f"The service did not start. See {log}.")


async def stop(pid: int) -> None:
    with suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGTERM)
        with trio.move_on_after(STOP_SECS):
            while Path(f"/proc/{pid}/cmdline").read_bytes():  # It is empty once the process has ended.
                await trio.sleep(0.02)
            return
        os.kill(pid, signal.SIGKILL)
