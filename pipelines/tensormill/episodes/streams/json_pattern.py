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
from numpy.typing import NDArray

from tensormill.episodes.streams.json_values import at_path

Places = NDArray[np.intp]

_TOKEN = re.compile(rb'"(?P<text>(?:[^"\\]|\\.)*+)"(?P<colon>\s*+:)?|[^\s,:\[\]{}"]+')
_COMMA, _NEWLINE = b",\n"


class Block:
    """Lines that each end in LF.

    `marks` are 0 and the place after each comma and each line end. Line i starts at `marks[firsts[i]]`.
    """

    def __init__(self, data: bytes) -> None:
        self.data, self.bytes = data, np.frombuffer(data, np.uint8)
        is_start, is_mark = np.empty((2, len(data) + 1), bool)
        is_start[0] = True
        np.equal(self.bytes, _NEWLINE, out=is_start[1:])
        np.equal(self.bytes, _COMMA, out=is_mark[1:])
        is_mark[0] = False
        self.marks = np.flatnonzero(np.logical_or(is_mark, is_start, out=is_mark))
        self.firsts = np.flatnonzero(is_start.take(self.marks))

    def __len__(self) -> int:
        return len(self.firsts) - 1

    def lines(self, numbers: Places) -> list[bytes]:
        starts, stops = (self.marks[self.firsts[numbers + step]].tolist() for step in (0, 1))
        return [self.data[start:stop] for start, stop in zip(starts, stops, strict=True)]


@dataclass(frozen=True)
class Pattern:
    """A line is pieces[0], slot 0, pieces[1], ... Piece j starts `shifts[j]` after the line's mark `anchors[j]`.

    `examples` are the slots of the line that was learnt from: None for text, whose quotes belong to the pieces.
    `shape` is that line parsed, with each slot's number in its place.
    """

    pieces: list[bytes]
    anchors: Places
    shifts: Places
    examples: list[bytes | None]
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
    for slot, value in enumerate(values):
        first, last = value.span() if value["text"] is None else value.span("text")
        pieces.append(piece := line[start:first])
        anchors.append(marks + 1 if slot else 0)
        shifts.append(-1 - piece.index(b",") if slot else 0)
        numbered += [line[after : value.start()], b"%d" % slot]
        start, marks, after = last, marks + line.count(b",", start, last), value.end()
    pieces.append(line[start:])
    anchors.append(marks + line.count(b",", start) + 1)
    shifts.append(-len(pieces[-1]))
    examples = [value[0] if value["text"] is None else None for value in values]
    return Pattern(pieces, np.array(anchors), np.array(shifts), examples, json.loads(b"".join(numbered) + line[after:]))


def locate(block: Block, lines: Places, pattern: Pattern) -> tuple[Places, Places, Places]:
    """Those of the lines that have every piece in its place, and where each slot starts and ends, [slots, lines]."""
    firsts = block.firsts[lines]
    fits = block.firsts[lines + 1] - firsts == pattern.anchors[-1]
    lines, starts = lines[fits], block.marks.take(firsts[fits] + pattern.anchors[:, None])  # [pieces, lines]
    starts += pattern.shifts[:, None]
    ends = starts + np.array([len(piece) for piece in pattern.pieces])[:, None]
    if not (fits := (ends[:-1] <= starts[1:]).all(axis=0)).all():
        lines, starts, ends = lines[fits], starts[:, fits], ends[:, fits]
    fits = np.ones(len(lines), bool)
    for piece, places in zip(pattern.pieces, starts, strict=True):
        from_each_byte = np.ndarray((len(block.data) - len(piece) + 1,), f"V{len(piece)}", block.data, strides=(1,))
        if (found := from_each_byte[places]).tobytes() != piece * len(lines):
            fits &= found == np.void(piece)
    return (lines, ends[:-1], starts[1:]) if fits.all() else (lines[fits], ends[:-1, fits], starts[1:, fits])


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode()), dict)
    except (ValueError, RecursionError):
        return False
