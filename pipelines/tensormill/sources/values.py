"""Neighbouring items as a source has read them, in the forms that functions and the row buffer take."""

import copy
import datetime
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.core.contract.table_columns import carried_names
from tensormill.core.worker.given_columns import storable
from tensormill.dataset import nested
from tensormill.dataset.rows import Ragged
from tensormill.sources.content_hash import decoded
from tensormill.training.collate import null_value


class ArrowValues:
    """Rows whose columns have types: those of Parquet and CSV files."""

    def __init__(self, columns: Mapping[str, pa.Array], count: int) -> None:
        self._columns, self._count = columns, count

    def each(self) -> list[dict[str, Any]]:
        return as_rows({name: _python_values(column) for name, column in self._columns.items()}, self._count)

    def batch(self) -> dict[str, Any]:
        return {name: _batch_of(column) for name, column in self._columns.items()}

    def fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        stored = stored_names(tuple(self._columns if names is None else names))
        columns = {new: to_store(self._columns[name], by_row) for name, new in stored.items()}
        return as_rows(columns, self._count) if by_row else columns


class DictValues:
    """Rows that each have keys and types of their own: JSON objects, and samples."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self._rows = rows

    def each(self) -> list[dict[str, Any]]:
        return self._rows

    def batch(self) -> dict[str, Any]:
        return _Batches({name: self._values(name) for name in self._names()}, len(self._rows))

    def fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        """Lists and dicts are copied, since the function may change those that it is given."""
        if names is None:
            return [
                dict(zip(stored_names(tuple(row)).values(), _copied(row.values()), strict=True)) for row in self._rows
            ]
        columns = {new: _copied(self._values(name)) for name, new in stored_names(tuple(names)).items()}
        return as_rows(columns, len(self._rows)) if by_row else columns

    def _names(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self._rows)))

    def _values(self, name: str) -> list[Any]:
        return list(map(methodcaller("get", name), self._rows))


class _Batches(dict[str, Any]):
    """A key that a row lacks is None for that row, whether or not another row of the same batch has the key."""

    def __init__(self, columns: Mapping[str, Any], count: int) -> None:
        super().__init__(columns)
        self._count = count

    def __missing__(self, name: str) -> list[None]:
        return [None] * self._count

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


class _ExactTime(datetime.datetime):
    """A time with a zone and with nanoseconds, which neither Python nor numpy has a type for."""

    nanosecond = 0

    @classmethod
    def of(cls, t_ns: int | None) -> "_ExactTime | None":
        if t_ns is None:
            return None
        time = cls(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(microseconds=t_ns // 1000)
        time.nanosecond = t_ns % 1000
        return time


def as_rows(columns: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    return list(map(dict, map(zip, repeat(list(columns)), rows)))


@lru_cache(maxsize=256)
def stored_names(names: tuple[str, ...]) -> dict[str, str]:
    """What each field is called when it is stored. A name that no column may have is changed: "__key__" to "key"."""
    wanted = {name: bare if (bare := name.strip("_")) not in names and name[:2] == "__" else name for name in names}
    allowed = carried_names(wanted.values(), ())
    return {name: allowed[new] for name, new in wanted.items()}


def _copied(values: Collection[Any]) -> Collection[Any]:
    return copy.deepcopy(list(values)) if {list, dict} & set(map(type, values)) else values


def to_store(column: pa.Array, as_list: bool) -> Any:
    """A column for `Columns`, or a list of values for rows. Numbers keep their types, and their lists are arrays."""
    column = storable(decoded(column))
    if nested.is_list(column.type) and _is_number(column.type.value_type):
        flat = column.flatten()
        if column.null_count or flat.null_count:
            return [one.as_py() if not one.is_valid or one.values.null_count else _numpy(one.values) for one in column]
        array = Ragged(_numpy(flat), nested.list_lengths(column))
        return list(array) if as_list else array
    if not as_list:
        return column
    if column.type == pa.timestamp("ns", "UTC"):
        return list(map(_ExactTime.of, column.view(pa.int64()).to_pylist()))
    if not _is_number(column.type) or column.type in (pa.int64(), pa.float64(), pa.bool_()):
        return _python_values(column)
    values = np.fromiter(np.ma.getdata(_batch_of(column)), object, len(column))
    values[column.is_null().to_numpy(zero_copy_only=False)] = None
    return list(values)


def _batch_of(column: pa.Array) -> Any:
    """Numbers as a dataset gives them: a null is NaN among floats, and masked among others. The rest as a list."""
    if not _is_number(column.type):
        return _python_values(column)
    if not column.null_count or pa.types.is_floating(column.type):
        return _numpy(column)
    filler = null_value(_numpy(column[:0]).dtype)
    return np.ma.MaskedArray(_numpy(column.fill_null(filler)), column.is_null().to_numpy(zero_copy_only=False))


def _python_values(column: pa.Array) -> list[Any]:
    is_text = column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if is_text or (_is_number(column.type) and not column.null_count):
        return list(column.to_numpy(zero_copy_only=False).tolist())  # This is several times as fast as `to_pylist`.
    return nested.python_values(column)


def _numpy(column: pa.Array) -> Any:
    return column.to_numpy(zero_copy_only=False, writable=True)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))
