"""JSON lines, by the row rules of `episode/1`: a line is a row only if it is one object with a good stamp."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams import json_columns
from tensormill.episodes.streams.json_values import as_labels, as_numbers, as_stamp_text, at_path, parsed
from tensormill.episodes.streams.readings import Readings, bad_rows, joined
from tensormill.episodes.streams.timestamps import stamps_of

_BLOCK_BYTES = 2 << 20
_REST_OF_LINE = re.compile(rb"[^\n]*")


def read_jsonl(data: bytes | memoryview, stream: Stream) -> Readings:
    """The good rows, in the file's order."""
    return joined([_read_block(block, stream) for block in _line_views(memoryview(data), _BLOCK_BYTES)], stream)


def slow_path_warnings(formats: Iterable[str]) -> Iterator[str]:
    """A warning if JSON lines are among the formats that a build read, and this install has no compiled kernel."""
    if json_columns.Scanner is None and "jsonl" in formats:
        yield (
            "JSON lines were read on the slower path, because this install has no compiled reader. The rows are the "
            "same. To get it, install a C compiler and Python's headers, and then install tensormill again."
        )


def line_blocks(data: bytes, size: int) -> Iterator[bytes]:
    """Whole lines after any byte-order mark, each ending in LF, in even blocks of about this size."""
    return map(bytes, _line_views(memoryview(data), size))


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _line_views(data: memoryview, size: int) -> Iterator[memoryview]:
    start = len(codecs.BOM_UTF8) if bytes(data[:3]) == codecs.BOM_UTF8 else 0
    size = len(data) // max(1, round(len(data) / size))
    while start < len(data):
        stop = _line_end(data, min(start + size, len(data) - 1)) + 1
        yield data[start:stop] if stop <= len(data) else memoryview(b"".join([data[start:], b"\n"]))
        start = stop


def _line_end(data: memoryview, start: int) -> int:
    """The position of the next LF, or the length if there is none."""
    return next(_REST_OF_LINE.finditer(data, start)).end()


def _read_block(block: memoryview, stream: Stream) -> Readings:
    """The kernel reads the lines that it recognises, and the others are parsed one by one."""
    if not json_columns.can_scan(stream):
        return _parse_lines([line for line in bytes(block).split(b"\n") if line], stream)[1]
    starts, readings, others = json_columns.scan(block, stream)
    if not others:
        return readings
    good, more = _parse_lines([bytes(block[start : _line_end(block, start)]) for start in others], stream)
    order = np.argsort(np.concatenate([starts, np.array(others)[good]]), kind="stable")
    return joined([readings, more], stream).take(order)


def _parse_lines(lines: Sequence[bytes], stream: Stream) -> tuple[NDArray[np.bool_], Readings]:
    """Which lines are rows, and those rows."""
    rows = [row if type(row) is dict else None for row in map(parsed, lines)]
    t_ns, good = stamps_of(as_stamp_text(at_path(rows, stream.time), stream.unit), stream.unit)
    values = np.array([as_numbers(at_path(rows, field)) for field in stream.fields])
    labels = as_labels(at_path(rows, stream.label)) if stream.label else None
    readings = Readings(t_ns, values.reshape(len(stream.fields), len(rows)), labels)
    bad = next((lines[row] for row in np.flatnonzero(~good).tolist() if lines[row].strip()), None)
    if bad is not None:
        shown = bad[:80].decode(errors="replace").strip()
        readings = readings.with_faults(bad_rows(stream, f'not one JSON object with a good "{stream.time}": {shown}'))
    return good, readings.take(np.flatnonzero(good))
