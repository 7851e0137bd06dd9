"""Read JSON lines of one pattern without making a Python object for any value.

A logger writes the same keys in the same order on every line, so its lines differ only in their values. One line
is parsed to learn the fixed text between the values. Each piece of that text holds a comma, so the places of all
commas and line ends say where each piece must lie in every other line. A line in which every piece is there, with
a well-formed value in each gap, is valid JSON of the same shape, and Arrow converts its values where they lie.
Any other line is left for a real parser.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.json_values import at_path
from tensormill.episodes.readings import Readings
from tensormill.episodes.spec import Stream
from tensormill.episodes.stamps import stamps_of
from tensormill.tables.cells import mask_of

Places = NDArray[np.intp]
Flags = NDArray[np.bool_]

_TOKEN = re.compile(rb'"(?P<text>(?:[^"\\]|\\.)*+)"(?P<colon>\s*+:)?|[^\s,:\[\]{}"]+')
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("null", "NaN", "Infinity", "-Infinity"), np.nan)
_NEEDS_A_PARSER = r'["\\\x00-\x1f]'
_COMMA, _NEWLINE, _MINUS, _POINT, _ZERO, _NINE = b",\n-.09"


class Block:
    """Lines of valid UTF-8, each ending in LF.

    `marks` are the places of all commas and line ends, after a -1. Line i lies between `marks[firsts[i]]` and
    `marks[firsts[i + 1]]`.
    """

    def __init__(self, data: bytes) -> None:
        self.data, self.bytes = data, np.frombuffer(data, np.uint8)
        is_mark = np.ones(len(data) + 1, bool)
        np.equal(self.bytes, _COMMA, out=is_mark[1:])
        is_mark[1:] |= self.bytes == _NEWLINE
        self.marks = np.flatnonzero(is_mark) - 1
        self.firsts = np.flatnonzero(self.bytes.take(self.marks) == _NEWLINE)

    def __len__(self) -> int:
        return len(self.firsts) - 1

    def line(self, number: int) -> bytes:
        return self.data[self.marks[self.firsts[number]] + 1 : self.marks[self.firsts[number + 1]] + 1]


@dataclass(frozen=True)
class Pattern:
    """A line is pieces[0], a value, pieces[1], ... Piece j starts `shifts[j]` after the line's mark `anchors[j]`.

    `is_text` is [values]; a text's quotes belong to the pieces. `shape` is the line parsed, with each value's
    number in its place.
    """

    pieces: list[bytes]
    anchors: Places
    shifts: Places
    is_text: Flags
    shape: Any

    def slot(self, path: str) -> int | None:
        (found,) = at_path([self.shape], path)
        return found if type(found) is int else None


def learn_pattern(line: bytes) -> Pattern | None:
    """None if the line is not one JSON object with a value in it."""
    values = [token for token in _TOKEN.finditer(line) if not token["colon"]] if _is_object(line) else []
    if not values:
        return None
    pieces, anchors, shifts, numbered = [], [], [], []
    start = marks = after = 0
    for number, value in enumerate(values):
        first, last = value.span() if value["text"] is None else value.span("text")
        pieces.append(piece := line[start:first])
        anchors.append(marks + 1 if number else 0)
        shifts.append(-piece.index(b",") if number else 1)
        numbered += [line[after : value.start()], b"%d" % number]
        start, marks, after = last, marks + line.count(b",", start, last), value.end()
    pieces.append(line[start:])
    anchors.append(line.count(b",") + 1)
    shifts.append(1 - len(pieces[-1]))
    is_text = np.array([value["text"] is not None for value in values])
    return Pattern(pieces, np.array(anchors), np.array(shifts), is_text, json.loads(b"".join(numbered) + line[after:]))


def read_matching(block: Block, lines: Places, pattern: Pattern, stream: Stream) -> tuple[Places, Readings] | None:
    """Those of the lines that fit the pattern and have a good stamp, and their readings."""
    time_slot, label_slot = pattern.slot(stream.time), pattern.slot(stream.label or "")
    if time_slot is None or pattern.is_text[time_slot] != (stream.unit == "iso"):
        return None
    if stream.label and label_slot is None and at_path([pattern.shape], stream.label)[0] is not None:
        return None
    lines, bounds = _locate(block, lines, pattern)
    if not len(lines):
        return None
    try:
        numbers, is_number, good = _convert(block, bounds, pattern.is_text)
    except pa.ArrowInvalid:
        return None
    time = _column(block, bounds, time_slot)
    if stream.unit != "iso" and not is_number[:, time_slot].all():
        time = pc.if_else(is_number[:, time_slot], time, None)
    t_ns, stamped = stamps_of(time, stream.unit)
    values = np.empty((len(stream.fields), len(lines)))
    for row, slot in zip(values, map(pattern.slot, stream.fields), strict=True):
        row[:] = np.nan if slot is None else numbers[:, slot]
    readings = Readings(t_ns, values, _labels(block, bounds, pattern, label_slot) if stream.label else None)
    if (good := good & stamped).all():
        return lines, readings
    return lines[good], readings.take(np.flatnonzero(good))


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict)
    except (ValueError, RecursionError):
        return False


def _locate(block: Block, lines: Places, pattern: Pattern) -> tuple[Places, Places]:
    """The lines that have every piece in its place, and the start and end of each value, [lines, values, 2]."""
    firsts = block.firsts[lines]
    fits = block.firsts[lines + 1] - firsts == pattern.anchors[-1]
    lines, sizes = lines[fits], np.array([len(piece) for piece in pattern.pieces])
    starts = block.marks.take(firsts[fits] + pattern.anchors[:, None])  # [pieces, lines]
    starts += pattern.shifts[:, None]
    ends = starts + sizes[:, None]
    if not (fits := (ends[:-1] <= starts[1:]).all(axis=0)).all():
        lines, starts, ends = lines[fits], starts[:, fits], ends[:, fits]
    fits = np.ones(len(lines), bool)
    for piece, places in zip(pattern.pieces, starts, strict=True):
        from_each_byte = np.ndarray((len(block.data) - len(piece) + 1,), f"V{len(piece)}", block.data, strides=(1,))
        if (found := from_each_byte[places]).tobytes() != piece * len(lines):
            fits &= found == np.void(piece)
    bounds = np.empty((len(lines), len(sizes) - 1, 2), np.int64)
    bounds[:, :, 0], bounds[:, :, 1] = ends[:-1].T, starts[1:].T
    return (lines, bounds) if fits.all() else (lines[fits], bounds[fits])


def _convert(block: Block, bounds: Places, is_text: Flags) -> tuple[NDArray[np.float64], Flags, Flags]:
    """Each value as a number or NaN, and whether it is written as one, [lines, values]; and the well-formed lines."""
    shape, text_slots = bounds.shape[:2], np.flatnonzero(is_text)
    is_number = _look_like_numbers(block, bounds.reshape(-1, 2)).reshape(shape)
    is_number[:, text_slots] = False
    converted = _slices(block, bounds, is_number).cast(pa.float64())
    numbers = np.frombuffer(converted.buffers()[1], np.float64, len(converted))[::2].reshape(shape)
    good = np.ones(len(bounds), bool)
    if not is_number.all():
        numbers = np.where(is_number, numbers, np.nan)
        lines, slots = np.nonzero(~(is_number | is_text))
        words = pc.index_in(_texts(block, bounds[lines, slots]), pa.array(list(_WORDS))).fill_null(-1).to_numpy()
        numbers[lines, slots] = np.array(list(_WORDS.values()))[words]
        good[lines[words < 0]] = False
        unusual = pc.match_substring_regex(_texts(block, bounds[:, text_slots]), _NEEDS_A_PARSER)
        good &= ~mask_of(unusual).reshape(len(bounds), -1).any(axis=1)
    return numbers, is_number, good


def _look_like_numbers(block: Block, bounds: Places) -> Flags:
    """Rule out what Arrow would take for a number and JSON would not: +1, 01, .5, 1., 1.e3, inf and nan."""
    data, starts, ends = block.bytes, bounds[:, 0].copy(), bounds[:, 1]
    first = data.take(starts)
    if (negative := first == _MINUS).any():
        starts += negative
        first = data.take(starts)
    good = _is_digit(first) & _is_digit(data.take(ends - 1))
    zeros = np.flatnonzero(first == _ZERO)
    good[zeros[_is_digit(data.take(starts[zeros] + 1))]] = False
    if (bare := (data[:-1] == _POINT) & (data[1:] > _NINE)).any():
        points = np.flatnonzero(bare)
        values = np.searchsorted(starts, points, "right") - 1
        good[values[(values >= 0) & (points < ends[values])]] = False
    return good


def _is_digit(characters: NDArray[np.uint8]) -> Flags:
    return characters - np.uint8(_ZERO) < 10


def _slices(block: Block, bounds: Places, wanted: Flags | None = None) -> Any:
    """Arrow text over the block's own bytes: each value, then what lies before the next. Only `wanted` is not null."""
    validity = None
    if wanted is not None:
        validity = pa.py_buffer(np.packbits(wanted.astype("<u2").reshape(-1).view(np.uint8), bitorder="little"))
    offsets = pa.py_buffer(np.ascontiguousarray(bounds, np.int64))
    return pa.LargeStringArray.from_buffers(bounds.size - 1, offsets, pa.py_buffer(block.data), validity)


def _texts(block: Block, bounds: Places) -> Any:
    if not bounds.size:
        return pa.array([], pa.string())
    return _slices(block, bounds).take(np.arange(0, bounds.size, 2)).cast(pa.string())


def _column(block: Block, bounds: Places, slot: int) -> Any:
    return _texts(block, bounds[:, slot])


def _labels(block: Block, bounds: Places, pattern: Pattern, slot: int | None) -> Any:
    if slot is None:
        return pa.nulls(len(bounds), pa.string())
    text = _column(block, bounds, slot)
    return text if pattern.is_text[slot] else pc.if_else(pc.equal(text, "null"), None, text)
