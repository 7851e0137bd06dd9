"""Adapt a user's `--reader` to the readers' interface."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill import ItemError
from tensormill.episodes.readers.contract import Piece, Topic
from tensormill.toolkit import user_code

UserReader = Callable[[Path], Any]


def read_with(function: UserReader, path: Path) -> Iterator[Piece]:
    """The function returns a dict of tables, or yields several such dicts to keep a long recording out of memory."""
    with user_code():
        result = function(path)
    for piece in _guarded(result) if isinstance(result, Iterator) else [{} if result is None else result]:
        if not isinstance(piece, Mapping):
            raise ItemError(f'--reader gave a {type(piece).__name__}. Return a dict of tables, as in {{"imu": table}}.')
        yield {str(name): _topic(str(name), table) for name, table in piece.items()}


def _guarded(pieces: Iterator[Any]) -> Iterator[Any]:
    """Only the generator's own steps count as the user's code."""
    while True:
        with user_code():
            piece = next(pieces, None)
        if piece is None:
            return
        yield piece


def _topic(name: str, table: Any) -> Topic:
    """Of a dict of arrays, a structured array, or a table of Arrow, pandas or Polars."""
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {column: table[column] for column in table.dtype.names}
    elif not isinstance(table, Mapping):
        try:
            table = pa.table(table)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise ItemError(f'--reader: "{name}" is neither a table nor a dict of arrays ({error}).') from None
        table = dict(zip(table.column_names, table.columns, strict=True))
    columns = {str(column): _array(values) for column, values in table.items()}
    lengths = {column: len(values) if values.ndim else None for column, values in columns.items()}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        raise ItemError(
            f'--reader: the columns of "{name}" must be arrays of one length, and their lengths are {lengths}.'
        )
    return columns


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    array = np.asarray(values)
    if array.dtype.kind != "O" or not array.ndim:
        return array
    if len(array) and isinstance(array[0], list | np.ndarray):
        return np.stack(array.tolist())
    return np.asarray(pa.array(array, from_pandas=True).to_numpy(zero_copy_only=False))  # None in numbers becomes NaN
