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

_ISO = r"^\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[-+]\d\d(:?\d\d)?)?)?$"
_BASIC_ISO = r"^(\d{4})(\d\d)(\d\d)[T ](\d\d)(\d\d)(\d\d)"
_INTEGER = r"^-?\d+$"


def stamps_of(text: Any, unit: str) -> Stamps:
    """Of Arrow text. For a numeric unit, each cell is a plain number or null."""
    return _from_iso(text) if unit == "iso" else _from_numbers(text, unit)


def stamps_of_counts(counts: NDArray[np.int64], unit: str) -> Stamps:
    most = 2**63 // NS_PER_UNIT[unit]
    return counts * NS_PER_UNIT[unit], np.ones(len(counts), bool) if unit == "ns" else (-most <= counts) & (
        counts <= most
    )


def _from_iso(text: Any) -> Stamps:
    if not (is_iso := mask_of(pc.match_substring_regex(text, _ISO))).all():
        text = pc.replace_substring_regex(text, _BASIC_ISO, r"\1-\2-\3T\4:\5:\6")
        is_iso = mask_of(pc.match_substring_regex(text, _ISO))
    cells = parse_stamps(pc.if_else(is_iso, text, None), "ymd")
    return cells.values, cells.present


def _from_numbers(text: Any, unit: str) -> Stamps:
    try:
        text[:1].cast(pa.int64())  # a cast that fails still tries every cell
        counts = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return _from_fractions(text, NS_PER_UNIT[unit])
    if not counts.null_count:
        return stamps_of_counts(counts.to_numpy(), unit)
    t_ns, good = stamps_of_counts(counts.fill_null(0).to_numpy(), unit)
    return t_ns, good & mask_of(counts.is_valid())


def _from_fractions(text: Any, unit_ns: int) -> Stamps:
    """A number is split, so that only its fraction is rounded. Integers that a float cannot hold are read again."""
    numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    good = (numbers >= -(2.0**63)) & (numbers < 2.0**63)
    numbers = np.where(good, numbers, 0)
    floors = np.floor(numbers)
    whole, extra_ns = floors.astype(np.int64), np.rint((numbers - floors) * unit_ns).astype(np.int64)
    long = np.flatnonzero(~good | (np.abs(numbers) >= 2**53))
    for row in long[mask_of(pc.match_substring_regex(text.take(long), _INTEGER))].tolist():
        count = int(digits) if len(digits := text[row].as_py()) < 100 else 2**63
        good[row] = -(2**63) <= count < 2**63
        whole[row] = count if good[row] else 0
    t_ns = whole * unit_ns + extra_ns
    return t_ns, good & (np.abs(whole * float(unit_ns) - t_ns) < 2.0**62)  # one that wrapped round is far from that
