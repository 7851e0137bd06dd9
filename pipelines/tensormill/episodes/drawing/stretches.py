"""Stretches of episodes: their windows laid back on the time axis, with masks and labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import toolkit
from tensormill.toolkit import Dataset, card, colour, counted, line, number, shown, stretched, tag

_EPISODES, _FIRST_CHANNELS, _WINDOW_LENGTHS, _MOST_BYTES = 3, 12, 24, 16 << 20
_OTHER_POINTS, _NO_WINDOW = 50_000, -2
_UNITS_S = {"d": 86400, "h": 3600, "min": 60, "s": 1}


@dataclass(frozen=True)
class _Stretch:
    """`values` and `masked` are [channels, points]. `labels` is [points]: y of the window centred nearest."""

    start: int
    windows: int
    values: NDArray[np.float32]
    masked: NDArray[np.bool_]
    labels: NDArray[np.int64]


def stretch_cards(sample: "toolkit.Sample") -> Iterator[str]:
    keys = sample.column("__item__", sample.few)
    chosen: dict[str, int] = {}
    for place in _most_telling(sample):
        chosen.setdefault(keys[place], int(sample.few[place]))
        if len(chosen) == _EPISODES:
            break
    for place, (key, row) in enumerate(chosen.items()):
        yield _card(sample.dataset, key, _stretch_around(sample.dataset, row), has_all=not place)


def _most_telling(sample: "toolkit.Sample") -> list[int]:
    """Places in the sample: the window nearest to half masked, one of each class, then changes of class."""
    batch = sample.read(["mask", "y", "window"], sample.few)
    changes = (batch["window"] > 0) & (batch["y"] != sample.column("y", np.maximum(sample.few - 1, 0)))
    order = np.lexsort([np.random.default_rng(0).random(len(changes)), ~changes])
    gappy = order[np.abs(batch["mask"].mean((1, 2))[order] - 0.5).argmin()]
    _, firsts, counts = np.unique(batch["y"][order], return_index=True, return_counts=True)
    return [gappy, *order[firsts[counts.argsort()]], *order]


def _stretch_around(dataset: Dataset, row: int) -> _Stretch:
    length, stride = dataset.info["window_points"], dataset.info["stride_points"]
    window_bytes = 5 * length * len(dataset.info["channel_names"])  # X and mask
    most = max(1, min(_WINDOW_LENGTHS * length // stride, _MOST_BYTES // window_bytes))
    numbers = dataset.pick(["window"])
    first = row - numbers[row]["window"]
    ahead = numbers[row : row + most]["window"]
    stop = row + int(np.count_nonzero(ahead == ahead[0] + np.arange(len(ahead))))
    start = max(first, min(row - most // 2, stop - most))
    batch = dataset.pick(["X", "mask", "y"])[start : min(stop, start + most)]

    windows, channels, _ = batch["X"].shape
    points = (windows - 1) * stride + length
    values, masked = np.full((channels, points), np.nan, np.float32), np.zeros((channels, points), bool)
    covered = np.zeros(points, bool)
    for place in range(windows):
        at, mask = slice(place * stride, place * stride + length), batch["mask"][place]
        values[:, at], masked[:, at], covered[at] = np.where(mask, batch["X"][place], np.nan), ~mask, True
    nearest = np.clip(np.round((np.arange(points) - (length - 1) / 2) / stride), 0, windows - 1).astype(int)
    labels = np.where(covered, batch["y"][nearest], _NO_WINDOW)
    return _Stretch((start - first) * stride, windows, values, masked, labels)


def _card(dataset: Dataset, key: str, stretch: _Stretch, *, has_all: bool) -> str:
    """With `has_all`, the channels beyond the first few follow in a part that unfolds."""
    names, points, hz = dataset.info["channel_names"], len(stretch.labels), Fraction(dataset.info["hz"])
    classes = {y: colour(y) if y >= 0 else "grey" for y in np.unique(stretch.labels).tolist() if y != _NO_WINDOW}
    bands = [spans(stretch.labels == y, f"band {cls}") for y, cls in classes.items()]
    order = np.argsort(~stretch.masked.any(1), kind="stable")  # Those with gaps are shown first.
    first, rest = np.sort(order[:_FIRST_CHANNELS]), np.sort(order[_FIRST_CHANNELS:]) if has_all else ()
    axis = [tag("span"), time_axis(float(stretch.start / hz), float((stretch.start + points) / hz)), tag("span")]
    rows: list[Any] = [tag("span", "y", cls="note"), stretched(points, 100, bands, cls="labels"), tag("span")]
    rows += [trace_row(names[place], stretch.values[place], stretch.masked[place], bands) for place in first]
    others = None
    if len(rest):
        step = math.ceil(points * len(rest) / _OTHER_POINTS)
        thinned = [trace_row(names[p], *_thinned(stretch.values[p], stretch.masked[p], step), []) for p in rest]
        others = tag(
            "details",
            tag("summary", f"The other {counted(len(rest), 'channel')}"),
            tag("div", thinned, axis, cls="traces"),
        )
    legend = [tag("span", shown(class_name(dataset, y)), cls=cls) for y, cls in classes.items()]
    legend += [tag("span", "masked", cls="masked")] * bool(stretch.masked.any())
    note = f"{counted(stretch.windows, 'window')} of {number(float(dataset.info['window_points'] / hz))} s"
    if len(first) + len(rest) < len(names):
        note += f", {len(first)} of {len(names):,} channels"
    return card(shown(key), tag("div", legend, cls="legend"), tag("div", rows, axis, cls="traces"), others, note=note)


def trace_row(name: str, values: NDArray[Any], masked: NDArray[np.bool_], bands: Sequence[str | None]) -> list[str]:
    """A channel's whole name, its line over the `bands`, and its range."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return [
        tag("span", shown(name, 400), cls="name", style="white-space:normal;overflow-wrap:anywhere"),
        stretched(len(values), 100, bands, spans(masked, "masked"), line(values), cls="trace"),
        tag("span", f"{number(low)} to {number(high)}" if low < high else number(low), cls="amount note"),
    ]


def _thinned(values: NDArray[Any], masked: NDArray[np.bool_], step: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The least and the greatest of each two steps, which keeps the page small."""
    if step < 2:
        return values, masked
    starts = np.arange(0, len(values), 2 * step)
    extremes = np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)], axis=1)
    return extremes.ravel(), np.logical_or.reduceat(masked, starts).repeat(2)


def time_axis(start_s: float, stop_s: float) -> str:
    unit = next((unit for unit, size in _UNITS_S.items() if stop_s - start_s >= 4 * size), "s")
    return _ticks(start_s / _UNITS_S[unit], stop_s / _UNITS_S[unit], unit)


def spans(flags: NDArray[np.bool_], cls: str) -> str | None:
    """Full-height bands over the places that are True, in the box of `line`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return (
        tag("path", d="".join(f"M{start} 0H{stop}V100H{start}z" for start, stop in edges), cls=cls) if edges else None
    )


def _ticks(start: float, stop: float, unit: str) -> str:
    """Round numbers along an axis."""
    power = 10.0 ** math.floor(math.log10((stop - start) / 7))
    step = next(power * digit for digit in (1, 2, 5, 10) if (stop - start) / (power * digit) <= 7.5)
    marks = (step * count for count in range(math.ceil(start / step), math.floor(stop / step) + 1))
    labels = (tag("span", f"{at:,g} {unit}", style=f"left:{100 * (at - start) / (stop - start):.1f}%") for at in marks)
    return tag("div", labels, cls="axis ticks")


def class_name(dataset: Dataset, y: int) -> str:
    names = dataset.info["classes"]
    return (str(names[y] if y < len(names) else y) if y >= 0 else "") or "unlabelled"
