"""Validate an episode and put its channels on the grid, in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tensormill import timed
from tensormill.episodes.grid.interpolation import METHODS, Times, Values
from tensormill.episodes.grid.labels import class_indexes, phase_changes
from tensormill.episodes.grid.windows import NS_PER_S, UNLABELLED, count_points, count_windows, grid_ns, label_windows
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams.reading import read_stream
from tensormill.episodes.streams.readings import Readings


@dataclass(frozen=True)
class Series:
    """`values` is [points, channels], NaN where masked; `phases` is [changes, 2]; `y` is [windows].

    `faults` maps each reason that makes the episode degraded, in sorted order, to what was found.
    """

    t0_ns: int
    values: NDArray[np.float32]
    phases: NDArray[np.int64]
    y: NDArray[np.int64]
    faults: Mapping[str, str]


def series_of(episode: Episode, spec: Spec, *, needs_labels: bool = True) -> Series:
    """Raises `Rejected` with the first reason that applies."""
    faults: dict[str, str] = {}
    with timed("parse"):
        streams = _read_streams(episode, spec, faults)
        labels_ns, indexes = _read_labels(episode, spec, streams, faults, needed=needs_labels)
    t0_ns, points = _extent(streams, spec)
    with timed("resample"):
        values = _resample(streams, spec, t0_ns, points, faults)
    phases = phase_changes(labels_ns, indexes, t0_ns)
    y = label_windows(phases, np.arange(count_windows(points, spec.windowing)), spec.windowing)
    if unlabelled := np.count_nonzero(y == UNLABELLED):
        faults["unlabelled_windows"] = f"{unlabelled:,} of {len(y):,} windows have no label"
    return Series(t0_ns, values.T, phases, y, dict(sorted(faults.items())))


def _read_streams(episode: Episode, spec: Spec, faults: dict[str, str]) -> dict[str, Readings]:
    """Those that have a good row."""
    present = {}
    for name, stream in spec.streams.items():
        readings, why_none = read_stream(episode, stream, spec)
        faults |= readings.faults
        if len(readings):
            present[name] = readings
        elif stream.required:
            raise Rejected(f"missing_stream:{name}", why_none)
        else:
            faults[f"missing_stream:{name}"] = why_none
    return present


def _read_labels(
    episode: Episode, spec: Spec, streams: Mapping[str, Readings], faults: dict[str, str], *, needed: bool
) -> tuple[Times, NDArray[np.int64]]:
    """The stamps and the class indexes of the rows that may have a label."""
    if spec.labels:
        readings, why_none = read_stream(episode, spec.labels, spec)
        if needed and not len(readings):
            raise Rejected("missing_labels", why_none)
        if absent := readings.faults.get(f"missing_column:{spec.labels.label}"):
            raise Rejected("missing_labels", absent)
        faults |= readings.faults
        return readings.t_ns, class_indexes(readings, spec.classes, blanks=False)
    for name, readings in streams.items():
        if column := spec.streams[name].label:
            faults.pop(f"missing_column:{column}", None)  # an unlabelled recording, not a misread one
            return readings.t_ns, class_indexes(readings, spec.classes, blanks=True)
    return np.empty(0, np.int64), np.empty(0, np.int64)


def _extent(streams: Mapping[str, Readings], spec: Spec) -> tuple[int, int]:
    """t0 and the number of grid points."""
    t0_ns = min(int(readings.t_ns[0]) for readings in streams.values())
    duration_ns = max(int(readings.t_ns[-1]) for readings in streams.values()) - t0_ns
    span = f"its stamps span {duration_ns / NS_PER_S:,.10g} s"
    if duration_ns > spec.max_duration_s * NS_PER_S:
        raise Rejected("too_long", f"{span}, and max_duration_s is {float(spec.max_duration_s):,.10g}")
    points, windowing = count_points(duration_ns, spec.windowing.hz), spec.windowing
    if points < windowing.window_points:
        raise Rejected("too_short", f"{span}, and window_s is {float(windowing.window_points / windowing.hz):,.10g}")
    return t0_ns, points


def _resample(
    streams: Mapping[str, Readings], spec: Spec, t0_ns: int, points: int, faults: dict[str, str]
) -> NDArray[np.float32]:
    """[channels, points]."""
    grid = grid_ns(points + 1, spec.windowing.hz)
    series = np.full((len(spec.channels), points), np.nan, np.float32)
    with np.errstate(all="ignore"):
        for places, t, values, earlier in _alike_channels(streams, spec, t0_ns, grid):
            first = spec.channels[places[0]]
            series[places] = METHODS[first.method](t, values, grid, earlier, first.max_gap_ns)
            if first.method == "counter":
                for place in np.compress((values[:, 1:] < values[:, :-1]).any(axis=1), places):
                    faults[f"counter_reset:{spec.channels[place].name}"] = "the counter falls"
    valid = np.isfinite(series)
    np.copyto(series, np.nan, where=~valid)  # one spelling of NaN, for overflows too, keeps the digest the same
    fewest = -(-spec.min_coverage * points // 1)
    for channel, flags in zip(spec.channels, valid, strict=True):
        if channel.stream in streams and (count := np.count_nonzero(flags)) < fewest:
            faults[f"low_coverage:{channel.name}"] = f"{count:,} of {points:,} points are valid"
    return series


def _alike_channels(
    streams: Mapping[str, Readings], spec: Spec, t0_ns: int, grid: Times
) -> Iterator[tuple[list[int], Times, Values, Times]]:
    """For channels that are resampled alike: their places in the spec, and the arguments of their method.

    The grid is searched once for each stream. Channels with gaps then subtract the rows in which they have no sample.
    """
    for name, readings in streams.items():
        t, has_sample = readings.t_ns - t0_ns, np.isfinite(readings.values)
        earlier = np.searchsorted(t, grid)
        rows = {field: row for row, field in enumerate(spec.streams[name].fields)}
        groups = defaultdict(list)
        for place, channel in enumerate(spec.channels):
            if channel.stream == name:
                flags = np.packbits(has_sample[rows[channel.field]]).tobytes()
                groups[channel.method, channel.max_gap_ns, flags].append(place)
        for places in groups.values():
            chosen = [rows[spec.channels[place].field] for place in places]
            values, kept = readings.values[chosen], has_sample[chosen[0]]
            if not len(gaps := np.flatnonzero(~kept)):
                yield places, t, values, earlier
            elif len(gaps) < len(t):
                gaps_before = np.repeat(np.arange(len(gaps) + 1), np.diff(np.concatenate([[-1], gaps, [len(t)]])))
                yield places, t[kept], values.compress(kept, axis=1), earlier - gaps_before.take(earlier)
