"""A dataset of episodes, read as windows. Each grid point is stored once, and windows are cut as they are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Field, Refused
from tensormill.episodes.grid.windows import Windowing, centres_s, count_windows, label_windows, windowing_of
from tensormill.toolkit import Dataset, StoredDataset, offsets_of

Indices = NDArray[np.int64]


class Windows(Dataset):
    """Rows with X and mask [channels, window_points], y and t_center, as in an npz, and their episode's columns."""

    def __init__(
        self,
        stored: StoredDataset,
        columns: Sequence[str] | None = None,
        window_s: float | str | None = None,
        stride_s: float | str | None = None,
    ) -> None:
        built = windowing_of(stored.info)
        self._windowing = replace(
            built,
            window_points=built.window_points if window_s is None else _points("window_s", window_s, built.hz),
            stride_points=built.stride_points if stride_s is None else _points("stride_s", stride_s, built.hz),
        )
        # The rows of a mixed dataset may have been cut in more than one way.
        self._as_stored = self._windowing == built and not stored.manifest.mixed
        super().__init__(stored, columns)

    @property
    def info(self) -> dict[str, Any]:
        points = {"window_points": self._windowing.window_points, "stride_points": self._windowing.stride_points}
        return self.stored.info | points | {"masks": {"X": "mask"}, "channel_axes": {"X": 0, "mask": 0}}

    def _offered(self) -> Mapping[str, Field]:
        shape = (len(self.stored.info["channel_names"]), self._windowing.window_points)
        rest = {name: field for name, field in self.stored.schema.items() if name not in ("series", "phases")}
        return {"X": Field("float32", shape), "mask": Field("bool", shape), **rest}

    def _count(self) -> int:
        return len(self.stored) if self._as_stored else int(_episodes(self.stored, self._windowing).starts[-1])

    def _gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        skips = np.zeros(len(rows), np.int64)
        if not self._as_stored:
            rows, windows = _episodes(self.stored, self._windowing).locate(rows)
            skips = windows * self._windowing.stride_points
            found = {"window": windows, "t_center": centres_s(windows, self._windowing)}
            if "y" in names:
                found["y"] = self._labels(rows, windows)
        if "X" in names or "mask" in names:
            found |= self._values(rows, skips)
        found |= self._gatherer.gather(rows, [name for name in names if name not in found])
        return {name: found[name] for name in names}

    def _values(self, rows: Indices, skips: Indices) -> Mapping[str, NDArray[Any]]:
        points = self._windowing.window_points
        values = np.empty((len(rows), *self.stored.schema["series"].tail, points), np.float32)
        for window, run in zip(values, self._gatherer.runs("series", rows, skips, points), strict=True):
            window[...] = run.T
        mask = values == values
        bits = values.view(np.int32)
        bits *= mask  # turns NaN into 0.0 without a branch, so scattered gaps cost nothing extra
        return {"X": values, "mask": mask}

    def _labels(self, first_rows: Indices, windows: Indices) -> Indices:
        labels = np.empty(len(windows), np.int64)
        phases = self._gatherer.gather(first_rows, ["phases"])["phases"]
        order = first_rows.argsort(kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(first_rows[order], prepend=-1)))[1:]:  # an episode each
            labels[places] = label_windows(phases[places[0]], windows[places], self._windowing)
        return labels


@dataclass(frozen=True)
class _Episodes:
    first_rows: Indices  # [episodes], among the stored rows
    starts: Indices  # [episodes + 1]: how many windows come before each

    def locate(self, rows: Indices) -> tuple[Indices, Indices]:
        """The first stored row of each window's episode, and the window's number in that episode."""
        episodes = self.starts.searchsorted(rows, "right") - 1
        return self.first_rows[episodes], rows - self.starts[episodes]


@lru_cache(maxsize=8)
def _episodes(stored: StoredDataset, windowing: Windowing) -> _Episodes:
    """Made once a process and not pickled, since it grows with the dataset."""
    first_rows, counts = [np.empty(0, np.int64)], []
    for start, stop in stored.ranges():
        gatherer, rows = Dataset(stored)._gatherer, np.arange(start, stop)
        firsts = np.flatnonzero(gatherer.gather(rows, ["window"])["window"] == 0)
        first_rows.append(firsts + start)
        points = np.add.reduceat(gatherer.lengths("series", rows), firsts)
        counts += [count_windows(count, windowing) for count in points.tolist()]
    return _Episodes(np.concatenate(first_rows), offsets_of(counts))


def _points(name: str, seconds: float | str, hz: Fraction) -> int:
    try:
        points = Fraction(str(seconds)) * hz
    except (ValueError, ZeroDivisionError):
        raise Refused(f"{name} must be a number of seconds, not {seconds!r}") from None
    if points.denominator != 1 or not 0 < points < 2**53:
        raise Refused(f"{name}={seconds} is {points} grid points at {hz} Hz. Give a positive multiple of {1 / hz} s.")
    return int(points)
