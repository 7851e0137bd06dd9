"""What every format of table is read into: column names, and pieces of Arrow columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.tables.numbers import POINT

PIECE_ROWS, PIECE_BYTES = 65_536, 16 << 20
"""A piece ends soon after it has this many rows or bytes."""


class BadRow(NamedTuple):
    """A line of a table that is no row, and why."""

    line: int
    reason: str


@dataclass(frozen=True)
class Piece:
    """`lines` is [rows]: each row's line in the file, or in Parquet its number from 1."""

    lines: NDArray[np.int64]
    columns: list[Any]
    bad: list[BadRow]


@dataclass(frozen=True)
class Content:
    """`decimals` are the decimal marks that the first rows prove. `typed` columns have types, not just text.

    `heading` has the lines of delimited text that come before its rows: the preamble, the header and any units.
    """

    names: list[str]
    pieces: Callable[[], Iterator[Piece]]
    decimals: set[str] = field(default_factory=lambda: {POINT})
    delimiter: str | None = None
    typed: bool = False
    heading: list[str] = field(default_factory=list)
