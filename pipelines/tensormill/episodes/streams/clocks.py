"""The time of each row of a table: from one column, from several, or from the row's number and a rate."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.spec.stream import Stream
from tensormill.episodes.streams.timestamps import (
    BASIC_ISO,
    stamps_of,
    stamps_of_counts,
    stamps_of_floats,
    with_separators,
)
from tensormill.tables import Cells, Chunk, Table, folded, parse_stamps, plain_numbers

TIME_OF_DAY = r"^(\d\d?:\d\d)"
DAY_OF_YEAR_NAMES = ("doy", "dayofyear", "yday", "jday", "julianday", "yearday")

_HOUR_NS = 3600 * 10**9
_DIGITS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%j": 3, "%H": 2, "%M": 2, "%S": 2}
_NUMERIC_FORMAT = re.compile(f"(?:{'|'.join(_DIGITS)})+")


class Clock:
    """Gives the stamps of a table's chunks, which it must be shown in the file's order.

    It remembers what a chunk needs to know of those before it: how many rows they had, and how often midnight passed.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rows = self._turns = 0
        self._last_ns: int | None = None

    def stamps(self, chunk: Chunk) -> Cells:
        """int64 ns. A row without a time is unreadable, not blank."""
        stream, period_ns = self._stream, None
        columns = [column_holding(chunk.table, name) or name for name in stream.time_columns]
        if stream.rate_hz:
            cells = self._counted(chunk, stream.rate_hz)
        elif len(columns) == 1 and pa.types.is_timestamp(chunk.raw(columns[0]).type):
            cells = chunk.stamps(columns[0])
        elif stream.unit != "iso":
            cells = _numeric(chunk, columns[-1], stream.unit)
        elif time_format := stream.time_format or _format_of_parts(chunk, stream, columns):
            text, time_format = _joined_for(chunk, columns, time_format)
            cells, period_ns = parse_stamps(text, None, time_format=time_format), _period_ns(time_format)
        else:
            cells, period_ns = _spelled(chunk, columns)
        if period_ns:
            cells.values[cells.present] += self._turns_of(cells.values[cells.present], period_ns) * period_ns
        t_ns = cells.values - stream.utc_offset_ns if stream.utc_offset_ns else cells.values
        return Cells(t_ns, np.zeros(len(chunk), bool), ~cells.present)

    def _counted(self, chunk: Chunk, rate_hz: Fraction) -> Cells:
        """A broken line was a sample too, so it is counted, and the rows after it keep their times."""
        broken = np.searchsorted(np.array([row.line for row in chunk.bad], np.int64), chunk.lines)
        counts, step_ns = self._rows + np.arange(len(chunk)) + broken, 10**9 / rate_hz
        self._rows += len(chunk) + len(chunk.bad)
        if max(self._rows * step_ns.numerator, step_ns.numerator, step_ns.denominator) >= 2**63:
            counts = counts.astype(object)
        t_ns = counts * step_ns.numerator // step_ns.denominator
        fits = np.asarray(t_ns < 2**63, bool)
        return Cells((t_ns * fits).astype(np.int64), np.zeros(len(chunk), bool), ~fits)

    def _turns_of(self, t_ns: NDArray[np.int64], period_ns: int) -> NDArray[np.int64]:
        """How often the clock has gone round before each row: it has when it falls by over half its period."""
        if not len(t_ns):
            return t_ns
        steps = np.diff(t_ns, prepend=t_ns[0] if self._last_ns is None else self._last_ns)
        forward = steps < -period_ns // 2
        if np.count_nonzero((steps < 0) & ~forward) > max(2, len(steps) // 5):
            forward[:] = False  # the rows are shuffled or in reverse, so their order says nothing about days
        # A late row from just before midnight goes back a day, but never to before the first day.
        turns = self._turns + np.cumsum(forward.astype(np.int64) - (steps > period_ns * 23 // 24))
        turns -= np.minimum.accumulate(np.minimum(turns, 0))
        self._turns, self._last_ns = int(turns[-1]), int(t_ns[-1])
        return np.asarray(turns)


def column_holding(table: Table, field: str) -> str | None:
    """The column that is this field, or that holds it: "q" for "q.0"."""
    while field and not (column := table.find(field)):
        field = field.rpartition(".")[0] if table.content.delimiter is None else ""
    return column if field else None


def joined_text(chunk: Chunk, columns: list[str]) -> Any:
    """The cells of some columns with a space between them, or null where one is empty."""
    return pc.binary_join_element_wise(*map(chunk.text, columns), " ") if columns[1:] else chunk.text(columns[0])


def _numeric(chunk: Chunk, column: str, unit: str) -> Cells:
    raw = chunk.raw(column)
    if pa.types.is_signed_integer(raw.type) and not raw.null_count:
        t_ns, good = stamps_of_counts(raw.cast(pa.int64()).to_numpy(), unit)
    elif pa.types.is_float64(raw.type):
        t_ns, good = stamps_of_floats(raw.to_numpy(zero_copy_only=False), unit)
    else:
        t_ns, good = stamps_of(plain_numbers(chunk.text(column), chunk.decimal(column)), unit)
    return Cells(t_ns, np.zeros(len(chunk), bool), ~good)


def _spelled(chunk: Chunk, columns: list[str]) -> tuple[Cells, int | None]:
    """Dates in a common spelling, and the period of the clock if they are only times of day."""
    text, period_ns = joined_text(chunk, columns), None
    if len(columns) == 1 and not _are_dashed(text):
        if pc.any(pc.match_substring_regex(text, BASIC_ISO)).as_py():
            text = with_separators(text)
        is_undated = pc.match_substring_regex(text, TIME_OF_DAY)
        if undated := pc.sum(is_undated).as_py():
            text = pc.if_else(is_undated, pc.binary_join_element_wise("1970-01-01", text, " "), text)
            period_ns = 24 * _HOUR_NS if 2 * undated > len(text) - text.null_count else None
    # The text stands in for the column of days, which is where a later chunk shows the order of day and month.
    return replace(chunk, columns={columns[0]: text}).stamps(columns[0]), period_ns


def _are_dashed(text: Any) -> bool:
    """A quick sign that no cell is a bare time of day or in compact digits: all have a hyphen as in 2026-03-14."""
    return pc.all(pc.equal(pc.binary_slice(text.cast(pa.binary()), 4, 5), b"-")).as_py() is not False


def _format_of_parts(chunk: Chunk, stream: Stream, columns: list[str]) -> str | None:
    """A list of columns of numbers is the year, month, day, hour, minute and second, or has a day of the year."""
    if (
        not stream.time_parts
        or not pc.any(pc.match_substring_regex(chunk.text(columns[0])[:100], r"^\d+(\.0*)?$")).as_py()
    ):
        return None
    first = chunk.numbers(columns[0])
    year = "%Y" if (first.values[first.present] >= 100).any() else "%y"
    date = [year, "%j"] if folded(columns[1]) in DAY_OF_YEAR_NAMES else [year, "%m", "%d"]
    return " ".join([*date, "%H", "%M", "%S"][: len(columns)])


def _joined_for(chunk: Chunk, columns: list[str], time_format: str) -> tuple[Any, str]:
    """The text to read, and its format. Numbers get back the leading zeros that they lost: 930 is 0930 for %H%M."""
    words = time_format.split()
    if len(columns) > 1 and _NUMERIC_FORMAT.fullmatch(time_format) and time_format.count("%") == len(columns):
        words = re.findall("%.", time_format)
    if len(words) != len(columns):
        return joined_text(chunk, columns), time_format
    parts = []
    for column, word in zip(columns, words, strict=True):
        text = chunk.text(column)
        if _NUMERIC_FORMAT.fullmatch(word):
            if pa.types.is_floating(chunk.raw(column).type):
                text = pc.coalesce(_whole_numbers(chunk, column), text)
            elif pc.any(pc.match_substring(text, ".")).as_py():
                text = pc.replace_substring_regex(text, r"\.0*$", "")
            text = pc.utf8_lpad(text, sum(_DIGITS[part] for part in re.findall("%.", word)), "0")
        parts.append(text)
    return pc.binary_join_element_wise(*parts, " "), " ".join(words)


def _whole_numbers(chunk: Chunk, column: str) -> Any:
    """A float column's whole numbers in digits, where Arrow would write large ones with an exponent."""
    values = chunk.numbers(column).values
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
    return pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=~is_whole).cast(pa.string())


def _period_ns(time_format: str) -> int | None:
    """After how long a clock of this format starts again, if it has no date."""
    if re.search("%-?[YyGmbBhdejVsFD]", time_format):
        return None
    return 24 * _HOUR_NS if re.search("%-?[HITR]", time_format) else _HOUR_NS if "%M" in time_format else 60 * 10**9
