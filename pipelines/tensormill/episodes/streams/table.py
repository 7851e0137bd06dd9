"""A stream in any table that the shared reader takes. A column that is absent or misread is reported by name."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.json_values import as_labels, as_numbers, at_path
from tensormill.episodes.streams.readings import Readings, bad_rows, joined, no_readings
from tensormill.episodes.streams.timestamps import stamps_of
from tensormill.tables import Cells, Chunk, Table, open_table, plain_numbers
from tensormill.toolkit import nearest

TIME_OF_DAY = r"^(\d\d?:\d\d)"
_USUAL = ",;\t|"  # delimiters that the shared reader finds by itself, so that a file may differ from the spec


def read_any_table(data: bytes, name: str, stream: Stream) -> Readings:
    """The good rows, in the file's order. Raises `Refused` for a fault of the whole file."""
    wanted = [column for column in (stream.time, stream.date, *stream.fields, stream.label) if column]
    table = open_table(data, stream.dialect, expect=wanted, name=name)
    if _holder(table, stream.time) is None and not stream.dialect.delimiter and stream.delimiter not in _USUAL:
        table = open_table(data, replace(stream.dialect, delimiter=stream.delimiter), expect=wanted, name=name)
    absent = [column for column in wanted if _holder(table, column) is None]
    faults = {
        f"missing_column:{column}": f'{name} has no column "{column}"; {nearest(column, table.columns)}'
        for column in absent
    }
    if stream.time in absent or stream.date in absent:
        return no_readings(stream).with_faults(faults)
    misreads = _Misreads()
    readings = joined([_read_chunk(chunk, stream, misreads) for chunk in table.chunks()], stream)
    return readings.with_faults(faults | misreads.faults())


def stamp_cells(chunk: Chunk, stream: Stream) -> Cells:
    column = _holder(chunk.table, stream.time) or stream.time
    raw = chunk.raw(column)
    if stream.unit != "iso" and not pa.types.is_timestamp(raw.type):
        t_ns, good = stamps_of(plain_numbers(chunk.text(column), chunk.decimal(column)), stream.unit)
        return Cells(t_ns, np.zeros(len(chunk), bool), ~good)
    if stream.date:
        text = pc.binary_join_element_wise(chunk.text(stream.date), chunk.text(column), " ")
    else:
        text = pc.replace_substring_regex(chunk.text(column), TIME_OF_DAY, r"1970-01-01 \1")
    return replace(chunk, columns={column: text}).stamps(column)


def number_cells(chunk: Chunk, field: str) -> Cells:
    if column := chunk.table.find(field):
        return chunk.numbers(column)
    numbers = as_numbers(_inner_values(chunk, field))
    return Cells(numbers, np.isnan(numbers), np.zeros(len(chunk), bool))


def label_text(chunk: Chunk, field: str) -> Any:
    column = chunk.table.find(field)
    return chunk.text(column) if column else as_labels(_inner_values(chunk, field))


def containers(chunk: Chunk, column: str) -> list[Any]:
    """A column's lists and structs as Python values. The shared reader gives those of JSON as text."""
    return [_parsed(cell) if isinstance(cell, str) else cell for cell in chunk.raw(column).to_pylist()]


class _Misreads:
    """Finds the columns in which most cells, over the whole file, are unreadable."""

    def __init__(self) -> None:
        self._excess: Counter[str] = Counter()
        self._complaints: dict[str, str] = {}

    def count(self, chunk: Chunk, column: str, cells: Cells, wanted: str) -> None:
        self._excess[column] += int(cells.unreadable.sum()) - int(cells.present.sum())
        if column not in self._complaints and cells.unreadable.any():
            self._complaints[column] = _complaint(chunk, column, cells, wanted)

    def faults(self) -> dict[str, str]:
        return {f"unreadable_column:{name}": self._complaints[name] for name, n in self._excess.items() if n > 0}


def _read_chunk(chunk: Chunk, stream: Stream, misreads: _Misreads) -> Readings:
    stamps, wanted = stamp_cells(chunk, stream), "a date" if stream.unit == "iso" else f"a stamp in {stream.unit}"
    stamps = Cells(stamps.values, np.zeros(len(chunk), bool), ~stamps.present)
    misreads.count(chunk, stream.time, stamps, wanted)
    values = np.empty((len(stream.fields), len(chunk)))
    for row, field in zip(values, stream.fields, strict=True):
        cells = number_cells(chunk, field)
        misreads.count(chunk, field, cells, "a number")
        row[:] = cells.values
    readings = Readings(stamps.values, values, label_text(chunk, stream.label) if stream.label else None)
    if chunk.bad:
        line, problem = chunk.bad[0]
        readings = readings.with_faults(bad_rows(stream, f"{chunk.table.name}, line {line}: {problem}"))
    if stamps.unreadable.any():
        readings = readings.with_faults(bad_rows(stream, _complaint(chunk, stream.time, stamps, wanted)))
        return readings.take(np.flatnonzero(stamps.present))
    return readings


def _complaint(chunk: Chunk, field: str, cells: Cells, wanted: str) -> str:
    row, column = int(cells.unreadable.argmax()), _holder(chunk.table, field) or field
    return f'{chunk.place(row, column)}: "{chunk.text(column)[row].as_py() or "":.60}" is not {wanted}'


def _holder(table: Table, field: str) -> str | None:
    """The column that is this field, or that holds it: "q" for "q.0"."""
    while field and not (column := table.find(field)):
        field = field.rpartition(".")[0] if table.content.delimiter is None else ""
    return column if field else None


def _inner_values(chunk: Chunk, field: str) -> Any:
    if (column := _holder(chunk.table, field)) is None:
        return [None] * len(chunk)
    return at_path(containers(chunk, column), field.split(".", column.count(".") + 1)[-1])


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
