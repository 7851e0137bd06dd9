"""Choose for each table of an episode the time column and unit under which they all overlap."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.episodes.draft.time_column import guess_clock, is_named_like_time
from tensormill.episodes.grid.clocks import LEAST_OVERLAP, Span, overlap
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.table import stamp_cells
from tensormill.tables import Chunk, Table

_UNITS = ("s", "ms", "us", "ns")
_UNSURE = "ONLY"  # in the grounds of a unit that nothing but the size of its steps suggests
_USUAL_STEP_NS = 5e7


@dataclass(frozen=True)
class Candidate:
    """One way to read a table's time. It `is_first` if it is what the table alone suggests.

    Labels are `from_start` if their times count from the episode's first stamp.
    """

    clock: Stream
    grounds: str
    t_ns: NDArray[np.int64]
    is_first: bool
    from_start: bool = False

    @property
    def span(self) -> Span:
        return int(self.t_ns[0]), int(self.t_ns[-1])


def candidates(
    chunk: Chunk, name: str, first: tuple[Stream, str] | None = None, *, other_columns: bool = True
) -> list[Candidate]:
    """The likeliest first. There are none if the table has no time."""
    found: list[Candidate] = []
    with contextlib.suppress(Refused):
        first = first or guess_clock(chunk, name)
        for clock, grounds in (first, *(_other_clocks(chunk, first[0]) if other_columns else ())):
            others = [unit for unit in _UNITS if unit != clock.unit and _UNSURE in grounds]
            for unit in (clock.unit, *others):
                cells = stamp_cells(chunk, replace(clock, unit=unit))
                if cells.present.any():
                    why = (
                        grounds
                        if unit == clock.unit
                        else f"{unit}, {_UNSURE} so that it overlaps the others, so check it"
                    )
                    found.append(
                        Candidate(replace(clock, unit=unit), why, np.sort(cells.values[cells.present]), not found)
                    )
    return found


def agreeing(
    streams: Mapping[str, list[Candidate]], labels: list[Candidate]
) -> tuple[dict[str, Candidate], Candidate | None]:
    """Each candidate of the stream with the most rows is tried, and every other table takes its closest match."""
    streams = {name: some for name, some in streams.items() if some}
    if not streams:
        return {}, None
    leader = max(streams, key=lambda name: len(streams[name][0].t_ns))
    trials = []
    for anchor in streams[leader]:
        chosen = {name: max(some, key=lambda one: _stream_fit(one, anchor)) for name, some in streams.items()}
        chosen[leader], label = anchor, max(labels, key=lambda one: _label_fit(one, anchor), default=None)
        agree = sum(_stream_fit(one, anchor)[0] for one in chosen.values()) + bool(
            label and _label_fit(label, anchor)[0]
        )
        firsts = sum(one.is_first for one in chosen.values())
        step_ns = max(1, (anchor.span[1] - anchor.span[0]) / len(anchor.t_ns))
        same_column = anchor.clock.time == streams[leader][0].clock.time
        trials.append(((agree, firsts, same_column, -abs(math.log(step_ns / _USUAL_STEP_NS))), chosen, label))
    _, chosen, label = max(trials, key=lambda trial: trial[0])
    if label and not _label_fit(label, chosen[leader])[0]:
        label = _from_start(labels, chosen[leader]) or label
    return chosen, label


def _from_start(labels: list[Candidate], anchor: Candidate) -> Candidate | None:
    """Numbers that miss the episode on its clock, in the unit that spreads them furthest over it from its start."""
    length_ns = anchor.span[1] - anchor.span[0]
    fitting = [
        one
        for one in labels
        if one.clock.unit != "iso" and one.span[0] >= 0 and one.span[1] <= min(length_ns, anchor.span[0] - 1)
    ]
    best = max(fitting, key=lambda one: one.span[1], default=None)
    return best and replace(best, from_start=True)


def narrowed(chunk: Chunk, column: str) -> Chunk:
    """With only this column."""
    table = Table(chunk.table.name, replace(chunk.table.content, names=[column]), chunk.table.dialect)
    return replace(chunk, table=table, columns={column: chunk.columns[column]})


def _other_clocks(chunk: Chunk, first: Stream) -> Iterator[tuple[Stream, str]]:
    for column in chunk.table.columns if not first.rate_hz else ():
        if column not in first.time_columns and is_named_like_time(column):
            with contextlib.suppress(Refused):
                clock, grounds = guess_clock(narrowed(chunk, column), first.name)
                yield (
                    replace(clock, logger_layout=first.logger_layout),
                    f"{grounds}; chosen since it overlaps the others",
                )


def _stream_fit(one: Candidate, anchor: Candidate) -> tuple[bool, bool]:
    return overlap(one.span, anchor.span) >= LEAST_OVERLAP, one.is_first


def _label_fit(one: Candidate, anchor: Candidate) -> tuple[bool, bool, bool]:
    """In too small a unit, labels would lie inside the episode but all at its very start."""
    low, high = anchor.span
    inside = one.t_ns[(low <= one.t_ns) & (one.t_ns <= high)]
    fits = 2 * len(inside) > len(one.t_ns) or (len(one.t_ns) == 1 and low - (high - low) <= one.span[0] <= high)
    fits = fits and (len(inside) < 2 or int(inside[-1]) - low > (high - low) / 500)
    return fits, fits and one.clock.unit == anchor.clock.unit, one.is_first
