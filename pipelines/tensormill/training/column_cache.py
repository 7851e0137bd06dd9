"""A column's values, in any order. Parquet cannot be mapped, so each part's are decoded once and kept."""

import tempfile
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset.nested import python_values
from tensormill.dataset.schema import arrow_type
from tensormill.dataset.sequence import PartSequence
from tensormill.store.disk import map_file
from tensormill.training.collate import null_value
from tensormill.training.mapped_arrays import Indices, by_part, locate, untouched

_MOST_HELD_BYTES = 128 << 20
_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
_FEW_ROWS = 8  # a part, below which one Arrow call for each row costs less than one for each part


class FlatColumn:
    """Numbers, booleans or times, in one numpy array whose pages cost nothing until their part is added."""

    def __init__(self, parts: PartSequence, dtype: np.dtype[Any]) -> None:
        self._starts = parts.starts
        self._values = untouched(int(parts.starts[-1]), dtype)
        self._null = untouched(int(parts.starts[-1]), np.dtype(bool))
        self._has_nulls = False

    def add(self, part: int, column: Any) -> None:
        column = column.combine_chunks()
        rows = slice(self._starts[part], self._starts[part + 1])
        if column.null_count:
            self._null[rows], self._has_nulls = column.is_null().to_numpy(zero_copy_only=False), True
            if self._values.dtype.kind in "biu":  # Arrow would turn them into floats or objects
                column = column.fill_null(null_value(self._values.dtype))
        self._values[rows] = column.to_numpy(zero_copy_only=False)

    def take(self, rows: Indices) -> NDArray[Any]:
        """Masked if any of these rows is null."""
        if self._has_nulls and (null := self._null[rows]).any():
            return np.ma.MaskedArray(self._values[rows], null, fill_value=null_value(self._values.dtype))
        return self._values[rows]


class ObjectColumn:
    """Text, bytes, lists or dicts. They stay in Arrow's buffers, which forked processes share, until asked for."""

    def __init__(self, parts: PartSequence) -> None:
        self._parts = parts
        self._pieces: dict[int, Any] = {}
        self._held_bytes, self._is_nested = 0, False

    def add(self, part: int, column: Any) -> None:
        if column.num_chunks > 1 and column.type in _LARGE:  # Parquet gives more than 2 GiB of text in chunks.
            column = column.cast(_LARGE[column.type])
        column = column.combine_chunks()
        self._is_nested = pa.types.is_nested(column.type)
        if self._held_bytes > _MOST_HELD_BYTES:
            column = _on_disk(column)
        self._held_bytes += column.nbytes
        self._pieces[part] = column

    def take(self, rows: Indices) -> NDArray[Any]:
        owners, places = locate(self._parts, rows)
        if not self._is_nested and len(rows) <= _FEW_ROWS * len(self._pieces):
            pairs = zip(owners.tolist(), places.tolist(), strict=True)
            return np.fromiter((self._pieces[part][place].as_py() for part, place in pairs), object, len(rows))
        values = np.empty(len(rows), object)
        for part, wanted in by_part(owners):
            taken = self._pieces[part].take(places[wanted])
            values[wanted] = np.fromiter(python_values(taken), object) if self._is_nested else taken.to_numpy(False)
        return values


def numpy_type(dtype: str) -> np.dtype[Any]:
    """Of a batch of a column."""
    kind = arrow_type(dtype)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return np.dtype(f"datetime64[{getattr(kind, 'unit', 'D')}]")
    return np.dtype(dtype if pa.types.is_primitive(kind) else object)


def _on_disk(column: Any) -> Any:
    """The same values, mapped from a deleted file, so that the system can take the memory back."""
    batch = pa.record_batch([column], ["values"])
    with tempfile.NamedTemporaryFile(prefix="tensormill-column-") as file:
        file.write(batch.serialize())
        file.flush()
        return pa.ipc.read_record_batch(map_file(file.name), batch.schema)[0]
