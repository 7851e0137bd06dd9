"""Work out the `time_format` of a column of times, and choose among the ways in which one can be read."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tensormill.tables import Cells, parse_stamps

Reading = TypeVar("Reading")

# Each letter is a strptime directive, and each string is an order in which people write them.
_DATES = ("Ymd", "dmY", "mdY", "dmy", "mdy", "ymd", "Yj", "Ym", "mY", "")
_DATES_WITH_A_NAME = ("dY", "Yd", "dy", "yd", "Y", "d")
_TIMES = ("", "H", "HM", "HMS", "HMSf")
_OTHER_ORDERS = ("MSf", "dHMSY", "dHMSfY", "HMSYmd", "HMSdmY", "HMSmdY", "HMdmY", "HMmdY")
_WIDTHS = {"Y": 4, "G": 4, "j": 3, "u": 1}
_TOKENS = re.compile(r"(?i:\b[ap]\.\s?m\.)|午[前後]|[上下]午|[0-9]+|[^\W\d_]+|\s+|.")
_ZONE = re.compile(r"(:\d\d(?:[.,]\d+)?|T\d{4,6}(?:[.,]\d+)?)( ?)(?:Z|(?:UTC|GMT)?[-+]\d\d:?(?:\d\d)?)$")
_INTERVAL = re.compile(r"(?<=\d)/\d{4}-\d\d-\d\dT.*")
_DAY_NS = 86_400 * 10**9


def possible_formats(cell: str, date_order: str | None = None) -> Iterator[str]:
    """The formats that this cell may be written in, the likeliest first."""
    cell, is_interval = _INTERVAL.subn("", cell)  # an ISO 8601 interval is timed by its start
    cell, has_zone = _ZONE.subn(r"\1\2", cell)
    tokens = [_directive_of(token, place) for place, token in enumerate(_TOKENS.findall(cell))]
    dates = _DATES_WITH_A_NAME if "%b" in tokens else ("GVu",) if "W" in tokens else _DATES
    for order in [date + time for date in dates for time in (_TIMES if date not in ("Ym", "mY", "Y") else [""])] + list(
        _OTHER_ORDERS
    ):
        written = "".join(letter for letter in order.lower() if letter in "ymd")[:3]
        if date_order and "m" in order and "d" in order and written != date_order and not order.startswith(("Y", "H")):
            continue
        if (found := _assigned(tokens, order)) and _is_plausible(found, order):
            found = found.replace("%H", "%I") if "%p" in found else found
            yield found + "%z" * has_zone + "/%*" * is_interval


def best_readings(readings: Mapping[Reading, Cells]) -> list[Reading]:
    """Those that read the most cells. More than one is returned only if the times leave the choice open.

    Rows that are less than a day apart show the order of day and month when they pass midnight: in the right order
    the date moves on by a day, and in a wrong one it leaps by a month or a year.
    """
    most = max((int(cells.present.sum()) for cells in readings.values()), default=0)
    best: dict[bytes, tuple[Reading, float]] = {}
    for key, cells in readings.items():
        if cells.present.sum() == most > 0:
            steps = np.abs(np.diff(cells.values[cells.present].astype(np.float64)))
            is_within_days = steps.any() and np.median(steps[steps > 0]) < _DAY_NS
            best.setdefault(cells.values.tobytes(), (key, float(steps.sum()) if is_within_days else np.inf))
    shortest = min((length for _, length in best.values()), default=0.0)
    return [key for key, length in best.values() if length <= 2 * shortest]


def _directive_of(token: str, place: int) -> str:
    """A word's directive. Digits, and anything that stands for itself, stay as they are."""
    if not token[0].isalpha() or token in ("T", "W"):
        return token.replace("%", "%%")
    for directive in ("%p", "%b", "%Z"):
        if parse_stamps(pa.array([f"1 {token}"]), None, time_format=f"%d {directive}").present[0]:
            return directive
    return "%a" if place == 0 else token


def _assigned(tokens: list[str], order: str) -> str | None:
    """The format in which the numbers have these meanings. A long number takes several of them."""
    left, parts = list(order), []
    for token in tokens:
        digits = len(token) if token.isascii() and token.isdigit() else 0
        parts.append("" if digits else token)
        while digits > 0:
            if not left:
                return None
            letter = left.pop(0)
            width = digits if letter == "f" else _WIDTHS.get(letter, 2)
            if digits < width and (digits < len(token) or letter in "YyGj"):
                return None
            parts.append(f"%{letter}")
            digits -= width
    return None if left else "".join(parts)


def _is_plausible(time_format: str, order: str) -> bool:
    """Hours are not followed by a slash or a hyphen, nor days and months by a colon, except as in 2026:03:14."""
    if re.search(r"(?<![.,:S])%f|%[yYmd][.]%H$|%[dmy]:%[dmy]", time_format.replace("%Y:%m:%d", "")):
        return False
    is_undated = not set(order) & set("YyGd")
    if is_undated and (len(order) < 2 or re.search(r"[-/]|%H\.%M$", time_format)):
        return False
    if "H" in order and "M" not in order and re.search(r"[-/.:]%H", time_format):
        return False
    return not re.search(
        r"%[Yymdj]%H[:.]|%[HM]/|%[YymdjH]:%H:%M$|%[jm][-/.]%H|%j%H|%Y%m[^%]*%H|%m%Y|%Y%j[^%]$", time_format
    )
