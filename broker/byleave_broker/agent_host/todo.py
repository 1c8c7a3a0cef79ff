"""The model's to-do list. An item cannot be started until those that it comes after are done."""

import graphlib
import json
from typing import Literal, Self

from pydantic import Field

from byleave_broker.calls.tool import Arguments, InvalidCall

MOST_ITEMS = 100
_MARKS = {"pending": " ", "doing": ">", "done": "x"}


class Item(Arguments):
    id: str = Field(min_length=1, max_length=40)
    text: str = Field(min_length=1, max_length=300)
    status: Literal["pending", "doing", "done"] = "pending"
    after: list[str] = Field([], description="The ids of items that must be done first.")


class Todo:
    def __init__(self, items: list[Item]) -> None:
        self.items = items

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls([Item(**item) for item in json.loads(text)])

    def to_json(self) -> str:
        return json.dumps([item.model_dump() for item in self.items])

    def __str__(self) -> str:
        return "\n".join(
            f"[{_MARKS[item.status]}] {item.id}: {item.text}"
            + (f" (after {', '.join(item.after)})" if item.after else "")
            for item in self.items
        )


def check_order(items: list[Item]) -> None:
    status = {item.id: item.status for item in items}
    if len(status) < len(items):
        raise InvalidCall("Two items have the same id.")
    for item in items:
        for first in item.after:
            if first not in status:
                raise InvalidCall(f"`{item.id}` comes after `{first}`, which is not in the list.")
            if item.status != "pending" and status[first] != "done":
                raise InvalidCall(f"`{item.id}` cannot be {item.status} until `{first}` is done.")
    try:
        graphlib.TopologicalSorter({item.id: item.after for item in items}).prepare()
    except graphlib.CycleError as error:
        raise InvalidCall(f"These items wait on each other: {', '.join(error.args[1])}.") from None
