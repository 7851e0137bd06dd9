"""A block of a table file is read from its start in pieces, which keeps memory small whatever the block's size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from tensormill.core.contract.source import Values
from tensormill.dataset.digest import Hashes
from tensormill.errors import Refused, nearest
from tensormill.sources import content_hash
from tensormill.sources.values import ArrowValues
from tensormill.tables import BadRow

_HELD_BYTES = 32 << 20


@dataclass(frozen=True)
class Span:
    """Where a block lies: a whole file, one row group of Parquet, or the JSON lines that start in a range of bytes."""

    path: Path
    row_group: int | None = None
    byte_range: tuple[int, int] | None = None


@dataclass(frozen=True)
class Described:
    """What listing needs of a piece's rows. A key is null or empty where a row has none.

    `broken` says what is wrong with each row that cannot be read, by its index. `bad` lines are not among the rows.
    """

    versions: Hashes
    keys: pa.Array | None
    bad: Sequence[BadRow] = ()
    broken: Mapping[int, str] = field(default_factory=dict)


class Piece(Protocol):
    """Some thousands of neighbouring rows."""

    @property
    def nbytes(self) -> int: ...

    def __len__(self) -> int: ...

    def described(self, key: str | None) -> Described: ...

    def names(self) -> Sequence[str]:
        """The columns, or for JSON every key of these rows."""

    def number(self, index: int) -> int:
        """The line of a row in its file, or for Parquet its number from 1."""

    def values(self, start: int, stop: int, following: Sequence[Any]) -> Values:
        """The rows [start, stop), counted from this piece's first, which may run on into the `following` pieces."""


@dataclass(frozen=True)
class ArrowPiece:
    """`texts` are the cells of a CSV file as they were written, from which keys are taken."""

    columns: dict[str, pa.Array]
    numbers: Any
    bad: Sequence[BadRow] = ()
    texts: dict[str, pa.Array] = field(default_factory=dict)

    @cached_property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def __len__(self) -> int:
        return len(self.numbers)

    def described(self, key: str | None) -> Described:
        hashes = {name: content_hash.of_column(column) for name, column in self.columns.items()}
        keys = None if key is None else _as_text((self.texts or self.columns)[key], key)
        return Described(content_hash.of_fields(hashes, len(self)), keys, self.bad)

    def names(self) -> list[str]:
        return list(self.columns)

    def number(self, index: int) -> int:
        return int(self.numbers[index])

    def values(self, start: int, stop: int, following: Sequence["ArrowPiece"]) -> Values:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        for piece in following:
            columns = {
                name: pa.concat_arrays([column, piece.columns[name][: stop - start - len(column)]])
                for name, column in columns.items()
            }
        return ArrowValues(columns, stop - start)


class Cursor:
    """Reads ranges of a block's rows. A worker's tasks come in ascending order, so it seldom has to start again."""

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces
        self._held: list[Piece] = []
        self.start = self._stop = 0  # the rows that are held

    def read(self, start: int, stop: int) -> Values:
        while self._stop < stop:
            if (piece := next(self._pieces, None)) is None:
                raise Refused("it has fewer rows than before")
            self._held.append(piece)
            self._stop += len(piece)
            while sum(one.nbytes for one in self._held) > _HELD_BYTES and self.start + len(self._held[0]) <= start:
                self.start += len(self._held.pop(0))
        wanted, first, at = [], self.start, self.start
        for piece in self._held:
            if at + len(piece) <= start:
                first += len(piece)
            elif at < stop:
                wanted.append(piece)
            at += len(piece)
        return wanted[0].values(start - first, stop - first, wanted[1:])


def require_columns(path: Path, names: Sequence[str], key: str | None, kept: Sequence[str]) -> None:
    for flag, name in [*([("--key", key)] if key else []), *(("--keep", name) for name in kept)]:
        if name not in names:
            raise Refused(f'{path}: no column "{name}" for {flag}; {nearest(name, names)}')


def _as_text(column: pa.Array, name: str) -> pa.Array:
    if "binary" in str(column.type):
        return pa.array(list(map(bytes.hex, column.cast(pa.binary()).fill_null(b"").to_pylist())), pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise Refused(f'--key: the column "{name}" holds {column.type}. Choose one of text or numbers.') from None
