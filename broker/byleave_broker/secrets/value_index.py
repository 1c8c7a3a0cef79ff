"""Finds any of many values in a text, in a time that does not grow with their number.

Cut a text into blocks of 8 bytes. Wherever a value of 15 bytes or more lies in it, exactly one
block falls within the value's last 15 bytes. Shorter values need narrower blocks.
"""

import itertools
from collections.abc import Iterator
from typing import Literal

_WIDTHS: dict[int, Literal["Q", "I", "H", "B"]] = {8: "Q", 4: "I", 2: "H", 1: "B"}


class ValueIndex:
    def __init__(self, values: set[bytes]) -> None:
        self._values = values
        self._indexes: dict[int, dict[int, set[tuple[int, int]]]] = {}
        """By width of block: for each block, its offset in the values that hold it, and their lengths."""
        for value in self._values:
            width = next(width for width in _WIDTHS if 2 * width - 1 <= len(value))
            index = self._indexes.setdefault(width, {})
            for offset in range(len(value) - 2 * width + 1, len(value) - width + 1):
                block = memoryview(value[offset : offset + width]).cast(_WIDTHS[width])[0]
                index.setdefault(block, set()).add((offset, len(value)))

    def find(self, data: bytes) -> Iterator[tuple[int, int]]:
        for width, index in self._indexes.items():
            blocks = memoryview(data)[: len(data) - len(data) % width].cast(_WIDTHS[width])
            for number in itertools.compress(itertools.count(), map(index.__contains__, blocks)):
                for offset, length in index[blocks[number]]:
                    start = number * width - offset
                    end = start + length
                    if start >= 0 and end <= len(data) and data[start:end] in self._values:
                        yield start, end
