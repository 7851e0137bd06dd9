"""JSON lines and Parquet, each as column names and pieces of Arrow columns."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.errors import Refused
from tensormill.tables import limits
from tensormill.tables.content import PIECE_BYTES, PIECE_ROWS, BadRow, Content, Piece
from tensormill.tables.dialect import Dialect
from tensormill.tables.lines import encoding_of, read_lines, read_text
from tensormill.tables.records import Record
from tensormill.tables.streams import Source, open_source, read_blocks
from tensormill.text import printable


def json_lines(source: Source, dialect: Dialect, name: str, *, array: bool) -> Content:
    """Objects, one a line or in one array. Values become text; those of an inner object get dotted names."""
    encoding = encoding_of(source, dialect.encoding, name)

    def objects() -> Iterator[tuple[int, dict[str, str] | str]]:
        if array:
            yield from ((n, _flat(value)) for n, value in enumerate(_json_array(source, encoding, name), start=1))
        else:
            yield from ((n, _json_line(line)) for n, line in read_lines(source, encoding, name) if line.strip())

    found: dict[str, str] = {}
    for number, cells in objects():
        found.update(cells if isinstance(cells, dict) else {})
        if len(found) > limits.COLUMNS:
            raise Refused(f"{name}, line {number}: more than the limit of {limits.COLUMNS:,} different keys.")
    if not (names := list(found)):
        raise Refused(f"{name}: no line is a JSON object with keys.")

    def records() -> Iterator[Record]:
        for line, cells in objects():
            yield Record(line, [], cells) if isinstance(cells, str) else Record(line, [cells.get(n, "") for n in names])

    return Content(names, lambda: _pieces(records(), len(names)))


def parquet(source: Source, name: str) -> Content:
    import pyarrow.parquet as pq

    def batches(*, only_schema: bool = False) -> Iterator[Any]:
        with open_source(source, name) as raw:
            try:
                file = pq.ParquetFile(pa.BufferReader(source) if isinstance(source, bytes) else raw, pre_buffer=False)
                # Rows of numbers alone are small, so more of them are taken at a time.
                is_small = len(file.schema) <= 32 and all(
                    pa.types.is_primitive(kind) for kind in file.schema_arrow.types
                )
                rows = PIECE_ROWS if is_small else 8192
                yield from [file.schema_arrow] if only_schema else file.iter_batches(rows, use_threads=False)
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise Refused(f"{name}: not a whole Parquet file ({error}). Copy it again.") from error

    def pieces() -> Iterator[Piece]:
        start = 1
        for batch in batches():
            yield Piece(np.arange(start, start + len(batch)), batch.columns, [])
            start += len(batch)

    (schema,) = batches(only_schema=True)
    return Content([column.strip() for column in schema.names], pieces, typed=True)


def _pieces(records: Iterable[Record], width: int) -> Iterator[Piece]:
    good: list[Record] = []
    bad: list[BadRow] = []
    size = 0
    for record in records:
        if record.problem:
            bad.append(BadRow(record.line, record.problem))
        else:
            good.append(record)
            size += sum(map(len, record.cells)) + 16 * width
        if len(good) + len(bad) >= PIECE_ROWS or size >= 2 * PIECE_BYTES:
            yield _piece(good, bad, width)
            good, bad, size = [], [], 0
    yield _piece(good, bad, width)


def _piece(good: list[Record], bad: list[BadRow], width: int) -> Piece:
    columns = zip(*(record.cells for record in good), strict=True) if good else [()] * width
    lines = np.array([record.line for record in good], np.int64)
    return Piece(lines, [pa.array(cells, pa.string()) for cells in columns], bad)


def _json_array(source: Source, encoding: str, name: str) -> list[Any]:
    size = 0
    for block in read_blocks(source, name):  # Measuring first refuses a huge file without holding any of it.
        if (size := size + len(block)) > limits.WHOLE_TEXT_BYTES:
            raise Refused(
                f"{name}: larger than the limit of {limits.WHOLE_TEXT_BYTES >> 20} MiB for a JSON array. "
                "Write one object a line instead."
            )
    try:
        return list(json.loads(read_text(source, encoding, name)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Refused(f"{name}: not valid JSON: {error}. Mend it, or write one object a line.") from None


def _json_line(line: bytes) -> dict[str, str] | str:
    try:
        return _flat(json.loads(line.decode()))
    except UnicodeDecodeError:
        return "not valid UTF-8"
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return f"not valid JSON ({getattr(error, 'msg', error)})"


_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels"


def _flat(value: Any, prefix: str = "", depth: int = 0) -> dict[str, str] | str:
    """An object's cells by name, or why it has none."""
    if not isinstance(value, dict):
        return "not a JSON object"
    if depth >= limits.NESTING:
        return _TOO_DEEP
    cells = {}
    for key, inner in value.items():
        name = prefix + printable(key.strip())
        if isinstance(inner, dict):
            if isinstance(below := _flat(inner, f"{name}.", depth + 1), str):
                return below
            cells.update(below)
        else:
            cells[name] = printable(inner) if isinstance(inner, str) else "" if inner is None else json.dumps(inner)
    return cells
