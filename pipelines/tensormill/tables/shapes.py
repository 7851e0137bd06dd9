"""Match a regular expression against a column of dates, without running it on every cell.

A cell's shape is its text with every digit replaced by 0. A column of dates has only a few shapes, so the expression
is matched once for each, and the digits are then taken from the same places of all the cells that have that shape.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.tables.cells import bytes_of

Integers: TypeAlias = NDArray[np.int64]

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
_LONGEST = 200


@dataclass(frozen=True)
class Shape:
    """The cells at `rows`, whose shape gave `match`. `characters` is [rows, bytes of a cell]."""

    rows: NDArray[np.intp]
    match: re.Match[str]
    characters: NDArray[np.uint8]

    def word(self, group: str) -> str:
        """What a group matched, in lower case and with 0 for each digit; "" if it is absent."""
        return (self.match[group] or "").lower() if group in self.match.re.groupindex else ""

    def number(self, group: str, default: int = 0, *, digits: int = 18) -> Integers:
        """[rows]: the number in a group, or in its first `digits` digits. The group may start with spaces."""
        if not (word := self.word(group).lstrip()):
            return np.full(len(self.rows), default, np.int64)
        start = len(self.match.string[: self.match.end(group)].encode()) - len(word)
        total = np.zeros(len(self.rows), np.int64)
        for place in range(start, start + min(len(word), digits)):
            total *= 10
            total += self.characters[:, place] - np.uint8(48)
        return total

    def billionths(self, group: str) -> Integers:
        """[rows]: the digits after a decimal mark, cut to nine."""
        return self.number(group, digits=9) * np.int64(10 ** max(0, 9 - len(self.word(group))))


def shapes_matching(text: Any, pattern: re.Pattern[str]) -> Iterator[Shape]:
    """Each shape in an Arrow text array that the pattern matches in full."""
    text = text.cast(pa.string()).fill_null("")
    if not len(text) or text.buffers()[2] is None:
        return
    _, offsets, data = text.buffers()
    buffers = [None, offsets, pa.py_buffer(data.to_pybytes().translate(_ZEROED))]
    encoded = pa.Array.from_buffers(pa.string(), len(text), buffers, offset=text.offset).dictionary_encode()
    indexes = encoded.indices.to_numpy()
    order, counts = np.argsort(indexes, kind="stable"), np.bincount(indexes)
    for shape, end, count in zip(
        encoded.dictionary.to_pylist(), np.cumsum(counts).tolist(), counts.tolist(), strict=True
    ):
        if 0 < len(shape) <= _LONGEST and (match := pattern.fullmatch(shape)):
            rows = order[end - count : end]
            characters = np.frombuffer(bytes_of(text if count == len(text) else text.take(rows)), np.uint8)
            yield Shape(rows, match, characters.reshape(count, -1))


def days_of(year: Integers, month: Integers, day: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Days since 1970, and which of the dates exist."""
    months = (year.clip(1, 9999) - 1970) * 12 + month.clip(1, 12) - 1
    first = int(months.min())
    starts = np.arange(first, months.max() + 2).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    days = starts[months - first] + day - 1
    return days, (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (days < starts[months - first + 1])


def full_year(year: Integers, digits: int) -> Integers:
    """Two digits mean 1969 to 2068, as in POSIX."""
    return year + np.where(year < 69, 2000, 1900) if digits <= 2 else year


def nanoseconds(seconds: Integers, extra_ns: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """The sum in ns, and where that fits in int64."""
    ns = seconds * 10**9 + extra_ns
    return ns, np.abs(seconds * 1e9 - ns) < 2.0**62  # a sum that wrapped round is far from the true one
