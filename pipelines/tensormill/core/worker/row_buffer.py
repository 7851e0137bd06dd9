"""Gather a task's results as rows of one schema, which is either declared or inferred from the items' signatures."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, repeat
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.core.contract.pipeline import Row
from tensormill.core.worker.conform import MISSING_ARRAY, SchemaMisfit, converter, misfit
from tensormill.core.worker.given_columns import declared_column, inferred_column
from tensormill.core.worker.packing import packed, size_of
from tensormill.core.worker.value_types import Unstorable, typed_values
from tensormill.dataset.column_types import combined
from tensormill.dataset.retype import Inexact, as_schema
from tensormill.dataset.rows import Rows, offsets_of
from tensormill.dataset.schema import Field, Schema, name_problem
from tensormill.dataset.signatures import Conflict, Record, field_of, merge, parse, schema_of, text_of
from tensormill.errors import nearest

_LOOSE_ROWS, _LOOSE_BYTES = 1000, 32 << 20
"""Rows are packed into columns this often."""

MOST_COLUMN_BYTES = 2**31 - (128 << 20)
"""An Arrow array of text or lists holds 2 GiB, and an item shares it with the items that are packed with it."""

_VALUE_ERRORS = (Unstorable, Conflict, Inexact, pa.ArrowException)


class RowBuffer:
    """Rows in the order in which they were added. An addition that raises `SchemaMisfit` adds nothing.

    A `declared` schema never changes, and every signature is "". Otherwise the schema starts as that of the merged
    signature `start` and widens as items come, unless it is `final`. `hidden` names the fields with two leading
    underscores that the engine itself adds to rows; any other such name fails its item.
    """

    def __init__(
        self, declared: Schema | None, start: str = "", final: bool = False, hidden: Collection[str] = ()
    ) -> None:
        self.nbytes = 0
        self._declared, self._final, self._hidden = bool(declared), final, hidden
        self._merged = parse("" if declared else start)
        self._schema = dict(declared) if declared else schema_of(self._merged)
        self._converters = {name: converter(name, field) for name, field in (declared or {}).items()}
        self._accepted: dict[Record, str] = {}  # The types that `_merged` already holds, and their signatures.
        self._pieces: list[tuple[Rows, Schema]] = []
        self._loose: list[tuple[int, dict[str, Sequence[Any]]]] = []  # Each item's row count and copied values.
        self._loose_rows = self._loose_bytes = 0

    @property
    def signature(self) -> str:
        """The merged signature of `start` and of everything that was added."""
        return text_of(self._merged)

    def add_rows(self, rows: Sequence[Row]) -> str:
        """Add one item's rows, and return its signature."""
        given, types, size = _by_field(rows), [], 0
        if self._declared:
            self._refuse_unknown(given)
            absent = [None] * len(rows)
            given = {name: list(map(convert, given.get(name, absent))) for name, convert in self._converters.items()}
        for name, values in given.items():
            if not self._declared:
                try:
                    kind, values = typed_values(values)
                except _VALUE_ERRORS as error:
                    raise _unstorable(name, error) from None
                given[name] = values
                types.append((name, kind))
            size += (own := size_of(values))
            if own > MOST_COLUMN_BYTES and not all(one is None or isinstance(one, np.ndarray) for one in values):
                raise SchemaMisfit(
                    f'"{name}" takes {own / 2**30:.1f} GiB in this item, and a column holds at most '
                    f"{MOST_COLUMN_BYTES / 2**30:.1f} GiB of one item. Split the input, or give it as a uint8 array."
                )
        row = Record(tuple(types))
        if (signature := self._accepted.get(row)) is None:
            self._adopt(*self._widened([row]), [row])
            signature = self._accepted[row]
        self._loose.append((len(rows), given))
        self._loose_rows += len(rows)
        self._loose_bytes += size
        self.nbytes += size
        if self._loose_rows >= _LOOSE_ROWS or self._loose_bytes >= _LOOSE_BYTES:
            self._flush()
        return signature

    def add_columns(self, values: Mapping[str, Any], counts: Any) -> tuple[list[str], NDArray[np.int32]]:
        """Add several items a field at a time, where item i has the next `counts[i]` rows.

        Item i has the signature `signatures[which[i]]`, which is "" if it has no rows. If one item does not fit, none
        is added, and the error is that of one such item.
        """
        offsets = offsets_of(counts)
        count, items = int(offsets[-1]), len(offsets) - 1
        if not count:
            return [""], np.zeros(items, np.int32)
        given = {name: [None] * count if one is None else one for name, one in values.items()}
        for name, one in given.items():
            if not hasattr(one, "__len__") or isinstance(one, str | bytes | Mapping):
                raise SchemaMisfit(f'"{name}" is a {type(one).__name__}. Give an array or a list, with an entry a row.')
            if len(one) != count:
                raise SchemaMisfit(f'"{name}" has {len(one)} entries for {count} rows')
        if self._declared:
            self._refuse_unknown(given)
            stored = {
                name: _named(name, declared_column, name, field, given.get(name, pa.nulls(count)))
                for name, field in self._schema.items()
            }
            self._append(_rows(count, stored, self._schema), self._schema)
            return [""], np.zeros(items, np.int32)
        if not given:
            raise SchemaMisfit("Columns has rows, but no fields")
        filled = np.diff(offsets) > 0
        bounds = np.append(offsets[:-1][filled], count)
        columns = {name: _named(name, inferred_column, one, bounds) for name, one in given.items()}
        parts = [types for types, _ in columns.values()]
        found = combined(parts, len(bounds) - 1, lambda types: Record(tuple(zip(given, types, strict=True))))
        rows = [row for row in found.types if isinstance(row, Record)]
        merged, schema = self._widened(rows)
        own = {name: schema[name] for name in given}
        stored = {name: _named(name, pack, own[name]) for name, (_, pack) in columns.items()}
        self._adopt(merged, schema, rows)
        self._append(_rows(count, stored, own), own)
        signatures = [self._accepted[row] for row in rows]
        which = np.full(items, len(signatures), np.int32)
        which[filled] = found.which
        return signatures if filled.all() else [*signatures, ""], which

    def add_stored(self, rows: Rows, schema: Schema, signatures: Iterable[str]) -> None:
        """Add rows of an old part, which has `schema`. `signatures` are the distinct ones of their items, in order."""
        types = [] if self._declared else list(map(parse, signatures))
        merged, wanted = self._widened(types)
        try:
            rows = as_schema(rows, schema, wanted)
        except Inexact as error:
            raise SchemaMisfit(str(error)) from None
        for name, array in rows.arrays.items():
            if self._declared and array.missing is not None:
                raise misfit(name, wanted[name], MISSING_ARRAY)
        self._adopt(merged, wanted, types)
        self._append(rows, wanted)

    def finish(self) -> tuple[dict[str, Field] | None, list[Rows]]:
        """The schema, or None if there is none yet, and all rows in that schema."""
        self._flush()
        for place, (rows, schema) in enumerate(self._pieces):
            if schema != self._schema:
                self._pieces[place] = as_schema(rows, schema, self._schema), self._schema
        return self._schema or None, [rows for rows, _ in self._pieces]

    def _widened(self, rows: Iterable[Record]) -> tuple[Record, dict[str, Field]]:
        """The merged type and the schema after adding items of these types. The buffer does not change."""
        merged, schema = self._merged, self._schema
        new = [row for row in rows if row.fields and row not in self._accepted]
        for name, kind in dict.fromkeys(chain.from_iterable(row.fields for row in new)):
            if name not in schema and name not in self._hidden and (problem := name_problem(name)):
                raise SchemaMisfit(problem)
            _named(name, field_of, kind)
        for row in new:
            try:
                if (wider := merge(merged, row)) != merged:
                    merged, schema = wider, schema_of(wider)
                    self._refuse_change(schema)
            except Conflict as conflict:
                error = SchemaMisfit(str(conflict))
                error.signature = text_of(row)
                raise error from None
        return merged, schema

    def _refuse_change(self, schema: Schema) -> None:
        for name, field in schema.items() if self._final else ():
            if name not in self._schema:
                raise Conflict(f'"{name}" is not in the schema; {nearest(name, self._schema)}')
            if field != self._schema[name]:
                raise Conflict(f'"{name}" needs {field}, which does not fit the schema\'s {self._schema[name]}')

    def _refuse_unknown(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._schema:
                raise SchemaMisfit(f'"{name}" is not in the schema; {nearest(str(name), self._schema)}')

    def _adopt(self, merged: Record, schema: dict[str, Field], rows: Iterable[Record]) -> None:
        self._merged, self._schema = merged, schema
        self._accepted.update((row, text_of(row)) for row in rows if row not in self._accepted)

    def _append(self, rows: Rows, schema: Schema) -> None:
        self._flush()
        self._pieces.append((rows, schema))
        self.nbytes += rows.nbytes

    def _flush(self) -> None:
        if self._loose_rows:
            stored = {}
            for name, field in self._schema.items():
                each = (given.get(name) or repeat(None, count) for count, given in self._loose)
                stored[name] = packed(list(chain.from_iterable(each)), field)
            self._pieces.append((_rows(self._loose_rows, stored, self._schema), self._schema))
        self._loose, self._loose_rows, self._loose_bytes = [], 0, 0


def conform_columns(values: Mapping[str, Any], count: int, schema: Schema) -> Rows:
    """`count` rows of a declared schema, given a field at a time."""
    buffer = RowBuffer(schema)
    buffer.add_columns(values, [count])
    return buffer.finish()[1][0] if count else as_schema(Rows(0, {}, {}), {}, schema)


def _by_field(rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
    """One item's values for each key of its rows, with None where a row lacks the key."""
    if len(rows) == 1 and type(rows[0]) is dict and rows[0]:
        return {name: (value,) for name, value in rows[0].items()}
    if not (set(map(type, rows)) == {dict} and all(rows)):
        for row in rows:
            if not isinstance(row, Mapping) or not row:
                raise SchemaMisfit(f"a row is a dict with at least one key, not {row!r:.60}")
    return {name: list(map(methodcaller("get", name), rows)) for name in dict.fromkeys(chain.from_iterable(rows))}


def _rows(count: int, stored: Mapping[str, Any], schema: Schema) -> Rows:
    columns = {name: stored[name] for name, field in schema.items() if not field.is_array}
    return Rows(count, columns, {name: stored[name] for name, field in schema.items() if field.is_array})


def _named(name: str, function: Any, *arguments: Any) -> Any:
    """Call a function on one field's values, and name that field if they cannot be stored."""
    try:
        return function(*arguments)
    except _VALUE_ERRORS as error:
        raise _unstorable(name, error) from None


def _unstorable(name: str, error: Exception) -> SchemaMisfit:
    if isinstance(error, Unstorable):
        return SchemaMisfit(f'"{name}" is {error}')
    if isinstance(error, Conflict):
        return SchemaMisfit(f'"{name}" holds {error}, and no column can hold that exactly')
    return SchemaMisfit(f'"{name}" cannot be stored: {error}')
