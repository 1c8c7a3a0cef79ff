"""What an embedding program is asked, and how it answers on the person's behalf."""

import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from byleave.loops import Loop
from byleave.results import Change, known_fields

Choice = Literal["once", "session", "always", "no"]
Wider = Literal["program", "folder", "git", "edits"]


@dataclass(frozen=True)
class Ask:
    """One thing that needs permission, and the rule that says so."""

    nature: str
    resource: str
    rule: str
    reason: str


@dataclass(frozen=True)
class Question:
    """From the broker's own record. Show `text`: the other fields may hold control characters."""

    call: str
    tool: str
    text: str
    asks: tuple[Ask, ...]
    subject: str
    """The whole command as it will run, if the call is one."""
    diff: str
    changes: tuple[Change, ...]
    """What a stage holds."""
    notes: tuple[str, ...]
    wider: dict[Wider, str] = field(default_factory=dict, hash=False)
    """The wider answers that it offers, narrowest first, each with what it would grant."""

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        nested = {
            "asks": tuple(Ask(**known_fields(Ask, item)) for item in value["asks"]),
            "changes": tuple(Change(**known_fields(Change, item)) for item in value["changes"]),
            "notes": tuple(value["notes"]),
        }
        return cls(**known_fields(cls, value | nested))


@dataclass(frozen=True)
class Answer:
    choice: Choice
    message: str = ""
    """A word back to the model, with a `no`."""
    wider: tuple[Wider, ...] = ()
    """With `session` or `always`: which of the question's wider answers are given. Others grant nothing."""
    only: tuple[str, ...] = ()
    """With a yes to `hand_back`: just these files and folders are applied."""

    def __post_init__(self) -> None:
        if self.choice not in get_args(Choice) or not isinstance(self.message, str):
            raise ValueError(f"an answer is one of {', '.join(get_args(Choice))}, with a string as message")
        if not set(self.wider) <= set(get_args(Wider)):
            raise ValueError(f"`wider` is a tuple with any of {', '.join(get_args(Wider))}")
        if isinstance(self.only, str) or not all(isinstance(path, str) and path for path in self.only):
            raise ValueError("`only` is a tuple of paths")
        if self.wider and self.choice not in ("session", "always"):
            raise ValueError("a wider answer is for the session, or for always")


Approver = Callable[[Question], Answer | bool | Awaitable[Answer | bool]]


def consult(approver: Approver, question: Question, loop: Loop | None, withdrawn: "Future[None]") -> Answer:
    """Only True or an Answer can say yes. Anything else, an exception included, says no."""
    try:
        given: object = approver(question)
        if isinstance(given, Awaitable):
            if loop is None:
                raise TypeError("an async approver needs `async with Client(...)`")
            given = loop.run(given, withdrawn)
        if isinstance(given, Answer):
            return given
        if not isinstance(given, bool):
            raise TypeError(f"an approver returns a bool or an Answer, not {type(given).__name__}")
        return Answer("once" if given else "no")
    except BaseException:  # Nobody is above this thread, and the call waits for some answer.
        if not withdrawn.done():
            logging.getLogger("byleave").exception("The approver failed, so %s is denied.", question.call)
        return Answer("no", "The program's approver failed.")
