"""Guess a table's clock: which columns hold its time and how it is written, or else the rate of its rows."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np

from tensormill import Refused
from tensormill.episodes.draft.calendar_clocks import Candidate, calendar_clocks, read_stamps
from tensormill.episodes.draft.preamble import stated_rate, stated_unit
from tensormill.episodes.draft.time_names import is_named_like_date, unit_named
from tensormill.episodes.draft.time_names import is_named_like_time as is_named_like_time
from tensormill.episodes.spec.stream import HIGHEST_RATE_HZ, Stream, too_fast
from tensormill.episodes.streams.timestamps import DAY_NUMBER_OF_1970
from tensormill.tables import Chunk

_SINCE_1970 = {"s": 1e9, "ms": 1e12, "us": 1e15, "ns": 1e18}
"""Each unit's count in 2001. Stamps from 1986 to 2128 lie between half and five times that."""

_USUAL_STEPS_S = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200])
_ROWS_TO_GUESS_FROM = 100_000


def guess_clock(chunk: Chunk, name: str, rate_hz: Fraction | None = None) -> tuple[Stream, str]:
    """A stream with its clock, and the grounds for it. `rate_hz` is for a table that has no time of its own.

    Dates and columns that are named like a time come first, then a rate, and lastly any column that keeps rising.
    """
    first = {column: cells[:_ROWS_TO_GUESS_FROM] for column, cells in chunk.columns.items()}
    chunk = replace(chunk, lines=chunk.lines[:_ROWS_TO_GUESS_FROM], columns=first)
    base = Stream(name, "", "iso", dialect=chunk.table.dialect)
    named = [column for column in chunk.table.columns if _is_time(chunk, column)]
    others = [column for column in chunk.table.columns if column not in named]
    rate = _rate_clock(chunk, base, rate_hz)
    numbers = _number_clocks(chunk, base, [c for c in named if not (rate and _only_counts_rows(chunk, c))])
    if found := _finest(chunk, chain(calendar_clocks(chunk, base, named + others), numbers)):
        return found[0], found[1] + "; --rate is for tables without a time" * bool(rate_hz)
    if rate:
        if rate[0].rate_hz and rate[0].rate_hz > HIGHEST_RATE_HZ:
            raise Refused(f"{chunk.table.name}, {rate[1]}: {too_fast(rate[0].rate_hz)}")
        return rate
    unread = [c for c in named if (cells := chunk.numbers(c)).unreadable.sum() > len(cells.values) / 2]
    for stream, grounds in () if unread else _number_clocks(chunk, base, others):
        _, rises, falls = _steps(chunk, stream)
        if rises > max(20 * falls, len(chunk) / 20):
            may_count = not (chunk.numbers(stream.time).values % 1 > 0).any() and not unit_named(stream.time)
            return stream, grounds + "; if it only numbers the rows, give --rate" * (
                may_count and "1970" not in grounds
            )
    raise _no_clock(chunk, unread, named + others)


def _is_time(chunk: Chunk, column: str) -> bool:
    """LabVIEW calls its time X_Value."""
    return is_named_like_time(column) or column == "X_Value"


def _finest(chunk: Chunk, candidates: Iterator[Candidate]) -> Candidate | None:
    """The first under which nearly every row has a time of its own; or else the first that tells most rows apart."""
    best: tuple[float, Candidate] | None = None
    for stream, grounds in candidates:
        rows, rises, falls = _steps(chunk, stream)
        is_guessed = stream.time_format is not None and not any(map(is_named_like_time, stream.time_columns))
        if 2 * rows <= len(chunk) or not (rises or falls or rows == 1):
            continue
        if is_guessed and (rows < 0.9 * len(chunk) or min(rises, falls) > 0.1 * (rises + falls)):
            continue
        if max(rises, falls) >= 0.9 * (rows - 1):
            return stream, grounds
        if best is None or abs(rises - falls) > 2 * best[0]:
            best = max(abs(rises - falls), rows * (falls > rises / 3)), (stream, grounds)
    return best[1] if best else None


def _steps(chunk: Chunk, stream: Stream) -> tuple[int, int, int]:
    """How many rows have a time, and how often it rises and falls from one to the next."""
    t_ns = (cells := read_stamps(chunk, stream)).values[cells.present]
    return len(t_ns), int(np.count_nonzero(t_ns[1:] > t_ns[:-1])), int(np.count_nonzero(t_ns[1:] < t_ns[:-1]))


def _rate_clock(chunk: Chunk, base: Stream, given_hz: Fraction | None) -> Candidate | None:
    if given_hz:
        return replace(base, unit="ns", rate_hz=Fraction(str(given_hz))), "as --rate says"
    stated = stated_rate(chunk.table)
    return (replace(base, unit="ns", rate_hz=stated[0]), f'from "{stated[1]}" above the rows') if stated else None


def _only_counts_rows(chunk: Chunk, column: str) -> bool:
    cells = chunk.numbers(column)
    return bool(cells.present.any() and (np.diff(cells.values[cells.present]) == 1).all()) and not unit_named(column)


def _number_clocks(chunk: Chunk, base: Stream, columns: list[str]) -> Iterator[Candidate]:
    for column in columns:
        cells = chunk.numbers(column)
        if len(numbers := cells.values[cells.present & np.isfinite(cells.values)]):
            unit, grounds = _unit(chunk, column, numbers)
            steps = np.abs(np.diff(numbers))
            if (
                unit == "s"
                and _is_time(chunk, column)
                and steps.any()
                and 0 < np.median(steps) < 0.999 / HIGHEST_RATE_HZ
            ):
                raise Refused(f'{chunk.table.name}, column "{column}": {too_fast(1 / np.median(steps))}')
            yield replace(base, time=column, unit=unit), grounds


def _unit(chunk: Chunk, column: str, numbers: Any) -> tuple[str, str]:
    middle, step = np.median(numbers), np.median(np.abs(np.diff(numbers))) if len(numbers) > 1 else 0
    by_name = "s" if column == "X_Value" else unit_named(column)
    by_name = by_name if _is_time(chunk, column) or by_name in _SINCE_1970 else None
    stated = by_name or unit_named(stated_unit(chunk.table, column))
    in_days = stated == "d" or is_named_like_date(column) or column.lower() == "jd"
    in_days |= step > 0 and bool((np.abs(step * 86_400 / _USUAL_STEPS_S - 1) < 0.002).any())
    for unit, first in DAY_NUMBER_OF_1970.items():
        if in_days and stated in (None, "d") and -5000 < middle - first < 27_000 and "mjd" not in column.lower():
            return unit, f"{unit} day numbers, by their size, so check it"
    if stated:
        return stated, f"{stated}, by its {'name' if by_name else 'row of units'}"
    for unit, count in _SINCE_1970.items():
        if count / 2 <= middle < count * 5:
            return unit, f"{unit} since 1970, by the size of its numbers"
    unit = "s" if step < 10 else "ms" if step < 5e3 else "us" if step < 5e6 else "ns"
    return unit, f"{unit}, ONLY by the size of its steps, so check it"


def _no_clock(chunk: Chunk, unread: list[str], columns: list[str]) -> Refused:
    if not len(chunk) and not chunk.bad:
        return Refused(f"{chunk.table.name}: it has a header and no rows. Give a table with readings.")
    if unread:
        row = int(chunk.numbers(unread[0]).unreadable.argmax())
        return Refused(
            f'{chunk.place(row, unread[0])}: "{chunk.text(unread[0])[row].as_py():.60}" cannot be read as a time that '
            'moves on. Draft the spec with --rate 1, and replace its "rate_hz" by "time" and a "time_format" such as '
            '"%d.%m.%Y %H:%M".'
        )
    firsts = [
        f'{column} "{chunk.text(column)[0].as_py() or "":.30}"' if len(chunk) else column for column in columns[:12]
    ]
    return Refused(
        f"{chunk.table.name}: no column holds dates or rising numbers (first row: {', '.join(firsts)}). Give --rate HZ "
        'if the rows are evenly spaced. Otherwise name the time column "time", or write the spec by hand with a '
        '"time_format".'
    )
