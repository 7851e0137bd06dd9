"""JSON lines, by the row rules of `episode/1`: a line is a row only if it is one object with a good stamp."""

import codecs
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.json_pattern import Block, Places, learn_pattern
from tensormill.episodes.streams.json_slots import read_matching
from tensormill.episodes.streams.json_values import as_labels, as_numbers, as_stamp_text, at_path
from tensormill.episodes.streams.readings import Readings, bad_rows, joined
from tensormill.episodes.streams.timestamps import stamps_of

_BLOCK_BYTES = 2 << 20
_FEWEST_LINES = 48  # that repay learning a pattern
_MOST_MISSES = 3

_decode = msgspec.json.Decoder().decode


def read_jsonl(data: bytes, stream: Stream) -> Readings:
    """The good rows, in the file's order."""
    return joined([_read_block(block, stream) for block in line_blocks(data, _BLOCK_BYTES)], stream)


def line_blocks(data: bytes, size: int) -> Iterator[bytes]:
    """Whole lines after any byte-order mark, each ending in LF, in even blocks of about this size."""
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    size = len(data) // max(1, round(len(data) / size))
    while start < len(data):
        stop = data.find(b"\n", start + size) + 1 or len(data)
        yield data[start:stop] if data[stop - 1 : stop] == b"\n" else data[start:stop] + b"\n"
        start = stop


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _read_block(data: bytes, stream: Stream) -> Readings:
    """Lines that share a pattern are read together, for as long as that pays. The rest are parsed one by one."""
    block = Block(data)
    left, pieces, misses = np.flatnonzero(np.diff(block.marks[block.firsts]) > 1), [], 0  # all but empty lines
    while len(left) >= _FEWEST_LINES and misses < _MOST_MISSES:
        pattern = learn_pattern(*block.lines(left[[len(left) // (2 + misses)]]))
        piece = pattern and read_matching(block, left, pattern, stream)
        misses += not piece or len(piece[0]) < len(left) / 8
        if piece:
            pieces.append(piece)
            left = np.setdiff1d(left, piece[0], assume_unique=True) if len(piece[0]) < len(left) else left[:0]
    if len(left):
        pieces.append(_parse_lines(block, left, stream))
    readings = joined([readings for _, readings in pieces], stream)
    return readings if len(pieces) < 2 else readings.take(np.argsort(np.concatenate([n for n, _ in pieces])))


def _parse_lines(block: Block, numbers: Places, stream: Stream) -> tuple[Places, Readings]:
    lines = block.lines(numbers)
    rows = _objects(lines)
    t_ns, good = stamps_of(as_stamp_text(at_path(rows, stream.time), stream.unit), stream.unit)
    values = np.array([as_numbers(at_path(rows, field)) for field in stream.fields]).reshape(-1, len(rows))
    readings = Readings(t_ns, values, as_labels(at_path(rows, stream.label)) if stream.label else None)
    bad = next((lines[row] for row in np.flatnonzero(~good).tolist() if lines[row].strip()), None)
    if bad is not None:
        shown = bad[:80].decode(errors="replace").strip()
        readings = readings.with_faults(bad_rows(stream, f'not one JSON object with a good "{stream.time}": {shown}'))
    return numbers[good], readings.take(np.flatnonzero(good))


def _objects(lines: Sequence[bytes]) -> list[Any]:
    """None for a line that is not one object."""
    rows = []
    for line in lines:
        try:
            row = _decode(line)
        except (ValueError, RecursionError):
            row = _tolerantly(line)
        rows.append(row if type(row) is dict else None)
    return rows


def _tolerantly(line: bytes) -> Any:
    """The standard parser also takes NaN, Infinity, and numbers of any size."""
    try:
        return json.loads(line.decode(), parse_int=lambda digits: int(digits) if len(digits) < 99 else float(digits))
    except (ValueError, RecursionError):
        return None
