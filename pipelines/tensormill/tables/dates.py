"""Dates and times in their common spellings, as int64 ns since 1970. One without a zone is taken as UTC."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.tables.cells import Ambiguous, Cells, blanks_in, mask_of
from tensormill.tables.shapes import Integers, Shape, days_of, full_year, nanoseconds, shapes_matching
from tensormill.tables.time_format import formatted_stamps, pattern_of

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:n]: month for month, name in enumerate(_MONTHS, 1) for n in (3, 4, len(name))}
_STAMP = re.compile(
    r"(?:[a-z]{3,9}, )?(?P<a>[a-z\d]{1,9})(?P<ab>[-/.]|\.? )(?P<b>[a-z\d]{1,9})(?P<bc>[-/.]|[.,]? )(?P<c>\d{1,4})"
    r"(?:(?:[t_]|,? {1,3})(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,18}))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_h>\d\d)(?::?(?P<zone_m>\d\d))?)?)?".replace(
        " ", "[ \xa0\u202f]"
    ),
    re.ASCII | re.IGNORECASE,
)
_ORDERS = ("dmy", "mdy", "ymd")
_NO_DAY = -(2**40)
_NS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def date_order_of(text: Any) -> str | None:
    """The order in which a column writes day, month and year, or None if no cell depends on it."""
    days, dotted = np.full((len(_ORDERS), len(text)), _NO_DAY), np.zeros(len(text), bool)
    for shape in shapes_matching(text, _STAMP):
        dotted[shape.rows] = "." in shape.word("ab") + shape.word("bc")
        for in_order, order in zip(days, _ORDERS, strict=True):
            found, exists = _days(shape, order)
            in_order[shape.rows] = np.where(exists, found, _NO_DAY)
    open_rows = np.flatnonzero((days != days[0]).any(axis=0))
    if not len(open_rows):
        return None
    days = days[:, open_rows]
    days = np.unique(days[:, np.append(True, (days[:, 1:] != days[:, :-1]).any(axis=0))], axis=1)
    readable = (days != _NO_DAY).sum(axis=1)
    places = np.flatnonzero(readable == readable.max())
    best = [_ORDERS[place] for place in places]
    if "dmy" in best and dotted[open_rows].all():
        return "dmy"  # nobody writes the month first with dots
    if (days[places] == days[places[0]]).all():
        return best[0]
    row = int(open_rows[0])
    cures = " or ".join(f"--date-order {order}" for order in best)
    raise Ambiguous(row, f'"{text[row]}" does not show which number is the day and which the month. Add {cures}.')


def parse_stamps(text: Any, order: str | None, *, time_format: str | None = None) -> Cells:
    """Arrow text as int64 ns since 1970: by a `time_format` as in strptime, or else in any common spelling.

    `order` is dmy, mdy or ymd, for dates that do not show it. A wrong `time_format` raises `ValueError`.
    """
    if time_format is None and (cells := iso_stamps(text)) is not None:
        return cells
    values, good = np.zeros(len(text), np.int64), np.zeros(len(text), bool)
    for shape in shapes_matching(text, _STAMP if time_format is None else pattern_of(time_format)):
        ns, exists = _stamps(shape, order or "dmy") if time_format is None else formatted_stamps(shape)
        values[shape.rows], good[shape.rows] = ns * exists, exists
    blank = blanks_in(text) & ~good
    return Cells(values, blank, ~good & ~blank)


def iso_stamps(text: Any) -> Cells | None:
    """The quick way, for a column that is ISO 8601 throughout."""
    for zone in (None, "UTC"):
        try:
            text[:1].cast(pa.timestamp("ns", zone))  # a cast that fails still tries every cell
            return typed_stamps(text.cast(pa.timestamp("ns", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def typed_stamps(column: Any) -> Cells:
    """Of an Arrow timestamp array. A time that int64 ns cannot hold is unreadable."""
    counts, unit_ns = column.cast(pa.int64()).fill_null(0).to_numpy(), _NS_PER_UNIT[column.type.unit]
    blank = mask_of(column.is_null()) if column.null_count else np.zeros(len(column), bool)
    if unit_ns == 1:
        return Cells(counts.copy(), blank, np.zeros(len(column), bool))
    fits = (counts >= -(2**63 // unit_ns)) & (counts <= 2**63 // unit_ns)
    return Cells(counts * fits * unit_ns, blank, ~fits)


def _days(shape: Shape, order: str) -> tuple[Integers, NDArray[np.bool_]]:
    """Days since 1970, and which exist. A month's name, or a year of four digits in front, settles the order."""
    if shape.word("a") == "0000":
        order = "ymd"
    elif shape.word("a") in _MONTH_NUMBERS:
        order = "mdy"
    elif shape.word("b") in _MONTH_NUMBERS:
        order = "dmy"
    year, month, day = ("abc"[order.index(letter)] for letter in "ymd")
    named = _MONTH_NUMBERS.get(shape.word(month))
    if (
        shape.word(year) not in ("00", "0000")
        or shape.word(day) not in ("0", "00")
        or not (named or shape.word(month).isdigit())
    ):
        return np.zeros(len(shape.rows), np.int64), np.zeros(len(shape.rows), bool)
    months = np.full(len(shape.rows), named) if named else shape.number(month)
    return days_of(full_year(shape.number(year), len(shape.word(year))), months, shape.number(day))


def _stamps(shape: Shape, order: str) -> tuple[Integers, NDArray[np.bool_]]:
    days, good = _days(shape, order)
    hour, minute, second, zone_h, zone_m = map(shape.number, ("hour", "minute", "second", "zone_h", "zone_m"))
    good &= (hour <= (12 if shape.word("half") else 23)) & (minute < 60) & (second < 60) & (zone_h < 24) & (zone_m < 60)
    if shape.word("half"):
        hour = hour % 12 + 12 * (shape.word("half") == "pm")
    zone_s = (zone_h * 3600 + zone_m * 60) * (-1 if shape.word("sign") == "-" else 1)
    ns, fits = nanoseconds(days * 86_400 + hour * 3600 + minute * 60 + second - zone_s, shape.billionths("fraction"))
    return ns, good & fits
