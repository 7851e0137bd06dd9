"""A stream in any table that the shared reader takes. A column that is absent or misread is reported by name."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill import Refused
from tensormill.episodes.spec.stream import Stream
from tensormill.episodes.streams.clocks import Clock, column_holding
from tensormill.episodes.streams.json_values import as_labels, as_numbers, at_path
from tensormill.episodes.streams.readings import Readings, bad_rows, joined, mask_of, no_readings
from tensormill.tables import Cells, Chunk, Table, folded, open_table
from tensormill.toolkit import nearest

_USUAL = ",;\t|"  # delimiters that the shared reader finds by itself, so that a file may differ from the spec


def read_any_table(data: bytes, name: str, stream: Stream) -> Readings:
    """The good rows, in the file's order. Raises `Refused` for a fault of the whole file."""
    return joined(list(table_pieces(open_stream_table(data, name, stream), stream)), stream)


def open_stream_table(source: Path | bytes, name: str, stream: Stream) -> Table:
    """The table, read as the spec says. If that does not find the stream's columns, other ways are tried."""
    wanted = _wanted(stream)
    key_columns = stream.time_columns or wanted[:1]
    dialects = [stream.dialect]
    if not stream.dialect.delimiter and stream.delimiter not in _USUAL:
        dialects.append(replace(stream.dialect, delimiter=stream.delimiter))
    numeric_time = (stream.time,) if stream.unit != "iso" else ()
    texts = {stream.label, *(() if numeric_time else stream.time_columns)}
    numbers = [column for column in (*numeric_time, *stream.fields) if column and column not in texts]
    tried: list[Table | Refused] = []
    for is_logger in [True] if stream.logger_layout or stream.rate_hz or stream.columns else [False, True]:
        for dialect in dialects:
            try:
                table = open_table(
                    source,
                    dialect,
                    expect=wanted,
                    name=name,
                    layout="logger" if is_logger else "table",
                    columns=stream.columns,
                    numbers=numbers,
                )
            except Refused as error:
                tried.append(error)
                continue
            if all(column_holding(table, column) for column in key_columns):
                return table
            tried.append(table)
    if isinstance(tried[0], Refused):
        raise tried[0]
    return tried[0]


def table_pieces(table: Table, stream: Stream) -> Iterator[Readings]:
    """The good rows of each chunk, in the file's order. A last, empty piece has the faults of the whole file."""
    absent = [column for column in _wanted(stream) if column_holding(table, column) is None]
    faults = {
        f"missing_column:{column}": f'{table.name} has no column "{column}"; {nearest(column, table.columns)}'
        for column in absent
    }
    misreads, clock = _Misreads(), Clock(stream)
    if set(absent).isdisjoint(stream.time_columns) and len(absent) < max(1, len(_wanted(stream))):
        yield from (_read_chunk(chunk, stream, clock, misreads) for chunk in table.chunks())
    yield no_readings(stream).with_faults(faults | misreads.faults())


def stamp_cells(chunk: Chunk, stream: Stream) -> Cells:
    """The stamps of a table's first chunk, or of all its rows at once."""
    return Clock(stream).stamps(chunk)


def number_cells(chunk: Chunk, field: str, *, accounting: bool = False) -> Cells:
    """With `accounting`, (2) and 2- are -2."""
    if column := chunk.table.find(field):
        if accounting and pa.types.is_string(chunk.raw(column).type):
            signed = pc.replace_substring_regex(chunk.text(column), r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2")
            chunk = replace(chunk, columns={column: signed})
        if pa.types.is_float64((raw := chunk.raw(column)).type) and not raw.null_count:  # Its memory is only read.
            return Cells(raw.to_numpy(), np.zeros(len(chunk), bool), np.zeros(len(chunk), bool))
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

    def count(self, column: str, cells: Cells, complaint: str) -> None:
        self._excess[column] += int(np.count_nonzero(cells.unreadable) - np.count_nonzero(cells.present))
        if complaint:
            self._complaints.setdefault(column, complaint)

    def faults(self) -> dict[str, str]:
        return {f"unreadable_column:{name}": self._complaints[name] for name, n in self._excess.items() if n > 0}


def _wanted(stream: Stream) -> list[str]:
    return [column for column in (*stream.time_columns, *stream.fields, stream.label) if column]


def _read_chunk(chunk: Chunk, stream: Stream, clock: Clock, misreads: _Misreads) -> Readings:
    stamps = clock.stamps(chunk)
    unread = unread_time(chunk, stream, stamps) if stamps.unreadable.any() else ""
    misreads.count(stream.time, stamps, unread)
    values = np.empty((len(stream.fields), len(chunk)))
    for row, field in zip(values, stream.fields, strict=True):
        cells = _without_missing(chunk, field, stream)
        misreads.count(field, cells, _unread_number(chunk, field, cells) if cells.unreadable.any() else "")
        row[:] = cells.values
    labels = label_text(chunk, stream.label) if stream.label else None
    readings = Readings(
        stamps.values, values, pc.utf8_lower(labels) if stream.label and stream.lower_labels else labels
    )
    if chunk.bad:
        line, problem = chunk.bad[0]
        readings = readings.with_faults(bad_rows(stream, f"{chunk.table.name}, line {line}: {problem}"))
    if unread:
        return readings.with_faults(bad_rows(stream, unread)).take(np.flatnonzero(stamps.present))
    return readings


def _without_missing(chunk: Chunk, field: str, stream: Stream) -> Cells:
    """A field's numbers, blank where the spec says that a value means no sample."""
    cells = number_cells(chunk, field, accounting=stream.accounting_negatives)
    if not (codes := [code for column, code in stream.missing if column is None or folded(column) == folded(field)]):
        return cells
    numbers = np.array([code for code in codes if not isinstance(code, str)], np.float64)
    with np.errstate(over="ignore"):  # a code that was once stored as float32 keeps that rounding
        missing = np.isin(cells.values, np.concatenate([numbers, numbers.astype(np.float32)]))
    if (words := [code for code in codes if isinstance(code, str)]) and chunk.table.find(field):
        missing |= mask_of(pc.is_in(chunk.text(field), pa.array(words)))
    return Cells(np.where(missing, np.nan, cells.values), cells.blank | missing, cells.unreadable & ~missing)


def unread_time(chunk: Chunk, stream: Stream, stamps: Cells) -> str:
    """Names the first row whose time could not be read."""
    row = int(stamps.unreadable.argmax())
    if not (columns := [column_holding(chunk.table, name) or name for name in stream.time_columns]):
        return f'{chunk.table.name}, line {chunk.lines[row]}: at this "rate_hz", it lies over 292 years in'
    value = " ".join(chunk.text(column)[row].as_py() or "" for column in columns)
    place = f'{chunk.place(row, columns[-1])}: "{value:.60}"'
    if stream.time_format:
        return f'{place} does not fit the "time_format", which is "{stream.time_format}"'
    wanted = "a date" if stream.unit == "iso" else f"a stamp in {stream.unit}"
    return f"{place} is not {wanted}" + '. If it is a time, give the stream a "time_format"' * bool(value.strip())


def _unread_number(chunk: Chunk, field: str, cells: Cells) -> str:
    row, column = int(cells.unreadable.argmax()), column_holding(chunk.table, field) or field
    return f'{chunk.place(row, column)}: "{chunk.text(column)[row].as_py() or "":.60}" is not a number'


def _inner_values(chunk: Chunk, field: str) -> Any:
    if (column := column_holding(chunk.table, field)) is None:
        return [None] * len(chunk)
    return at_path(containers(chunk, column), field.split(".", column.count(".") + 1)[-1])


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
