"""The ways in which a table may give its rows' date and time: as text, in compact digits, or in several columns."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from tensormill import Refused
from tensormill.episodes.draft.table_survey import with_dialect
from tensormill.episodes.draft.time_names import calendar_parts, is_named_like_time, unit_named
from tensormill.episodes.draft.time_spelling import best_readings, possible_formats
from tensormill.episodes.spec.stream import Stream
from tensormill.episodes.streams.clocks import TIME_OF_DAY, joined_text
from tensormill.episodes.streams.readings import mask_of
from tensormill.episodes.streams.table import stamp_cells
from tensormill.tables import Ambiguous, Cells, Chunk

Candidate: TypeAlias = tuple[Stream, str]
"""A stream with a clock, and the grounds for it in words."""

_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_SHORT_COMPACT = ("%H%M%S", "%H%M", "%y%m%d", "%Y%m", "%Y%j", "%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y")
_FIRST_NS, _LAST_NS = -5 * 10**18, 41 * 10**17  # from 1811 to 2099


def calendar_clocks(chunk: Chunk, base: Stream, columns: list[str]) -> Iterator[Candidate]:
    """The likeliest first. `base` is the stream to which each adds its clock."""
    numeric = [column for column in columns if _mostly(chunk.text(column), _NUMBER)]
    texts = [c for c in columns if c not in numeric and _mostly(chunk.text(c), r"^[^{\[]*\d\D+\d|\d{4}")]
    clocks = [column for column in texts if _mostly(chunk.text(column), TIME_OF_DAY + r"[^-/]*$")]
    dates = [column for column in texts if column not in clocks]
    parts = calendar_parts(chunk.table.columns)
    bare_dates = [column for column in dates if not _mostly(chunk.text(column), r"[ T]\d\d?:\d\d")]
    for date in bare_dates[:8]:
        for clock in clocks[:4]:
            yield from _spelled(chunk, replace(base, time=clock, date=date), f'times of day, on the dates in "{date}"')
    for date in dates[:8]:
        yield from _spelled(chunk, replace(base, time=date), "dates and times, in UTC unless they say")
    compact = [(column, found) for column in numeric if (found := _compact_format(chunk, base, column))]
    yield from (_formatted(base, [column], found) for column, found in compact if "%Y" in found or "%y" in found)
    # A date without a time may have the time in the next column, or in columns for the hour and the minute.
    days = [([column], found) for column, found in compact if found.endswith("%d")]
    days += [([c], one.time_format or "") for c in dates[:3] for one in _by_format(chunk, replace(base, time=c))]
    days = [(used, found) for used, found in days if re.search("%[dj]", found) and not re.search("%[HIMS]", found)]
    for used, date_format in chain(_dates_in_parts(chunk, base, parts, numeric), days):
        for more, time_format in _times_beside(chunk, used, parts, clocks, numeric):
            yield _formatted(base, [*used, *more], f"{date_format} {time_format}".strip())
    for date, following in zip(chunk.table.columns, chunk.table.columns[1:], strict=False):
        if date in bare_dates and following in bare_dates:  # the time is spelled without colons, as in 09.30.00
            both = replace(base, time=following, date=date)
            yield from ((one, f"written as {one.time_format}") for one in _by_format(chunk, both))
    for clock in clocks:
        yield from _spelled(chunk, replace(base, time=clock), "times of day, without a date")
    yield from (_formatted(base, [column], found) for column, found in compact if found.startswith("%H"))


def read_stamps(chunk: Chunk, stream: Stream) -> Cells:
    return stamp_cells(with_dialect(chunk, stream.dialect), stream)


def _mostly(text: Any, pattern: str) -> bool:
    first = text.drop_null()[:100]
    return bool(2 * mask_of(pc.match_substring_regex(first, pattern)).sum() > len(first))


def _formatted(base: Stream, columns: list[str], time_format: str) -> Candidate:
    parts = tuple(columns) if columns[1:] else ()
    return replace(base, time=columns[0], time_parts=parts, time_format=time_format), f"written as {time_format}"


def _spelled(chunk: Chunk, stream: Stream, grounds: str) -> Iterator[Candidate]:
    """In a common spelling, unless a `time_format` reads more of the cells."""
    orders = [stream.dialect.date_order] if stream.dialect.date_order else ["dmy", "mdy", "ymd"]
    ways = [replace(stream, dialect=replace(stream.dialect, date_order=order)) for order in orders]
    readings = {way: read_stamps(chunk, way) for way in ways}
    most = max(int(cells.present.sum()) for cells in readings.values())
    if most < np.count_nonzero(mask_of(joined_text(chunk, list(stream.time_columns)).is_valid())):
        for way in _by_format(chunk, stream):
            if read_stamps(chunk, way).present.sum() > most:
                yield way, f"written as {way.time_format}"
                return
    if 2 * most <= len(chunk):
        return
    if len(best := best_readings(readings)) > 1:
        read_stamps(chunk, stream)  # This asks for --date-order, unless dots put the day first.
        yield stream, grounds
    elif _reads_without_order(chunk, stream, best[0], readings):
        yield stream, grounds
    else:
        yield best[0], f"{grounds}, in the order {best[0].dialect.date_order}"


def _reads_without_order(chunk: Chunk, stream: Stream, best: Stream, readings: dict[Stream, Cells]) -> bool:
    """Whether the spec needs no `date_order`: all orders agree, or the dates have dots and the day comes first."""
    if all(np.array_equal(cells.values, readings[best].values) for cells in readings.values()):
        return True
    with contextlib.suppress(Refused):
        is_dotted = _mostly(chunk.text(stream.time_columns[0]), r"^\d\d?\.")
        return is_dotted and np.array_equal(read_stamps(chunk, stream).values, readings[best].values)
    return False


def _by_format(chunk: Chunk, stream: Stream) -> list[Stream]:
    """The stream with the `time_format` that reads it best, if one reads most of it."""
    text = joined_text(chunk, list(stream.time_columns))
    rows = np.flatnonzero(mask_of(text.is_valid()))
    cells = text.take(rows[[0, len(rows) // 2, -1]]).to_pylist() if len(rows) else []
    longest_first = sorted((cell for cell in cells if len(cell) < 80), key=len, reverse=True)
    formats = dict.fromkeys(one for cell in longest_first for one in possible_formats(cell, stream.dialect.date_order))
    readings = {}
    for way in (replace(stream, time_format=one) for one in formats):
        with contextlib.suppress(ValueError):  # a format that has a directive twice
            if 2 * (stamps := read_stamps(chunk, way)).present.sum() > len(chunk):
                readings[way] = stamps
    # The likeliest format that reads the most says which parts there are. Only their order is left to the times.
    first = max(readings, key=lambda way: readings[way].present.sum(), default=stream)
    best = best_readings({way: cells for way, cells in readings.items() if _parts_of(way) == _parts_of(first)})
    firsts = {min("ymd", key=lambda letter: _place_of(letter, way.time_format or "")) for way in best}
    if {"d", "m"} <= firsts and "." not in cells[0][:3]:
        error = Ambiguous(int(rows[0]), f'"{cells[0]}" does not show which number is the day and which the month.')
        place = chunk.place(error.row, stream.time_columns[0])
        raise Refused(f"{place}: {error} Add --date-order dmy or --date-order mdy.") from error
    return best[:1]


def _parts_of(stream: Stream) -> list[str]:
    return sorted(re.findall("%.", stream.time_format or ""))


def _place_of(letter: str, time_format: str) -> int:
    return (time_format.replace("%Y", "%y") + f"%{letter}").index(f"%{letter}")


def _compact_format(chunk: Chunk, base: Stream, column: str) -> str | None:
    """The format of numbers that are really dates or times, such as 202603140030.

    Those with a full year must all be real dates. Shorter ones must also run more evenly as times than as numbers.
    """
    cells = chunk.text(column).drop_null()[:100].to_pylist()
    digits = max(len(cell.partition(".")[0]) for cell in cells)
    is_named = (is_named_like_time(column) and not unit_named(column)) or column.lower().startswith(
        ("hhmm", "yymm", "yyyy")
    )
    formats = [*([_COMPACT[digits]] if digits in _COMPACT else []), *(_SHORT_COMPACT if is_named else ())]
    for time_format in formats:
        stamps = read_stamps(chunk, _formatted(base, [column], time_format)[0])
        t_ns = stamps.values[stamps.present]
        if len(t_ns) < 0.98 * len(chunk) or not _FIRST_NS < t_ns.min() <= t_ns.max() < _LAST_NS:
            continue
        if time_format in _COMPACT.values():
            return time_format
        numbers = chunk.numbers(column).values[stamps.present]
        if len(t_ns) > 2 and 3 * _unevenness(t_ns) < _unevenness(numbers):
            return time_format
    return None


def _unevenness(times: Any) -> float:
    steps = np.abs(np.diff(times.astype(np.float64)))
    return float(steps.max() / np.median(steps[steps > 0])) if steps.any() else np.inf


def _dates_in_parts(
    chunk: Chunk, base: Stream, parts: dict[str, str], numeric: list[str]
) -> Iterator[tuple[list[str], str]]:
    """Columns of the year and the day, known by their names or, without a header, by a column of years."""
    if "%Y" in parts and parts["%Y"] in numeric:
        year = "%Y" if np.nanmax(chunk.numbers(parts["%Y"]).values) >= 100 else "%y"
        month = "%m" if parts.get("%m") in numeric else "%b"
        if "%m" in parts and "%d" in parts:
            yield [parts["%Y"], parts["%m"], parts["%d"]], f"{year} {month} %d"
        elif day := parts.get("%j") or parts.get("%d"):
            yield [parts["%Y"], day], f"{year} %j"
        else:
            yield ([parts["%Y"], parts["%m"]], f"{year} {month}") if "%m" in parts else ([parts["%Y"]], year)
    columns = [] if any(chunk.table.content.names) else chunk.table.columns
    for place, column in enumerate(columns[:4]):
        if column in numeric and _mostly(chunk.text(column), r"^(19|20)\d\d$"):
            # Some loggers write the day of the year as well as the month and the day.
            for used in ([column, *columns[place + 2 : place + 4]], columns[place : place + 3]):
                days = read_stamps(chunk, _formatted(base, used, "%Y %m %d")[0])
                in_year = read_stamps(chunk, _formatted(base, columns[place : place + 2], "%Y %j")[0])
                if days.present.all() and (used[1] == columns[place + 1] or (days.values == in_year.values).all()):
                    yield used, "%Y %m %d"
            yield columns[place : place + 2], "%Y %j"


def _times_beside(
    chunk: Chunk, date: list[str], parts: dict[str, str], clocks: list[str], numeric: list[str]
) -> Iterator[tuple[list[str], str]]:
    """The columns that may hold the time of day for these columns of the date, and their format; and lastly none."""
    for clock in clocks[:2]:
        cell = max(chunk.text(clock).drop_null()[:100].to_pylist(), key=len)
        yield from (([clock], found) for found in possible_formats(cell) if found.startswith(("%H", "%I")))
    named = [part for part in ("%H", "%M", "%S") if parts.get(part) in numeric]
    if named[:1] == ["%H"] and named != ["%H", "%S"] and np.nanmax(chunk.numbers(parts["%H"]).values) <= 24:
        yield [parts[part] for part in named], " ".join(named)
    columns = chunk.table.columns
    following = [column for column in columns[columns.index(date[-1]) + 1 :][:3] if column in numeric]
    for column in dict.fromkeys([*(c for c in numeric if is_named_like_time(c) and c not in date), *following[:1]]):
        largest = np.nanmax(chunk.numbers(column).values)
        if largest > 24 and _mostly(chunk.text(column), r"^\d+(\.0*)?$|^\d{5,6}\.") and not unit_named(column):
            yield [column], "%H%M" if largest <= 2400 else "%H%M%S"
    if not any(chunk.table.content.names):
        yield from ((following[:count], " ".join(("%H", "%M", "%S")[:count])) for count in range(1, len(following) + 1))
    yield [], ""
