"""Tables that hold many episodes, which the values of one column tell apart."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from tensormill.tables import Chunk, Piece, Table

_CACHED_BYTES, _CACHED_TABLES = 128 << 20, 4

_cache: dict[Hashable, dict[str | None, list[Piece]] | None] = {}
"""The latest tables by group, since neighbouring episodes come from one file. None marks a table that is too large."""


def group_values(table: Table, column: str) -> list[str]:
    """In the order in which they first appear. Rows without a value make the group ""."""
    values: dict[str, None] = {}
    for chunk in table.chunks():
        values |= dict.fromkeys(chunk.text(column).fill_null("").unique().to_pylist())
    return list(values)


def only_group(table: Table, column: str, value: str, identity: Hashable) -> Table:
    """The table with only that value's rows, and every bad line. `identity` must differ whenever its content does."""

    def pieces() -> Iterator[Piece]:
        if (identity, column) not in _cache:
            for oldest in list(_cache)[: 1 - _CACHED_TABLES]:
                _cache.pop(oldest, None)
            _cache[identity, column] = _by_group(table, column)
        if (groups := _cache.get((identity, column))) is not None:
            return iter([*groups.get(None, ()), *groups.get(value, ())])
        return (piece for chunk in table.chunks() for _, piece in _split(chunk, column, value))

    return Table(table.name, replace(table.content, pieces=pieces), table.dialect)


def _by_group(table: Table, column: str) -> dict[str | None, list[Piece]] | None:
    groups, size = defaultdict(list), 0
    for chunk in table.chunks():
        for value, piece in _split(chunk, column, None):
            groups[value].append(piece)
            size += sum(500 + array.nbytes for array in piece.columns)
        if size > _CACHED_BYTES:
            return None
    return groups


def _split(chunk: Chunk, column: str, only: str | None) -> Iterator[tuple[str | None, Piece]]:
    """The bad lines come under None."""
    if chunk.bad:
        yield None, Piece(chunk.lines[:0], [array[:0] for array in chunk.columns.values()], chunk.bad)
    encoded = chunk.text(column).fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    edges = codes[order].searchsorted(np.arange(len(encoded.dictionary) + 1))
    for code, value in enumerate(encoded.dictionary.to_pylist()):
        if only in (None, value):
            rows = order[edges[code] : edges[code + 1]]
            yield value, Piece(chunk.lines[rows], [array.take(rows) for array in chunk.columns.values()], [])
