"""A dataset of episodes, read as windows. Each grid point is stored once, and windows are cut as they are read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tensormill import Field, Refused
from tensormill.episodes import time_splits
from tensormill.episodes.grid.windows import count_windows, windowing_of
from tensormill.episodes.schema import PER_EPISODE
from tensormill.episodes.view import Indices, Seconds, View, events_field, names_in, split_mask, view_of
from tensormill.toolkit import Dataset, StoredDataset, offsets_of

_BY_TIME = "time"


class Windows(Dataset):
    """Rows with X and mask [channels, window_points], y and t_center, as in an npz, and their episode's columns.

    With `targets`, rows also have `target` and `target_mask`, [targets, horizon points].
    """

    def __init__(
        self,
        stored: StoredDataset,
        columns: Sequence[str] | None = None,
        window_s: Seconds | None = None,
        stride_s: Seconds | None = None,
        *,
        label_rule: str = "centre",
        only_channels: Sequence[str] | None = None,
        targets: Sequence[str] | None = None,
        horizon_s: Seconds | None = None,
        around: str | None = None,
    ) -> None:
        self._cut = view_of(stored.info, window_s, stride_s, label_rule, only_channels, targets, horizon_s, around)
        is_as_built = self._cut == View(windowing_of(stored.info), channels=self._cut.channels)
        # The rows of a mixed dataset may have been cut in more than one way.
        self._as_stored = is_as_built and not stored.manifest.mixed
        super().__init__(stored, columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled only the windowing."""
        super().__setstate__(state if "_cut" in state else state | {"_cut": View(state["_windowing"])})

    @property
    def info(self) -> dict[str, Any]:
        """The stored info, with the window, stride, channels and targets of this view."""
        cut = self._cut
        masks = {"X": "mask", **({"target": "target_mask"} if cut.targets else {})}
        points = {"window_points": cut.windowing.window_points, "stride_points": cut.windowing.stride_points}
        points |= {"horizon_points": cut.horizon_points} if cut.targets else {}
        axes = dict.fromkeys([*masks, *masks.values()], 0)
        return self.stored.info | points | names_in(cut, self.stored.info) | {"masks": masks, "channel_axes": axes}

    def split(
        self,
        fractions: Mapping[str, float] = time_splits.USUAL,
        *,
        by: str | None = None,
        seed: int = 0,
        gap_s: Seconds = 0,
    ) -> dict[str, Self]:
        """As `Dataset.split`. With by="time" each episode is cut in order, and the sides lie at least `gap_s` apart.

        A window is left out if it, or its horizon, would share a grid point with another side.
        """
        if self._is_by_time(by, gap_s):
            sides = time_splits.sides(self._spans(), fractions, self._gap_points(gap_s))
            return {name: self.where(side) for name, side in zip(fractions, sides, strict=True)}
        return super().split(fractions, by=by, seed=seed)

    def folds(self, k: int, *, by: str | None = None, seed: int = 0, gap_s: Seconds = 0) -> list[tuple[Self, Self]]:
        """As `Dataset.folds`. With by="time", each test side is one of k equal stretches of every episode."""
        if self._is_by_time(by, gap_s):
            pairs = time_splits.folds(self._spans(), k, self._gap_points(gap_s))
            return [(self.where(train), self.where(test)) for train, test in pairs]
        return super().folds(k, by=by, seed=seed)

    def _is_by_time(self, by: str | None, gap_s: Seconds) -> bool:
        if gap_s and by != _BY_TIME:
            raise Refused('gap_s is the time between the sides of a split, so it needs by="time".')
        return by == _BY_TIME

    def _gap_points(self, gap_s: Seconds) -> int:
        try:
            if (seconds := Fraction(str(gap_s))) >= 0:
                return math.ceil(seconds * self._cut.windowing.hz)
        except (ValueError, ZeroDivisionError):
            pass
        raise Refused(f"gap_s must be a number of seconds, at least 0, not {gap_s!r}")

    def _spans(self) -> time_splits.Spans:
        index = _index(self.stored, self._cut)
        episodes, _, starts = index.locate(self._selection.at(np.arange(len(self))))
        stops = starts + self._cut.windowing.window_points + self._cut.horizon_points
        return time_splits.Spans(episodes, np.maximum(starts, 0), np.minimum(stops, index.points[episodes]))

    def _offered(self) -> Mapping[str, Field]:
        cut = self._cut
        shape = (len(names_in(cut, self.stored.info)["channel_names"]), cut.windowing.window_points)
        fields = {"X": Field("float32", shape), "mask": Field("bool", shape)}
        if cut.targets:
            shape = (len(cut.targets), cut.horizon_points)
            fields |= {"target": Field("float32", shape), "target_mask": Field("bool", shape)}
        fields |= {name: field for name, field in self.stored.schema.items() if name not in PER_EPISODE}
        return fields | ({"y": Field("int64", (cut.windowing.window_points,))} if cut.label_rule == "points" else {})

    def _count(self) -> int:
        return len(self.stored) if self._as_stored else int(_index(self.stored, self._cut).before[-1])

    def _gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        cut, length = self._cut, self._cut.windowing.window_points
        found: dict[str, Any] = {}
        starts, points = np.zeros(len(rows), np.int64), None
        if not self._as_stored:
            index = _index(self.stored, cut)
            episodes, windows, starts = index.locate(rows)
            found, points = {"window": windows, "t_center": cut.centres_s(starts)}, index.points[episodes]
            if "y" in names:
                own = index.classes if cut.label_rule == "centre" else None
                found["y"] = self._labels(index.first_rows[episodes], starts, points) if own is None else own[rows]
            rows = index.first_rows[episodes]
        if "X" in names or "mask" in names:
            limits = points if cut.around_labels else None
            found["X"], found["mask"] = split_mask(self._values(rows, starts, length, cut.channels, limits))
        if "target" in names or "target_mask" in names:
            values = self._values(rows, starts + length, cut.horizon_points, cut.targets, points)
            found["target"], found["target_mask"] = split_mask(values)
        found |= self._gatherer.gather(rows, [name for name in names if name not in found])
        return {name: found[name] for name in names}

    def _values(
        self, rows: Indices, starts: Indices, length: int, channels: tuple[int, ...] | None, points: Indices | None
    ) -> NDArray[np.float32]:
        """[rows, channels, length] from `starts` points after each row's own. `points` are where episodes end."""
        chosen = slice(None) if channels is None else np.array(channels)
        count = self.stored.schema["series"].tail[0] if channels is None else len(channels)
        values = np.empty((len(rows), count, length), np.float32)
        if points is None:
            for window, run in zip(values, self._gatherer.runs("series", rows, starts, length), strict=True):
                window[...] = run.T[chosen]
            return values
        firsts = starts.clip(0, points)
        skips, kept = (firsts - starts).clip(0).tolist(), ((starts + length).clip(0, points) - firsts).tolist()
        values.fill(np.nan)
        runs = self._gatherer.runs("series", rows, firsts, length)
        for window, run, skip, inside in zip(values, runs, skips, kept, strict=True):
            window[:, skip : skip + inside] = run[:inside].T[chosen]
        return values

    def _labels(self, first_rows: Indices, starts: Indices, points: Indices) -> Indices:
        labels = np.empty((len(starts), *[self._cut.windowing.window_points] * self._fields["y"].is_array), np.int64)
        episodes, order = np.unique(first_rows), first_rows.argsort(kind="stable")
        groups = np.split(order, first_rows[order].searchsorted(episodes))[1:]
        for places, phases in zip(groups, self._gatherer.gather(episodes, ["phases"])["phases"], strict=True):
            labels[places] = self._cut.labels(phases, starts[places], int(points[places[0]]))
        return labels


@dataclass(frozen=True)
class _Index:
    """Where each episode is stored, and its windows. `starts` and `classes` are [windows], if around labels."""

    first_rows: Indices  # [episodes], among the stored rows
    points: Indices  # [episodes]
    before: Indices  # [episodes + 1]: how many windows come before each
    stride_points: int
    starts: Indices | None
    classes: Indices | None

    def locate(self, rows: Indices) -> tuple[Indices, Indices, Indices]:
        """Each window's episode, its number in that episode, and its first grid point."""
        episodes = self.before.searchsorted(rows, "right") - 1
        windows = rows - self.before[episodes]
        return episodes, windows, windows * self.stride_points if self.starts is None else self.starts[rows]


@lru_cache(maxsize=8)
def _index(stored: StoredDataset, view: View) -> _Index:
    """Made once a process and not pickled, since it grows with the dataset."""
    none, field = np.empty(0, np.int64), events_field(stored.schema) if view.around_labels else None
    first_rows, points, counts, starts, classes = [none], [none], list[int](), [none], [none]
    for start, stop in stored.ranges():
        gatherer, rows = Dataset(stored)._gatherer, np.arange(start, stop)
        firsts = np.flatnonzero(gatherer.gather(rows, ["window"])["window"] == 0)
        first_rows.append(firsts + start)
        points.append(np.add.reduceat(gatherer.lengths("series", rows), firsts))
        if field is None:
            counts += [count_windows(count, view.windowing) for count in points[-1].tolist()]
            continue
        for count, events in zip(points[-1].tolist(), gatherer.gather(first_rows[-1], [field])[field], strict=True):
            own_starts, own_classes = view.windows_of(count, events)
            counts.append(len(own_starts))
            starts.append(own_starts)
            classes.append(none if own_classes is None else own_classes)
    around = (np.concatenate(starts), np.concatenate(classes)) if field else (None, None)
    stride = view.windowing.stride_points
    return _Index(np.concatenate(first_rows), np.concatenate(points), offsets_of(counts), stride, *around)
