"""Dates and times in their common spellings, as int64 ns since 1970. One without a zone is taken as UTC."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.tables.cells import Ambiguous, Cells, blanks_in, mask_of

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:n]: month for month, name in enumerate(_MONTHS, 1) for n in (3, 4, len(name))}
_STAMP = re.compile(
    r"(?:[a-z]{3,9},\ )?(?P<date>[a-z\d]{1,9}(?:[-/.\ ]|\.\ )[a-z\d]{1,9}(?:[-/.\ ]|[.,]\ )\d{1,4})"
    r"(?:(?:[t_]|,?\ {1,3})(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,18}))?)?"
    r"\ ?(?P<half>[ap]m)?\ ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_h>\d\d)(?::?(?P<zone_m>\d\d))?)?)?",
    re.ASCII | re.IGNORECASE,
)
_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1).toordinal()


def date_order_of(text: Any) -> str | None:
    """The order in which a column writes day, month and year, or None if no cell depends on it."""
    if _as_iso(text) is not None:
        return None
    first_rows: dict[str, int] = {}
    for row, match in enumerate(_matches(text.to_pylist())):
        if match:
            first_rows.setdefault(match["date"], row)
    open_dates = [day for day in first_rows if len({_days(day, order) for order in _ORDERS}) > 1]
    if not open_dates:
        return None
    readable = {order: sum(_days(day, order) is not None for day in open_dates) for order in _ORDERS}
    best = [order for order in _ORDERS if readable[order] == max(readable.values())]
    if "dmy" in best and all("." in day for day in open_dates):
        return "dmy"  # nobody writes the month first with dots
    if len({tuple(_days(day, order) for day in open_dates) for order in best}) == 1:
        return best[0]
    row = first_rows[open_dates[0]]
    cures = " or ".join(f"--date-order {order}" for order in best)
    raise Ambiguous(row, f'"{text[row]}" does not show which number is the day and which the month. Add {cures}.')


def parse_stamps(text: Any, order: str | None) -> Cells:
    blank = blanks_in(text)
    stamps = _as_iso(text)
    if stamps is None:
        stamps = pa.array([match and _ns(match, order or "dmy") for match in _matches(text.to_pylist())], pa.int64())
    return Cells(np.array(stamps.fill_null(0).to_numpy()), blank, mask_of(stamps.is_null()) & ~blank)


def _as_iso(text: Any) -> Any:
    """The quick way, for a column that is ISO 8601 throughout."""
    for zone in (None, "UTC"):
        try:
            text[:1].cast(pa.timestamp("ns", zone))  # a cast that fails still tries every cell
            return text.cast(pa.timestamp("ns", zone)).cast(pa.int64())
        except pa.ArrowInvalid:
            continue
    return None


def _matches(cells: Iterable[str | None]) -> list[re.Match[str] | None]:
    spaces = {0xA0: " ", 0x202F: " "}
    return [_STAMP.fullmatch(c if c.isascii() else c.translate(spaces)) if c else None for c in cells]


@lru_cache(maxsize=1 << 16)
def _days(text: str, order: str) -> int | None:
    """Days since 1970. A month's name or a year of four digits in front settles the order by itself."""
    words = re.split(r"[-/., ]+", text.lower())
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif words[0] in _MONTH_NUMBERS:
        order = "mdy"
    elif words[1] in _MONTH_NUMBERS:
        order = "dmy"
    year, month, day = (words[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2 or not (year + day).isdigit():
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
        return date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day)).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return None


def _ns(match: re.Match[str], order: str) -> int | None:
    days = _days(match["date"], order)
    hour, minute, second, zone_h, zone_m = (
        int(match[n] or 0) for n in ("hour", "minute", "second", "zone_h", "zone_m")
    )
    if days is None or hour > (12 if match["half"] else 23) or max(minute, second, zone_m) > 59 or zone_h > 23:
        return None
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    zone_s = (zone_h * 3600 + zone_m * 60) * (-1 if match["sign"] == "-" else 1)
    seconds = days * 86_400 + hour * 3600 + minute * 60 + second - zone_s
    ns = seconds * 10**9 + int((match["fraction"] or "").ljust(9, "0")[:9])
    return ns if -(2**63) <= ns < 2**63 else None
