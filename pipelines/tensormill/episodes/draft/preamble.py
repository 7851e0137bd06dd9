"""What the lines above a table's rows say about its clock: a rate, or the unit of a column."""

import csv
import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

from tensormill.tables import Table

_NUMBER = r"(?P<number>\d+:\d\d:\d\d(?:\.\d+)?|(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[-+]?\d{1,2})?)(?![\d/:])"
_UNIT_BEFORE = r"[(\[]\s*(?P<before>[^)\]]{1,12})[)\]]|(?<=[\s_])(?:in\s)?(?P<bare>[a-zµ]{1,7})\b"
_BETWEEN = rf"""[\s_]*(?:{_UNIT_BEFORE})?[\s:=,;"']*"""
_AFTER = r"""[\s,;"]*(?P<after>[a-zµμ]+(?:/s\w*)?\b)?"""
_RATE = re.compile(
    rf"\b(?:(?:sampl\w*?|scan|data|frame|measurement)[ _]?(?:rate|freq(?:uency)?)|abtastrate|samples per second"
    rf"|s?rate|fs){_BETWEEN}{_NUMBER}{_AFTER}",
    re.IGNORECASE,
)
_LOOSE_RATE = re.compile(
    rf"(?:\b(?:at|sampled|sampling)|^\W*frequency)[\s:=,;]*{_NUMBER}[\s,;]*(?P<after>[kmg]?hz)\b", re.IGNORECASE
)
_STEP = re.compile(
    rf"\b(?:delta[ _]?[xt]|x?increment|x[ _]?incr|dt|time[ _]?step|interval"
    rf"|(?:sampl\w*?|epoch|logging)[ _]?(?:interval|period)|epoch length){_BETWEEN}{_NUMBER}{_AFTER}",
    re.IGNORECASE,
)
_RATE_UNIT = re.compile(r"(?P<prefix>[kmg]?)(?:hz|sps|sa?/s|samples/s\w*)", re.IGNORECASE)
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_SECONDS = {
    r"ps": Fraction(1, 10**12),
    r"ns(ec)?|nanoseconds?": Fraction(1, 10**9),
    r"[uµμ]s(ec)?|microseconds?": Fraction(1, 10**6),
    r"ms(ec)?|milliseconds?": Fraction(1, 10**3),
    r"min(ute)?s?": Fraction(60),
    r"h|hrs?|hours?": Fraction(3600),
}


def stated_rate(table: Table) -> tuple[Fraction, str] | None:
    """The rate in Hz that the heading gives, itself or as the step between rows, and the words that give it."""
    lines = [line if table.content.delimiter != "," else line.replace(",", ";") for line in table.content.heading]
    lines += _names_with_values(table)
    for pattern in (_RATE, _STEP, _LOOSE_RATE):
        for found in filter(None, map(pattern.search, lines)):
            if number := _exact(found["number"]):
                units = [found.groupdict().get(place) or "" for place in ("after", "before", "bare")]
                rate_hz = 1 / (number * _step_unit_s(units)) if pattern is _STEP else number * _rate_unit_hz(units)
                return rate_hz, " ".join(found[0].replace(";", " ").split()).strip('",')
    return None


def stated_unit(table: Table, column: str) -> str:
    """What the rows of units below the header have in this column."""
    rows, place = _cells(table), table.columns.index(column)
    header = max(
        (number for number, cells in enumerate(rows) if table.content.names[place] in cells), default=len(rows)
    )
    return " ".join(cells[place] for cells in rows[header + 1 :] if place < len(cells))


def _cells(table: Table) -> list[list[str]]:
    delimiter = table.content.delimiter or ","
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in table.content.heading)
    return [[cell.strip() for cell in cells] for cells in rows]


def _names_with_values(table: Table) -> Iterator[str]:
    """Settings that are written as a line of names above a line of values, as oscilloscopes write them."""
    rows = _cells(table)
    for names, values in pairwise(rows):
        yield from (f"{name} {value}" for name, value in zip(names[1:], values[1:], strict=False))


def _exact(text: str) -> Fraction:
    parts = [Fraction(Decimal(part)) for part in text.replace(",", ".").split(":")]
    return sum((part * 60**place for place, part in enumerate(reversed(parts))), Fraction(0))


def _rate_unit_hz(units: list[str]) -> Fraction:
    prefix = next((found["prefix"] for found in map(_RATE_UNIT.fullmatch, units) if found), "")
    return Fraction(1, 1000) if "mHz" in units else Fraction(_PREFIXES[prefix.lower()])


def _step_unit_s(units: list[str]) -> Fraction:
    found = (size for unit in units for name, size in _SECONDS.items() if re.fullmatch(name, unit.strip().lower()))
    return next(found, Fraction(1))
