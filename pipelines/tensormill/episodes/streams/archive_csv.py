"""CSV in a .tar.zst archive, by the row rules of `episode/1`: nothing is guessed, and names are literal."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.jsonl import is_utf8, line_blocks
from tensormill.episodes.streams.readings import Readings, bad_rows, joined, mask_of, no_readings
from tensormill.episodes.streams.timestamps import stamps_of
from tensormill.tables import limits
from tensormill.toolkit import nearest

_BLOCK_BYTES = 4 << 20
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


def read_native_csv(data: bytes, stream: Stream) -> Readings:
    """The good rows, in the file's order."""
    blocks = (block for block in line_blocks(data, _BLOCK_BYTES) if not block.isspace())
    first = next(blocks, b"\n")
    start = first.rfind(b"\n", 0, len(first) - len(first.lstrip())) + 1
    line, _, below = first[start:].partition(b"\n")
    header = _cells(line, stream.delimiter) or []
    if stream.time not in header:
        found = f'no column "{stream.time}"; {nearest(stream.time, header)}'
        has_rows = below.strip() or next(blocks, None)
        return no_readings(stream).with_faults(bad_rows(stream, found) if has_rows else {})
    return joined([_read_block(block, header, stream) for block in chain([below], blocks)], stream)


def _read_block(block: bytes, header: Sequence[str], stream: Stream) -> Readings:
    rows, dropped = _split_plain(block, stream.delimiter, len(header)) or _split(block, stream.delimiter, len(header))

    def column(name: str) -> Any:
        return pc.list_element(rows, header.index(name)) if name in header else pa.nulls(len(rows), pa.string())

    time = pc.utf8_trim_whitespace(column(stream.time))
    t_ns, good = stamps_of(time if stream.unit == "iso" else _plain_numbers(time), stream.unit)
    values = np.array([_numbers(column(field)) for field in stream.fields]).reshape(len(stream.fields), len(rows))
    readings = Readings(t_ns, values, column(stream.label) if stream.label else None)
    if not good.all():
        found = f'"{time[int(good.argmin())].as_py():.60}" in column "{stream.time}" is not a stamp in {stream.unit}'
        return readings.take(np.flatnonzero(good)).with_faults(bad_rows(stream, found))
    return readings.with_faults(bad_rows(stream, f"a line is not {len(header)} cells of UTF-8") if dropped else {})


def _split_plain(block: bytes, delimiter: str, width: int) -> tuple[Any, bool] | None:
    """As `_split`, but in Arrow, for a block without quotes or bad bytes."""
    if b'"' in block or not is_utf8(block):
        return None
    lines = pc.split_pattern(pa.array([block.replace(b"\r\n", b"\n")], pa.string()), "\n").flatten()
    rows = pc.split_pattern(lines.filter(pc.not_equal(pc.ascii_trim_whitespace(lines), "")), delimiter)
    whole = mask_of(pc.equal(pc.list_value_length(rows), width))
    return (rows, False) if whole.all() else (rows.filter(whole), True)


def _split(block: bytes, delimiter: str, width: int) -> tuple[Any, bool]:
    """The lines with `width` cells, as an Arrow array of lists, and whether there were others."""
    rows = list(_rows(block, delimiter))
    whole = [cells for cells in rows if cells is not None and len(cells) == width]
    return pa.array(whole, pa.list_(pa.string())), len(whole) < len(rows)


def _rows(block: bytes, delimiter: str) -> Iterator[list[str] | None]:
    return (_cells(line, delimiter) for line in block.split(b"\n") if line.strip())


def _cells(line: bytes, delimiter: str) -> list[str] | None:
    try:
        text = line.removesuffix(b"\r").decode()
        return next(csv.reader([text], delimiter=delimiter)) if '"' in text else text.split(delimiter)
    except (UnicodeDecodeError, csv.Error):
        return None


def _plain_numbers(text: Any) -> Any:
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), pc.utf8_ltrim(text, "+"), None)


def _numbers(text: Any) -> NDArray[np.float64]:
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(text)
        truths = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"])).cast(pa.float64())
        numbers = pc.coalesce(_plain_numbers(text).cast(pa.float64()), truths)
    return np.asarray(numbers.to_numpy(zero_copy_only=False))
