"""Validate an episode and put its channels on the grid, in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tensormill import timed
from tensormill.episodes.grid.clocks import Span, disagreeing_streams
from tensormill.episodes.grid.labels import Timeline, timeline_of, timeline_of_rows
from tensormill.episodes.grid.resampling import Resampler
from tensormill.episodes.grid.windows import NS_PER_S, UNLABELLED, count_points, count_windows, label_windows
from tensormill.episodes.progress import Progress
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.model import LONGEST_S, Spec
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams.collecting import Collected, collect
from tensormill.episodes.streams.label_tables import ALWAYS, Label
from tensormill.episodes.streams.samples import Samples

_MOST_POINTS = 2**32
_SPARSE_POINTS, _POINTS_A_ROW = 10**7, 1000
"""Without max_duration_s, a grid this much larger than the rows that fill it is taken to come of a stray stamp."""


@dataclass(frozen=True)
class Series:
    """An episode on its grid. `values` is [points, channels], NaN where masked.

    `phases` is [changes, 2], `events` is [labels, 2] and `y` is [windows].
    `faults` maps each reason that makes the episode degraded, in sorted order, to what was found. `warnings` are of
    the same form, and leave its status alone.
    """

    t0_ns: int
    values: NDArray[np.float32]
    phases: NDArray[np.int64]
    events: NDArray[np.int64]
    y: NDArray[np.int64]
    faults: Mapping[str, str]
    warnings: Mapping[str, str]


def series_of(episode: Episode, spec: Spec, *, needs_labels: bool = True, progress: Progress | None = None) -> Series:
    """Raises `Rejected` with the first reason that applies."""
    faults: dict[str, str] = {}
    progress = progress or Progress(episode.episode_id)
    with timed("parse"):
        collected = collect(episode, spec, progress)
        streams = _present(collected.streams, spec, faults)
        timeline = _timeline(episode, spec, collected, faults, needed=needs_labels and spec.labelling.required)
    spans = {name: (samples.first_ns, samples.last_ns) for name, samples in streams.items()}
    span = min(first for first, _ in spans.values()), max(last for _, last in spans.values())
    if spec.labelling.from_start:
        timeline = timeline.counted_from(span[0])
    clocks = disagreeing_streams({name: one for name, one in spans.items() if spec.streams[name].required})
    points = _count_points(span, sum(samples.rows for samples in streams.values()), spec, disagreeing_streams(spans))
    with timed("resample"):
        resampler = Resampler(streams, spec, span[0], points)
        values = resampler.run(progress)
    for name, samples in collected.streams.items():
        faults = {k: v for k, v in samples.faults.items() if not _is_absent_label(k, name, spec, samples)} | faults
    phases = timeline.phases(span[0], spec)
    y = label_windows(phases, np.arange(count_windows(points, spec.windowing)), spec.windowing)
    if (unlabelled := np.count_nonzero(y == UNLABELLED)) and (spec.classes or spec.version == 1):
        faults["unlabelled_windows"] = f"{unlabelled:,} of {len(y):,} windows have no label"
    clocks |= timeline.clock_fault(span)
    warnings = resampler.warnings
    if spec.version == 1:
        warnings |= {k: f"The clocks of {episode.episode_id} disagree: {found}." for k, found in clocks.items()}
    faults |= resampler.faults | (clocks if spec.version > 1 else {})
    return Series(span[0], values, phases, timeline.events(span[0], spec), y, dict(sorted(faults.items())), warnings)


def _present(streams: Mapping[str, Samples], spec: Spec, faults: dict[str, str]) -> dict[str, Samples]:
    """Those that have a good row."""
    present = {name: samples for name, samples in streams.items() if samples.rows}
    for name, samples in streams.items():
        if not samples.rows:
            if spec.streams[name].required or not (present or any(one.required for one in spec.streams.values())):
                raise Rejected(f"missing_stream:{name}", samples.why_none)
            faults[f"missing_stream:{name}"] = samples.why_none
    return present


def _is_absent_label(reason: str, name: str, spec: Spec, samples: Samples) -> bool:
    """A stream without its label column is an unlabelled recording, not a misread one."""
    return bool(samples.rows) and reason == f"missing_column:{spec.streams[name].label}"


def _timeline(episode: Episode, spec: Spec, collected: Collected, faults: dict[str, str], *, needed: bool) -> Timeline:
    labelling, labels = spec.labelling, collected.labels
    if labelling.from_path:
        return timeline_of([Label(ALWAYS, None, episode.parts[labelling.from_path])], spec.classes)
    if labelling.shared:
        if needed and not episode.labels and labelling.default == UNLABELLED:
            raise Rejected("missing_labels", f'{labelling.shared.file} has no row for "{episode.episode_id}"')
        return timeline_of(episode.labels, spec.classes)
    if spec.labels and labels:
        listed = collected.listed_labels
        if needed and not (labels.rows or listed or (listed is not None and labelling.default != UNLABELLED)):
            raise Rejected("missing_labels", labels.why_none)
        if absent := labels.faults.get(f"missing_column:{spec.labels.label}"):
            raise Rejected("missing_labels", absent)
        if listed is None:
            timeline = timeline_of_rows(labels.label_rows(), spec.classes, is_column=False)
        else:
            timeline = timeline_of(listed, spec.classes, blanks=bool(spec.labels.topic))
        faults |= labels.faults
        return timeline
    holders = (samples for samples in collected.streams.values() if samples.stream.label)
    return timeline_of_rows((rows for one in holders for rows in one.label_rows()), spec.classes, is_column=True)


def _count_points(span: Span, rows: int, spec: Spec, clocks: Mapping[str, str]) -> int:
    duration_ns, windowing = span[1] - span[0], spec.windowing
    found = f"its stamps span {duration_ns / NS_PER_S:,.10g} s"
    why = "".join(f"; {ranges}" for ranges in list(clocks.values())[:1])
    most_s = spec.max_duration_s or LONGEST_S
    if duration_ns > most_s * NS_PER_S:
        raise Rejected("too_long", f"{found}, and max_duration_s is {float(most_s):,.10g}{why}")
    points = count_points(duration_ns + spec.tolerance_ns, windowing.hz)
    if points > _MOST_POINTS:
        raise Rejected("too_long", f"{found}, which is {points:,} grid points, and the limit is {_MOST_POINTS:,}{why}")
    if spec.max_duration_s is None and points > max(_SPARSE_POINTS, _POINTS_A_ROW * rows):
        raise Rejected("too_long", f"{found}, with only {rows:,} rows{why}. If that is right, give a max_duration_s")
    if points < windowing.window_points:
        raise Rejected("too_short", f"{found}, and window_s is {float(windowing.window_points / windowing.hz):,.10g}")
    return points
