"""Check and convert the values of JSON lines where they lie, once a pattern has located them."""

from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.json_pattern import Block, Pattern, Places, locate
from tensormill.episodes.streams.json_values import at_path
from tensormill.episodes.streams.readings import Readings, mask_of
from tensormill.episodes.streams.timestamps import Stamps, stamps_of, stamps_of_counts

Flags = NDArray[np.bool_]

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("null", "NaN", "Infinity", "-Infinity"), np.nan)
_NEEDS_A_PARSER = r'["\\\x00-\x1f]'
_MINUS, _ZERO = b"-0"
_CASTS = {np.int64: pc.CastOptions(pa.int64()), np.float64: pc.CastOptions(pa.float64())}
_PROBED = 64


def read_matching(block: Block, lines: Places, pattern: Pattern, stream: Stream) -> tuple[Places, Readings] | None:
    """Those of the lines that fit the pattern and have a good stamp, and their readings."""
    time_slot, label_slot = pattern.slot(stream.time), pattern.slot(stream.label) if stream.label else None
    if time_slot is None or (pattern.examples[time_slot] is None) != (stream.unit == "iso"):
        return None
    if stream.label and label_slot is None and at_path([pattern.shape], stream.label)[0] is not None:
        return None
    lines, starts, ends = locate(block, lines, pattern)
    if not len(lines):
        return None
    try:
        slots = _Slots(block, pattern, starts, ends)
    except pa.ArrowInvalid:  # such as 1x2 for a number, or text that is not UTF-8
        return None
    t_ns, stamped = slots.stamps(time_slot, stream.unit)
    values = np.empty((len(stream.fields), len(lines)))
    for row, slot in zip(values, map(pattern.slot, stream.fields), strict=True):
        row[:] = np.nan if slot is None else slots.numbers.get(slot, np.nan)
    readings = Readings(t_ns, values, slots.labels(label_slot) if stream.label else None)
    if (good := slots.well_formed & stamped).all():
        return lines, readings
    return lines[good], readings.take(np.flatnonzero(good))


class _Slots:
    """`numbers` has the [lines] of each slot that is not text. `well_formed` are the lines that are valid JSON.

    Arrow sees a slot as text over the block's own bytes, in which every other entry, the rest of the line, is null.
    """

    def __init__(self, block: Block, pattern: Pattern, starts: Places, ends: Places) -> None:
        self._count = starts.shape[1]
        self._is_number = _look_like_numbers(block, starts, ends)
        offsets = np.stack([starts, ends], axis=-1, out=np.empty((*starts.shape, 2), np.int64))
        validity = np.packbits(self._is_number.astype("<u2").view(np.uint8), axis=None, bitorder="little")
        self._offsets, self._data, self._validity = map(pa.py_buffer, (offsets, block.data, validity))
        self.numbers: dict[int, NDArray[Any]] = {}
        self.well_formed = np.ones(self._count, bool)
        for slot, example in enumerate(pattern.examples):
            all_numbers = bool(self._is_number[slot].all())
            if example is None:
                self._check_text(slot)
            else:
                self.numbers[slot] = self._converted(slot, maybe_whole=all_numbers and example.lstrip(b"-").isdigit())
                if not all_numbers:
                    self._fill_in_words(slot)

    def stamps(self, slot: int, unit: str) -> Stamps:
        if unit == "iso":
            return stamps_of(self._text(slot), unit)
        if self.numbers[slot].dtype == np.int64:
            return stamps_of_counts(self.numbers[slot], unit)
        return stamps_of(self._text(slot, self._validity), unit)

    def labels(self, slot: int | None) -> Any:
        if slot is None:
            return pa.nulls(self._count, pa.string())
        text = self._text(slot)
        return pc.if_else(pc.equal(text, "null"), None, text) if slot in self.numbers else text

    def _sparse(self, slot: int, validity: Any) -> Any:
        length, offset = 2 * self._count - 1, 2 * self._count * slot
        return pa.LargeStringArray.from_buffers(length, self._offsets, self._data, validity, offset=offset)

    def _text(self, slot: int, validity: Any = None) -> Any:
        return self._sparse(slot, validity).take(np.arange(0, 2 * self._count, 2)).cast(pa.string())

    def _converted(self, slot: int, *, maybe_whole: bool) -> NDArray[Any]:
        """Integers convert twice as fast as floats. A cast that fails still tries every cell, so a few go first."""
        text = self._sparse(slot, self._validity)
        if maybe_whole:
            try:
                _cast(text.slice(0, _PROBED), np.int64)
                return _cast(text, np.int64)
            except pa.ArrowInvalid:
                pass
        return _cast(text, np.float64)

    def _check_text(self, slot: int) -> None:
        (text := self._text(slot)).validate(full=True)
        self.well_formed &= ~mask_of(pc.match_substring_regex(text, _NEEDS_A_PARSER))

    def _fill_in_words(self, slot: int) -> None:
        lines = np.flatnonzero(~self._is_number[slot])
        words = pc.index_in(self._sparse(slot, None).take(2 * lines), pa.array(list(_WORDS))).fill_null(-1).to_numpy()
        self.numbers[slot] = self.numbers[slot].copy()
        self.numbers[slot][lines] = np.array(list(_WORDS.values()))[words]
        self.well_formed[lines[words < 0]] = False


def _cast(text: Any, dtype: Any) -> NDArray[Any]:
    numbers = pc.call_function("cast", [text], _CASTS[dtype])
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), 8 * numbers.offset)[::2]


def _look_like_numbers(block: Block, starts: Places, ends: Places) -> Flags:
    """[slots, lines]. Rule out what Arrow takes for a number and JSON does not: +1, 01, 0x1, .5, 1., 1.e3 and inf."""
    data = block.bytes
    first = data.take(starts)
    if (negative := first == _MINUS).any():
        first = data.take(starts := starts + negative)
    good = np.ascontiguousarray(_is_digit(first) & _is_digit(data.take(ends - 1)))
    zeros = np.flatnonzero(first == _ZERO)
    second = data.take(starts.take(zeros) + 1)
    good.put(zeros[_is_digit(second) | (second | 32 == ord("x"))], False)
    if len(points := _bare_points(block)):
        for flags, slot_starts, slot_ends in zip(good, starts, ends, strict=True):
            flags &= np.searchsorted(points, slot_starts) == np.searchsorted(points, slot_ends)
    return good


def _bare_points(block: Block) -> Places:
    """Where an exponent follows a point directly. Comparing pairs of bytes, even ones and then odd, is quickest."""
    found = [np.empty(0, np.intp)]
    for pair, parity in product([b"." + letter for letter in (b"e", b"E") if letter in block.data], (0, 1)):
        pairs = np.frombuffer(block.data, "<u2", (len(block.data) - parity) // 2, parity)
        found.append(2 * np.flatnonzero(pairs == int.from_bytes(pair, "little")) + parity)
    return np.sort(np.concatenate(found))


def _is_digit(characters: NDArray[np.uint8]) -> Flags:
    return characters - np.uint8(_ZERO) < 10
