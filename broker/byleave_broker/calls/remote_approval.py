"""Takes a question to `byleave approve`, and to the side approvers, such as a dashboard.

An approver listens, and a session connects once for each question. So a session of any age finds
it, nothing waits when there is none, and a cancelled call takes its question away by closing.

A side approver gets each question as well as the terminal that shows it. The first answer counts.
"""

import fcntl
import os
from collections.abc import Awaitable, Callable
from functools import partial

import trio
from msgspec import convert, to_builtins
from msgspec.structs import replace

from byleave_broker.base import folders, local_socket, task_view
from byleave_broker.calls.questions import Answer, Question

HOW_TO_ATTACH = (
    "Nobody is there to approve it. The user can run `byleave approve` or `byleave dashboard`, "
    "and then the call can be made again."
)
LOOK_SECS = 1
"""How often a waiting question looks for side approvers that have started since."""
_WAIT = "+"
"""In a side approver's name, it comes before how many seconds a session waits for that one alone."""


def approver_paths(workspace: str | None) -> list[str]:
    """A workspace's own approver comes before the one for all."""
    names = [folders.workspace_key(workspace), "all"] if workspace else ["all"]
    return [f"{folders.state_folder()}/approve-{name}" for name in names]


def side_path(name: str, wait_secs: float) -> str:
    """With 0, it is shown each question, but nothing waits for it."""
    return f"{folders.state_folder()}/beside-{name}{_WAIT}{wait_secs:f}"


def _wait_secs(path: str) -> float:
    try:
        return float(path.rpartition(_WAIT)[2])
    except ValueError:
        return 0


def _side_paths() -> list[str]:
    paths = (f"{folders.state_folder()}/{name}" for name in _names_starting("beside-"))
    return [path for path in paths if not path.endswith(".lock") and _is_held(f"{path}.lock")]


def _names_starting(*starts: str) -> list[str]:
    try:
        return [name for name in os.listdir(folders.state_folder()) if name.startswith(starts)]
    except OSError:
        return []


def has_approving_terminal(workspace: str) -> bool:
    return any(os.path.exists(path) and _is_held(f"{path}.lock") for path in approver_paths(workspace))


def is_attached(workspace: str) -> bool:
    if not _names_starting("approve-", "beside-"):
        return False
    return has_approving_terminal(workspace) or any(map(_wait_secs, _side_paths()))


def _is_held(path: str) -> bool:
    try:
        with open(path, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


async def ask_attached(question: Question) -> Answer:
    answer, _ = await first_answer(question, partial(_ask_approve, question), outlast=True)
    return answer


async def first_answer(
    question: Question, here: Callable[[], Awaitable[Answer]], *, outlast: bool = False
) -> tuple[Answer, bool]:
    """Put a question to `here` and to each side approver. Gives the answer, and whether one of those gave it.

    With `outlast`, they can still answer when there is nobody `here`, each for as long as it has named.
    """
    from_the_side: list[Answer] = []
    asking: dict[str, trio.Event] = {}

    async def ask(path: str) -> None:
        if (answer := await _ask_at(path, question)) and answer.choice != "nobody":
            from_the_side.append(answer)
            nursery.cancel_scope.cancel()
        asking.pop(path).set()

    async def look() -> None:
        while True:
            await trio.sleep(LOOK_SECS)
            ask_new_ones()

    def ask_new_ones() -> None:
        for path in set(_side_paths()) - asking.keys():
            asking[path] = trio.Event()
            nursery.start_soon(ask, path)

    async with trio.open_nursery() as nursery:
        ask_new_ones()
        nursery.start_soon(look)
        own = await here()
        began = trio.current_time()
        while outlast and own.choice == "nobody" and asking:
            latest = max(asking, key=_wait_secs)
            if (deadline := began + _wait_secs(latest)) <= trio.current_time():
                break
            with trio.move_on_at(deadline):
                await asking[latest].wait()
        nursery.cancel_scope.cancel()
    return (from_the_side[0], True) if from_the_side else (own, False)


async def _ask_approve(question: Question) -> Answer:
    for path in approver_paths(question.workspace):
        if answer := await _ask_at(path, question):
            return answer
    return Answer("nobody", HOW_TO_ATTACH)


async def _ask_at(path: str, question: Question) -> Answer | None:
    """None if no approver listens there."""
    if task := task_view.current:
        question = replace(question, place=f"the task {task.name} of {task.origin}")
    if not (approver := await local_socket.connect(path)):
        return None
    with approver:
        try:
            await approver.send(to_builtins(question))
            return convert(await approver.receive(), Answer)
        except (*local_socket.BROKEN, ValueError) as error:
            return Answer("nobody", f"`byleave approve` gave no answer: {error}.")
