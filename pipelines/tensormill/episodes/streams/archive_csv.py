"""CSV in a .tar.zst archive, by the row rules of `episode/1`: nothing is guessed, and names are literal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.spec.stream import Stream
from tensormill.episodes.streams.readings import Readings, bad_rows, joined, no_readings
from tensormill.episodes.streams.timestamps import stamps_of
from tensormill.tables import Dialect, Piece, open_table
from tensormill.toolkit import nearest

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_native_csv(data: bytes, stream: Stream) -> Readings:
    """The good rows, in the file's order."""
    content = open_table(data, Dialect(stream.delimiter), layout="literal").content
    if stream.time not in content.names:
        found = f'no column "{stream.time}"; {nearest(stream.time, content.names)}'
        has_rows = any(len(piece.lines) or piece.bad for piece in content.pieces())
        return no_readings(stream).with_faults(bad_rows(stream, found) if has_rows else {})
    return joined([_read_piece(piece, content.names, stream) for piece in content.pieces()], stream)


def _read_piece(piece: Piece, header: Sequence[str], stream: Stream) -> Readings:
    rows = len(piece.lines)

    def column(name: str) -> Any:
        return piece.columns[header.index(name)] if name in header else pa.nulls(rows, pa.string())

    time = pc.utf8_trim_whitespace(column(stream.time))
    t_ns, good = stamps_of(time if stream.unit == "iso" else _plain_numbers(time), stream.unit)
    values = np.array([_numbers(column(field)) for field in stream.fields]).reshape(len(stream.fields), rows)
    readings = Readings(t_ns, values, column(stream.label) if stream.label else None)
    if not good.all():
        found = f'"{time[int(good.argmin())].as_py():.60}" in column "{stream.time}" is not a stamp in {stream.unit}'
        return readings.take(np.flatnonzero(good)).with_faults(bad_rows(stream, found))
    return readings.with_faults(bad_rows(stream, f"a line is not {len(header)} cells of UTF-8") if piece.bad else {})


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
