"""Gather a task's results as rows that fit the schema, taking the schema from them if there is none yet."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.core.contract.pipeline import Row
from tensormill.core.worker.conform import SchemaMisfit, conform_array, converter, infer_field, is_empty_list, misfit
from tensormill.dataset.rows import Ragged, Rows
from tensormill.dataset.schema import Field, Schema, arrow_type, column_field, name_problem
from tensormill.errors import nearest

_LOOSE_ROWS = 1000
"""Rows are packed into columns this often. A column that is None until then is taken to be text."""


class RowBuffer:
    """Rows in the order they were added. An addition that does not fit adds nothing."""

    def __init__(self, schema: Schema | None) -> None:
        self.nbytes = 0
        self._pieces: list[Rows] = []
        self._loose: list[list[Any]] = []
        self._examples: dict[str, Any] = {}  # until settled: the value of each field that shows most of its type
        self._first_rows: list[Row] = []
        self.settled = bool(schema)  # whether the schema is known
        self._adopt(schema or {})

    def add_rows(self, rows: Sequence[Row]) -> None:
        """One item's rows."""
        if not self.settled:
            self._add_while_learning(rows)
            return
        converted = [self._converted(row) for row in rows]
        self._loose += converted
        self.nbytes += sum(map(_size, (value for row in converted for value in row)))
        if len(self._loose) >= _LOOSE_ROWS:
            self._flush()

    def add_columns(self, values: Mapping[str, Any], count: int) -> None:
        if count:
            self._flush()
            schema = self._schema or {_named(name): _field_of(name, one) for name, one in values.items()}
            self.add(conform_columns(values, count, schema))
            self._adopt(schema)
            self.settled = True

    def add(self, rows: Rows) -> None:
        """Rows that are known to fit."""
        self._flush()
        self._pieces.append(rows)
        self.nbytes += rows.nbytes

    def finish(self) -> tuple[dict[str, Field] | None, list[Rows]]:
        self._flush()
        return self._schema or None, self._pieces

    def _adopt(self, schema: Schema) -> None:
        self._schema = dict(schema)
        self._converters = [converter(name, field) for name, field in schema.items()]

    def _converted(self, row: Row) -> list[Any]:
        _refuse_unknown(_checked(row), self._schema)
        return [convert(row.get(name)) for name, convert in zip(self._schema, self._converters, strict=True)]

    def _add_while_learning(self, rows: Sequence[Row]) -> None:
        """Every row so far must fit the schema that these imply, so all are converted again when it changes."""
        before, examples = self._schema, dict(self._examples or dict.fromkeys(map(_named, _checked(rows[0]))))
        for row in map(_checked, rows):
            examples |= {n: row[n] for n, one in examples.items() if _shows_no_type(one) and row.get(n) is not None}
        self._adopt({n: Field("string") if one is None else infer_field(n, one) for n, one in examples.items()})
        try:
            kept = self._loose if self._schema == before else [self._converted(row) for row in self._first_rows]
            self._loose = kept + [self._converted(row) for row in rows]
        except SchemaMisfit:
            self._adopt(before)
            raise
        self._examples = examples
        self._first_rows += copy.deepcopy(rows)
        self.nbytes += sum(_size(value) for row in self._loose[-len(rows) :] for value in row)
        self.settled = len(self._loose) >= _LOOSE_ROWS or not any(map(_shows_no_type, examples.values()))

    def _flush(self) -> None:
        if self._loose:
            loose, self._loose, self._first_rows, self.settled = self._loose, [], [], True
            columns, arrays = {}, {}
            for (name, field), values in zip(self._schema.items(), zip(*loose, strict=True), strict=True):
                if field.is_array:
                    arrays[name] = _end_to_end(values)
                else:
                    columns[name] = pa.array(values, arrow_type(field.dtype))
            self._pieces.append(Rows(len(loose), columns, arrays))


def conform_columns(values: Mapping[str, Any], count: int, schema: Schema) -> Rows:
    """`count` rows, given a field at a time. Arrays are copied, since their owner may use them again."""
    _refuse_unknown(values, schema)
    columns, arrays = {}, {}
    for name, field in schema.items():
        given = values.get(name)
        if given is not None and len(given) != count:
            raise SchemaMisfit(f'"{name}" has {len(given)} entries for {count} rows')
        if field.is_array:
            arrays[name] = _ragged(name, field, given, count)
        else:
            columns[name] = _column(name, field, given, count)
    return Rows(count, columns, arrays)


def _column(name: str, field: Field, given: Any, count: int) -> Any:
    kind = arrow_type(field.dtype)
    if given is None:
        return pa.nulls(count, kind)
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype.kind == "O"):
        return pa.array(list(map(converter(name, field), given)), kind)
    try:
        column = pa.array(given.copy() if isinstance(given, np.ndarray) else given)
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_floating(column.type) and not pa.types.is_floating(kind):
            raise misfit(name, field, str(column.type))
        return column.cast(kind)
    except (pa.ArrowException, TypeError) as error:
        raise misfit(name, field, f"of another type ({error})") from None


def _ragged(name: str, field: Field, given: Any, count: int) -> Ragged:
    if isinstance(given, list | tuple):
        return _end_to_end([conform_array(name, field, one) for one in given])
    if isinstance(given, Ragged):
        lengths = np.array(given.lengths, np.int64)
        values = conform_array(name, Field(field.dtype, (int(lengths.sum()), *field.tail)), given.values)
        if field.shape[0] is not None and (lengths != field.shape[0]).any():
            raise misfit(name, field, "ragged")
    else:
        stacked = conform_array(name, field, given, rows=count)
        values = stacked.reshape(count * stacked.shape[1], *field.tail)
        lengths = np.full(count, stacked.shape[1], np.int64)
    return Ragged(np.array(values, order="C"), lengths)


def _end_to_end(arrays: Sequence[Any]) -> Ragged:
    values = np.concatenate(arrays) if len(arrays) > 1 else np.array(arrays[0], order="C")
    return Ragged(values, np.array([len(one) for one in arrays], np.int64))


def _field_of(name: str, given: Any) -> Field:
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return column_field(given.type)
    first = next((one for one in given if one is not None), None)
    return Field("string") if first is None else infer_field(name, first)


def _checked(row: Row) -> Row:
    if not isinstance(row, Mapping) or not row:
        raise SchemaMisfit(f"a row is a dict with at least one key, not {row!r:.60}")
    return row


def _shows_no_type(value: Any) -> bool:
    return value is None or is_empty_list(value)


def _refuse_unknown(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in given:
        if name not in known:
            raise SchemaMisfit(f'"{name}" is not in the schema; {nearest(str(name), known)}')


def _named(name: str) -> str:
    if problem := name_problem(name):
        raise SchemaMisfit(problem)
    return name


def _size(value: Any) -> int:
    if isinstance(value, pa.BinaryScalar):
        value = value.as_buffer()
        return 32 + (value.size if value else 0)
    return 32 + (value.nbytes if isinstance(value, np.ndarray) else len(value) if isinstance(value, bytes) else 0)
