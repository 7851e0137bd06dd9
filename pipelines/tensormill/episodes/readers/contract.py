"""What a reader is: a function from a recording's path to its topics, a piece at a time."""

import importlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.grid.windows import NS_PER_S, floored
from tensormill.episodes.rejected import UNREADABLE, Rejected

CLOCK = "__time__"
"""The column that holds the format's own clock, as int64 ns."""

PIECE_BYTES = 16 << 20
WIDEST_SURVEYED = 64
NOT_ASKED = "it was not asked for"
TRUNCATED, CORRUPT = "truncated_recording", "corrupt_recording"

Topic: TypeAlias = Mapping[str, NDArray[Any] | str]
"""Arrays of one length, by name. Text in place of an array says why that one was not read."""

Piece: TypeAlias = Mapping[str, Topic | str]
"""The next rows of some topics. Text in place of a topic says why that one was not read."""


@dataclass(frozen=True)
class Request:
    """The `fields` to read of each topic, or None for a survey of everything. A reader may return more.

    `group` is the HDF5 group that is the episode, where a file holds many. `label` is what --label names in a survey.
    """

    fields: Mapping[str, Collection[str]] | None = None
    group: str | None = None
    label: str | None = None

    def wants(self, topic: str) -> bool:
        return self.fields is None or topic in self.fields

    def leaves_out(self, topic: str, array: str, width: int = 1) -> str | None:
        """Why an array with this many values in a row need not be read, or None if it must be."""
        if self.fields is None:
            return f"it has {width:,} values in a row" if width > WIDEST_SURVEYED else None
        return None if any(f"{field}.".startswith(f"{array}.") for field in self.fields[topic]) else NOT_ASKED


Reader: TypeAlias = Callable[[Path, Request], Iterator[Piece]]


class Damaged(Exception):
    """Raised by a reader once it has yielded all that could be saved of a truncated or corrupt recording."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def library(module: str, extra: str) -> Any:
    """A format's library, or a rejection that gives the command to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cure = f"In a clone of tensormill's repository, run: pip install '.[{extra}]'"
        raise Rejected(UNREADABLE, f"this format needs {module.partition('.')[0]} ({error}). {cure}", True) from None


def rate_clock(first_row: int, rows: int, rate_hz: Fraction) -> NDArray[np.int64]:
    """[rows]: row k lies at k / rate, rounded down to a nanosecond as grid points are."""
    return floored(np.arange(first_row, first_row + rows), NS_PER_S / rate_hz)


def distinct(names: list[str]) -> list[str]:
    """A name that comes again gets ".1", ".2" and so on."""
    return [name + (f".{seen}" if (seen := names[:place].count(name)) else "") for place, name in enumerate(names)]
