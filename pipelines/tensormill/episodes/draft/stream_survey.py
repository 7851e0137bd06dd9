"""What a stream's tables hold, summed over the episodes that were read."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.episodes.draft.coarse_stamps import CoarseStamps, coarse_stamps
from tensormill.episodes.draft.decimal_marks import DecimalMarks
from tensormill.episodes.draft.missing_codes import MissingCodes
from tensormill.episodes.draft.table_survey import LoggerContent, with_dialect
from tensormill.episodes.draft.time_column import guess_clock
from tensormill.episodes.draft.time_names import calendar_parts
from tensormill.episodes.grid.labels import meaning_of
from tensormill.episodes.grid.windows import NS_PER_S
from tensormill.episodes.spec.stream import Stream
from tensormill.episodes.streams.readings import spread
from tensormill.episodes.streams.table import containers, label_text, number_cells, stamp_cells, unread_time
from tensormill.tables import Cells, Chunk

FEW_LEVELS = 16
_LONGEST_LIST = 64


@dataclass
class FieldSurvey:
    """`episodes` are the numbers of those with a sample. `levels` stops growing once there are more than a few."""

    episodes: set[int] = field(default_factory=set)
    samples: int = 0
    unreadable: int = 0
    first_unreadable: str = ""
    rises: int = 0
    falls: int = 0
    steps_of_one: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    largest_step: float = 0
    whole: bool = True
    levels: set[float] = field(default_factory=set)
    gaps_s: list[float] = field(default_factory=list)

    def add(self, episode: int, t_ns: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        t_ns, values = t_ns[np.isfinite(values)], values[np.isfinite(values)]
        if len(values):
            steps = np.diff(values)
            self.episodes.add(episode)
            self.samples += len(values)
            self.rises += int(np.count_nonzero(steps > 0))
            self.falls += int(np.count_nonzero(steps < 0))
            self.steps_of_one += int(np.count_nonzero(steps == 1))
            self.lowest, self.highest = min(self.lowest, values.min()), max(self.highest, values.max())
            self.largest_step = max(self.largest_step, np.abs(steps).max(initial=0))
            self.whole &= bool((values == np.floor(values)).all())
            self.levels.update(np.unique(values)[: FEW_LEVELS + 1].tolist() if len(self.levels) <= FEW_LEVELS else ())
            self.gaps_s += _usual_step_s(t_ns)


@dataclass
class StreamSurvey:
    """`labels` counts rows by their label's meaning, and `spellings` has the first way in which each was written.

    `rate_hz` is for tables without a time. `heading_lines` is set if a table needed the logger layout, and
    `unnamed_columns` if it had no header. `merged_labels` are labels that differ only in letter case.
    """

    name: str
    clock: Stream | None = None
    clock_grounds: str = ""
    delimiter: str | None = None
    files: Counter[str | None] = field(default_factory=Counter)
    episodes: set[int] = field(default_factory=set)
    steps_s: list[float] = field(default_factory=list)
    durations_s: list[float] = field(default_factory=list)
    fields: defaultdict[str, FieldSurvey] = field(default_factory=lambda: defaultdict(FieldSurvey))
    label: str | None = None
    labelled: set[int] = field(default_factory=set)
    labels: Counter[str | Decimal | None] = field(default_factory=Counter)
    spellings: dict[str | Decimal | None, str] = field(default_factory=dict)
    rate_hz: Fraction | None = None
    heading_lines: int | None = None
    unnamed_columns: list[str] = field(default_factory=list)
    calendar_columns: list[str] = field(default_factory=list)
    unread_times: int = 0
    first_unread: str = ""
    missing: MissingCodes = field(default_factory=MissingCodes)
    marks: DecimalMarks = field(default_factory=DecimalMarks)
    merged_labels: list[str] = field(default_factory=list)
    accounting_cell: str | None = None
    coarse_stamps: CoarseStamps | None = None

    def add(self, episode: int, file: str | None, chunk: Chunk, label: str | None) -> None:
        """Raises `Refused` if the table has no time, or is ambiguous."""
        self.marks.add(chunk)
        given = chunk.table.dialect
        chunk = with_dialect(chunk, replace(given, decimal=given.decimal or self.marks.needed))
        if self.clock is None:
            clock, self.clock_grounds = guess_clock(chunk, self.name, self.rate_hz)
            self.clock = replace(clock, dialect=replace(clock.dialect, decimal=given.decimal))
            self.delimiter = chunk.table.content.delimiter
        chunk = with_dialect(chunk, replace(chunk.table.dialect, date_order=self.clock.dialect.date_order))
        clocks = [chunk.table.require(column) for column in self.clock.time_columns]
        stamps = stamp_cells(chunk, self.clock)
        self._add_layout(chunk, self.clock, stamps)
        clocks += self.calendar_columns
        rows = np.flatnonzero(stamps.present)
        t_ns, label = stamps.values[rows], label and chunk.table.find(label)
        names = [name for c in chunk.table.columns if c not in (*clocks, label) for name in _fields_in(chunk, c)]
        numbers = {name: self._numbers(chunk, name) for name in names}
        if not self.episodes:
            self.coarse_stamps = coarse_stamps(t_ns, (cells.values[rows] for cells in numbers.values()))
        if self.coarse_stamps and self.coarse_stamps.is_one_source:
            t_ns = spread(t_ns, self.coarse_stamps.step_ns)
        order = np.argsort(t_ns, kind="stable")
        rows, t_ns = rows[order], t_ns[order]
        for name, cells in numbers.items():
            survey = self.fields[known := self._known_as(name, chunk)]
            survey.unreadable += int(cells.unreadable.sum())
            if cells.unreadable.any() and not survey.first_unreadable:
                survey.first_unreadable = str(chunk.text(name)[int(cells.unreadable.argmax())])
            survey.add(episode, t_ns, self.missing.remove_from(known, cells.values[rows]))
        self.files[file] += 1
        self.episodes.add(episode)
        self.steps_s += _usual_step_s(t_ns)
        self.durations_s += [(int(t_ns[-1]) - int(t_ns[0])) / NS_PER_S] if len(t_ns) else []
        if label:
            self._add_labels(episode, label, label_text(chunk, label))

    def _numbers(self, chunk: Chunk, name: str) -> Cells:
        """A column without any minus sign, whose other cells are written as (2) or 2-, has its negatives so."""
        cells = number_cells(chunk, name)
        if cells.unreadable.any() and not (cells.values < 0).any():
            signed = number_cells(chunk, name, accounting=True)
            if 2 * signed.unreadable.sum() < cells.unreadable.sum():
                self.accounting_cell = str(chunk.text(name)[int((cells.unreadable & signed.present).argmax())])
                return signed
        return cells

    def _add_layout(self, chunk: Chunk, clock: Stream, stamps: Cells) -> None:
        content = chunk.table.content
        if isinstance(content, LoggerContent) and self.heading_lines is None:
            self.heading_lines = len(content.heading)
            self.unnamed_columns = [] if any(content.names) else chunk.table.columns
        if clock.unit == "iso" and "%Y" in (parts := calendar_parts(chunk.table.columns)) and len(parts) > 2:
            self.calendar_columns = [column for column in parts.values() if column not in clock.time_columns]
        if not self.first_unread and stamps.unreadable.any():
            self.first_unread = unread_time(chunk, clock, stamps)
        elif not self.first_unread and chunk.bad:
            self.first_unread = f"{chunk.table.name}, line {chunk.bad[0].line}: {chunk.bad[0].reason}"
        self.unread_times += int(stamps.unreadable.sum()) + len(chunk.bad)

    def _known_as(self, name: str, chunk: Chunk) -> str:
        """Another file may have spelled the column in other letter case."""
        if name in self.fields:
            return name
        return next((known for known in self.fields if chunk.table.find(known) == name), name)

    def _add_labels(self, episode: int, column: str, text: Any) -> None:
        self.label = self.label or column
        self.labelled.add(episode)
        counts = Counter({entry["values"]: entry["counts"] for entry in text.fill_null("").value_counts().to_pylist()})
        if not self.merged_labels and (twins := _case_twins([*self.spellings.values(), *counts])):
            self.merged_labels = twins
            counts.update({self.spellings[meaning]: rows for meaning, rows in self.labels.items()})
            self.labels.clear()
            self.spellings.clear()
        for label, rows in counts.items():
            label = _lower(label) if self.merged_labels else label
            self.labels[meaning := meaning_of(label)] += rows
            self.spellings.setdefault(meaning, label)


def _case_twins(labels: list[str]) -> list[str]:
    """Labels that differ only in letter case. Single letters are codes, as "A" and "a" are two kinds of heartbeat."""
    spellings = defaultdict(set)
    for meaning in map(meaning_of, labels):
        if isinstance(meaning, str):
            spellings[meaning.lower()].add(meaning)
    twins = [sorted(alike) for alike in spellings.values() if len(alike) > 1]
    return twins[0] if twins and all(len(alike[0]) > 1 for alike in twins) else []


def _lower(label: str) -> str:
    """As a build does it, which differs from `str.lower` for a few letters."""
    return str(pc.utf8_lower(label))


def _usual_step_s(t_ns: NDArray[np.int64]) -> list[float]:
    """The median step between different stamps, if there is one."""
    steps_s = np.diff(np.unique(t_ns)).astype(np.uint64) / NS_PER_S
    return [float(np.median(steps_s))] if len(steps_s) else []


def _fields_in(chunk: Chunk, column: str) -> Iterator[str]:
    """The column, or the dotted paths inside it if it holds lists or structs."""
    first = chunk.raw(column).drop_null()[:1]
    nested = pa.types.is_nested(first.type) or str(*first.to_pylist()).startswith("[")
    values = containers(chunk, column) if nested and chunk.table.content.delimiter is None else []
    return _paths(column, next((value for value in values if value), None))


def _paths(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:_LONGEST_LIST]):
            yield from _paths(f"{path}.{key}", inner)
    else:
        yield path
