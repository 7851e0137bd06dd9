"""Put an episode's channels on the grid, a block of points at a time, so that its length does not matter."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.grid import angles, filtering
from tensormill.episodes.grid.interpolation import METHODS, Times, Values
from tensormill.episodes.grid.windows import NS_PER_S, count_points, floored, snapped
from tensormill.episodes.progress import Progress
from tensormill.episodes.spec.model import Channel, Spec
from tensormill.episodes.streams.readings import Readings
from tensormill.episodes.streams.samples import Samples
from tensormill.toolkit import paged_array, release_pages

BLOCK_VALUES = 1 << 17
"""Few enough that a block and its working arrays stay in the processor's cache."""

HELD_VALUES = 16 << 20


class _Alike(NamedTuple):
    """Channels that are resampled together: their places in the spec, and the arguments of their method."""

    places: list[int]
    t: Times
    values: Values
    earlier: Times


class Resampler:
    """`faults` and `warnings` are complete once `run` has returned."""

    def __init__(self, streams: Mapping[str, Samples], spec: Spec, t0_ns: int, points: int) -> None:
        self._streams, self._spec, self._t0_ns, self._points = streams, spec, t0_ns, points
        self._last_counts = np.full(len(spec.channels), -np.inf)
        self.faults: dict[str, str] = {}
        self.warnings: dict[str, str] = {}

    def run(self, progress: Progress) -> NDArray[np.float32]:
        """[points, channels], NaN where masked. A large grid is a paged array."""
        spec, points = self._spec, self._points
        edges, shape, valid_counts = self._edges(), (points, len(spec.channels)), np.zeros(len(spec.channels), np.int64)
        values = (paged_array if math.prod(shape) > HELD_VALUES else np.empty)(shape, np.float32)
        for start, stop in pairwise(edges):
            block = self._block(floored(np.arange(start, stop + 1), NS_PER_S / spec.windowing.hz), is_first=not start)
            valid = np.isfinite(block)
            np.copyto(block, np.nan, where=~valid)  # One spelling of NaN, for overflows too, keeps the digest the same.
            valid_counts += [np.count_nonzero(flags) for flags in valid]
            if len(edges) == 2:  # The one block is the result, and needs no copy.
                values = block.T
            else:
                values[start:stop] = block.T
                release_pages(values)
            progress.note(f"{stop / points:.0%} of it is on the grid")
        fewest = math.ceil(spec.min_coverage * points)
        for channel, count in zip(spec.channels, valid_counts.tolist(), strict=True):
            if channel.stream in self._streams and count < fewest:
                self.faults[f"low_coverage:{channel.name}"] = f"{count:,} of {points:,} points are valid"
        return values

    def _edges(self) -> list[int]:
        """Grid points between which both the samples and the values fit in memory."""
        edges = set(range(0, self._points, max(1024, BLOCK_VALUES // max(2, len(self._spec.channels)))))
        largest = max(self._streams.values(), key=lambda samples: samples.rows * len(samples.stream.fields))
        for samples in self._streams.values():
            if 20 * samples.rows * len(samples.stream.fields) >= largest.rows * len(largest.stream.fields):
                edges |= {count_points(t_ns - self._t0_ns, self._spec.windowing.hz) for t_ns in samples.edges_ns}
        return [*sorted(edge for edge in edges if edge < self._points), self._points]

    def _block(self, grid: Times, *, is_first: bool) -> NDArray[np.float32]:
        """[channels, points] of all but the last of these grid points."""
        block = np.full((len(self._spec.channels), len(grid) - 1), np.nan, np.float32)
        for name, samples in self._streams.items():
            channels = {place: one for place, one in enumerate(self._spec.channels) if one.stream == name}
            margin_ns = max(map(self._reach_ns, channels.values()), default=0)
            readings = samples.between(self._t0_ns + int(grid[0]) - margin_ns, self._t0_ns + int(grid[-1]) + margin_ns)
            t = readings.t_ns - self._t0_ns
            with np.errstate(all="ignore"):
                for alike in _alike_channels(readings, samples.stream.fields, channels, t, grid, self._spec):
                    block[alike.places] = self._values(alike, grid)
                    if is_first:
                        self._warn_of_aliasing(channels[alike.places[0]], alike.t)
        return block

    def _reach_ns(self, channel: Channel) -> int:
        """How far from a grid point a sample can be that has a say in its value."""
        if channel.method == "resample":
            step_ns = math.ceil(NS_PER_S / self._spec.windowing.hz)
            return (filtering.REACH_STEPS + 2) * max(step_ns, channel.max_gap_ns)
        return channel.max_gap_ns + self._spec.tolerance_ns + 1

    def _values(self, alike: _Alike, grid: Times) -> Values:
        places, t, values, earlier = alike
        channel, own = self._spec.channels[places[0]], slice(earlier[0], earlier[-1])
        if channel.method == "counter" and own.start < own.stop:
            counts = values[:, own]
            falls = (counts[:, 1:] < counts[:, :-1]).any(axis=1) | (counts[:, 0] < self._last_counts[places])
            self._last_counts[places] = counts[:, -1]
            for place in np.compress(falls, places):
                self.faults[f"counter_reset:{self._spec.channels[place].name}"] = "the counter falls"

        def on_grid(samples: Values) -> Values:
            if channel.method == "resample":
                return filtering.resample(t, samples, grid, channel.max_gap_ns, self._spec.windowing.hz)
            given = samples[:, own] if channel.method == "mean" else samples
            return METHODS[channel.method](t, given, grid, earlier, channel.max_gap_ns)

        if channel.wrap is None or channel.method == "previous":
            return on_grid(values)
        if channel.method == "linear":
            return angles.shorter_way(t, values, grid, earlier, channel.max_gap_ns, channel.wrap)
        return angles.as_vectors(on_grid, values, channel.wrap)

    def _warn_of_aliasing(self, channel: Channel, t: Times) -> None:
        hz = float(self._spec.windowing.hz)
        if channel.method in ("linear", "previous") and len(t) > 2:
            steps_ns = np.diff(t[:64])
            rate_hz = NS_PER_S / np.partition(steps_ns, len(steps_ns) // 2)[len(steps_ns) // 2]
            if rate_hz > 2.02 * hz:
                self.warnings.setdefault(
                    f"aliasing:{channel.stream}",
                    f'Stream "{channel.stream}" is over twice as fast as the grid, so under interp "{channel.method}" '
                    f'a tone above {hz / 2:.4g} Hz in "{channel.name}" would pass for a slower one. '
                    'Interp "resample" filters it out first.',
                )


def _alike_channels(
    readings: Readings, fields: tuple[str, ...], channels: Mapping[int, Channel], exact: Times, grid: Times, spec: Spec
) -> Iterator[_Alike]:
    """The grid is searched once for a stream. Channels with gaps then subtract the rows that they lack."""
    near, has_sample = snapped(exact, spec.windowing.hz, spec.tolerance_ns), np.isfinite(readings.values)
    earlier, rows, groups = np.searchsorted(near, grid), {f: row for row, f in enumerate(fields)}, defaultdict(list)
    for place, channel in channels.items():
        flags = np.packbits(has_sample[rows[channel.field]]).tobytes()
        groups[channel.method, channel.max_gap_ns, channel.wrap, flags].append(place)
    for (method, *_), places in groups.items():
        chosen, t = [rows[channels[place].field] for place in places], exact if method == "resample" else near
        values, kept = readings.values[chosen], has_sample[chosen[0]]
        if len(gaps := np.flatnonzero(~kept)) == len(t):
            continue
        if not len(gaps):
            yield _Alike(places, t, values, earlier)
        else:
            gaps_before = np.repeat(np.arange(len(gaps) + 1), np.diff(np.concatenate([[-1], gaps, [len(t)]])))
            yield _Alike(places, t[kept], values.compress(kept, axis=1), earlier - gaps_before.take(earlier))
