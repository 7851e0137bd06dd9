"""Guess which column of a table is its time, and in what unit."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tensormill import Refused
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.clocks import TIME_OF_DAY
from tensormill.episodes.streams.readings import mask_of
from tensormill.episodes.streams.table import stamp_cells
from tensormill.tables import Chunk

_TIME_WORDS = {"t", "ts", "time", "timestamp", "stamp", "datetime", "date", "epoch", "elapsed", "uptime", "clock"}
_UNIT_WORDS = {
    "ns": {"ns", "nsec", "nanos", "nanoseconds"},
    "us": {"us", "µs", "μs", "usec", "micros", "microseconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "s": {"s", "sec", "secs", "seconds"},
}
_SINCE_1970 = {"s": 1e9, "ms": 1e12, "us": 1e15, "ns": 1e18}
"""Each unit's count in 2001. Stamps from 1986 to 2128 lie between half and five times that."""


def guess_clock(chunk: Chunk, name: str) -> tuple[Stream, str]:
    """A stream with its time column and unit, and the grounds for the unit."""
    columns = sorted(chunk.table.columns, key=lambda column: not is_named_like_time(column))
    for stream, grounds in _candidates(chunk, name, columns):
        t_ns = (cells := stamp_cells(chunk, stream)).values[cells.present]
        rises, falls = np.count_nonzero(t_ns[1:] > t_ns[:-1]), np.count_nonzero(t_ns[1:] < t_ns[:-1])
        trusted = stream.unit == "iso" or is_named_like_time(stream.time)
        if 2 * len(t_ns) > len(chunk) and ((trusted and (rises or falls or len(t_ns) == 1)) or rises > 20 * falls):
            return stream, grounds
    raise Refused(
        f"{chunk.table.name}: no column holds dates or rising numbers (columns: {', '.join(columns[:20])}). "
        'Name the time column "time", or write the spec by hand.'
    )


def is_named_like_time(column: str) -> bool:
    """As "Time (s)", "t_ns" and "millis" are, and "cpu_time" and "rtt_ms" are not."""
    words = set(_words(column))
    return bool(words) and words <= _TIME_WORDS.union(*_UNIT_WORDS.values(), {"unix", "utc", "mono", "wall"})


def _words(column: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())


def _candidates(chunk: Chunk, name: str, columns: list[str]) -> Iterator[tuple[Stream, str]]:
    """The likeliest first: a date beside a time of day, dates, and then numbers."""
    clocks = [column for column in columns if _mostly(chunk.text(column), TIME_OF_DAY)]
    dates = [c for c in columns if c not in clocks and _mostly(chunk.text(c), r"\w[-/. ]+\w+[-/., ]+\w")]
    dates = [column for column in dates if not chunk.stamps(column).mostly_unreadable]
    iso = Stream(name, "", "iso", dialect=chunk.table.dialect)
    for clock in clocks:
        yield from ((replace(iso, time=clock, date=date), f'times of day, on the dates in "{date}"') for date in dates)
    yield from ((replace(iso, time=column), "dates and times, in UTC unless they say") for column in dates)
    yield from ((replace(iso, time=column), "times of day, without a date") for column in clocks)
    for column in columns:
        if column not in dates and (cells := chunk.numbers(column)).present.any():
            unit, grounds = _unit(column, cells.values[cells.present])
            yield replace(iso, time=column, unit=unit), grounds


def _mostly(text: Any, pattern: str) -> bool:
    first = text[:100].drop_null()
    return bool(2 * mask_of(pc.match_substring_regex(first, pattern)).sum() > len(first))


def _unit(column: str, numbers: Any) -> tuple[str, str]:
    for unit, words in _UNIT_WORDS.items():
        if words.intersection(_words(column)):
            return unit, f"{unit}, by its name"
    for unit, count in _SINCE_1970.items():
        if count / 2 <= np.median(numbers) < count * 5:
            return unit, f"{unit} since 1970, by the size of its numbers"
    step = np.median(np.abs(np.diff(numbers))) if len(numbers) > 1 else 0
    unit = "s" if step < 10 else "ms" if step < 5e3 else "us" if step < 5e6 else "ns"
    return unit, f"{unit}, ONLY by the size of its steps, so check it"
