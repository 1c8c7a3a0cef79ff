"""Takes a question to `byleave approve`.

The approver listens, and a session connects once for each question. So a session of any age finds
it, nothing waits when there is none, and a cancelled call takes its question away by closing.
"""

import dataclasses
import fcntl
import os

import pydantic

from byleave_broker.base import folders, local_socket, task_view
from byleave_broker.calls.questions import Answer, Question

HOW_TO_ATTACH = (
    "Nobody is there to approve it. The person can run `byleave approve` in another terminal, "
    "and then the call can be made again."
)


def approver_paths(workspace: str | None) -> list[str]:
    """A workspace's own approver comes before the one for all."""
    names = [folders.workspace_key(workspace), "all"] if workspace else ["all"]
    return [f"{folders.state_folder()}/approve-{name}" for name in names]


def is_attached(workspace: str) -> bool:
    return any(os.path.exists(path) and _is_held(f"{path}.lock") for path in approver_paths(workspace))


def _is_held(path: str) -> bool:
    try:
        with open(path, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


async def attached(question: Question) -> Answer:
    """The approver of a session that has no terminal."""
    if task := task_view.current:
        question = dataclasses.replace(question, place=f"the task {task.name} of {task.origin}")
    for path in approver_paths(question.workspace):
        if approver := await local_socket.connect(path):
            with approver:
                try:
                    await approver.send(dataclasses.asdict(question))
                    return pydantic.TypeAdapter(Answer).validate_python(await approver.receive())
                except (*local_socket.BROKEN, ValueError) as error:
                    return Answer("nobody", f"`byleave approve` gave no answer: {error}.")
    return Answer("nobody", HOW_TO_ATTACH)
