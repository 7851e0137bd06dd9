"""Stamps as int64 ns. Each function returns the stamps, [rows], and which of them are good."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.streams.readings import mask_of
from tensormill.tables import parse_stamps

Stamps: TypeAlias = tuple[NDArray[np.int64], NDArray[np.bool_]]

NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_NS_PER_ANY_UNIT = NS_PER_UNIT | {"min": 60 * 10**9, "h": 3600 * 10**9, "d": 86_400 * 10**9}
DAY_NUMBER_OF_1970 = {"excel": 25_569, "matlab": 719_529, "julian": 2_440_587.5}

_ISO = r"^\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[-+]\d\d(:?\d\d)?)?)?$"
BASIC_ISO = r"^(\d{4})(\d\d)(\d\d)[T ](\d\d)(\d\d)(\d\d)"
_INTEGER = r"^-?\d+$"


def stamps_of(text: Any, unit: str) -> Stamps:
    """Of Arrow text. For a numeric unit, each cell is a plain number or null."""
    return _from_iso(text) if unit == "iso" else _from_numbers(text, unit)


def stamps_of_counts(counts: NDArray[np.int64], unit: str) -> Stamps:
    if unit in DAY_NUMBER_OF_1970:
        return stamps_of_floats(counts.astype(np.float64), unit)
    if unit == "ns":
        return counts.copy(), np.ones(len(counts), bool)
    most = 2**63 // _NS_PER_ANY_UNIT[unit]
    return counts * _NS_PER_ANY_UNIT[unit], (-most <= counts) & (counts <= most)


def stamps_of_floats(numbers: NDArray[np.float64], unit: str) -> Stamps:
    """A number is split, so that only its fraction is rounded.

    Day numbers are rounded to the millisecond, as spreadsheets show them, because their last digits are only noise.
    """
    if unit in DAY_NUMBER_OF_1970:
        with np.errstate(over="ignore"):
            numbers, unit = np.rint((numbers - DAY_NUMBER_OF_1970[unit]) * 86_400_000), "ms"
    unit_ns, good = _NS_PER_ANY_UNIT[unit], (numbers >= -(2.0**63)) & (numbers < 2.0**63)
    numbers = numbers if good.all() else np.where(good, numbers, 0)
    floors = np.floor(numbers)
    t_ns = floors.astype(np.int64) * unit_ns + np.rint((numbers - floors) * unit_ns).astype(np.int64)
    return t_ns, good & (np.abs(floors * float(unit_ns) - t_ns) < 2.0**62)  # one that wrapped round is far from that


def with_separators(text: Any) -> Any:
    """ISO 8601's basic form, 20260314T093000, in its usual spelling."""
    return pc.replace_substring_regex(text, BASIC_ISO, r"\1-\2-\3T\4:\5:\6")


def _from_iso(text: Any) -> Stamps:
    if not (is_iso := mask_of(pc.match_substring_regex(text, _ISO))).all():
        text = with_separators(text)
        is_iso = mask_of(pc.match_substring_regex(text, _ISO))
    cells = parse_stamps(pc.if_else(is_iso, text, None), "ymd")
    return cells.values, cells.present


def _from_numbers(text: Any, unit: str) -> Stamps:
    try:
        text[:16].cast(pa.int64())  # a cast that fails still tries every cell
        counts = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return _from_fractions(text, unit)
    if not counts.null_count:
        return stamps_of_counts(counts.to_numpy(), unit)
    t_ns, good = stamps_of_counts(counts.fill_null(0).to_numpy(), unit)
    return t_ns, good & mask_of(counts.is_valid())


def _from_fractions(text: Any, unit: str) -> Stamps:
    """Integers that a float cannot hold are read again, exactly."""
    numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    t_ns, good = stamps_of_floats(numbers, unit)
    long = np.flatnonzero(np.abs(numbers) >= 2**53)
    for row in long[mask_of(pc.match_substring_regex(text.take(long), _INTEGER))].tolist():
        count = int(digits) if len(digits := text[row].as_py()) < 100 else 2**63
        good[row] = unit in NS_PER_UNIT and -(2**63) <= count * NS_PER_UNIT[unit] < 2**63
        t_ns[row] = count * NS_PER_UNIT[unit] if good[row] else 0
    return t_ns, good
