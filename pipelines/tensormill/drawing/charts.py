"""Bars, histograms, lines and dots. Each stretches to its box, and takes its colours from the style sheet."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.drawing.markup import Html, clipped, percent, tag

COLOURS = 8
_BINS, _LINE_STEPS = 32, 1000


class Bar(NamedTuple):
    name: str
    amount: float
    text: str
    colour: str = "c0"


def colour(place: int) -> str:
    """The CSS class that sets `--c` to a class's colour."""
    return f"c{place % COLOURS}"


def bars(entries: Sequence[tuple[str, float, str, str]], total: float | None = None) -> Html:
    """A bar for each (name, amount, text, colour), with its share of `total`, which is their sum by default."""
    rows = [Bar(*entry) for entry in entries]
    total = (sum(row.amount for row in rows) if total is None else total) or 1
    longest = max((row.amount for row in rows), default=0) or 1
    cells = (
        (
            tag("span", clipped(row.name), cls="name", title=clipped(row.name, 400)),
            tag("span", tag("i", cls=row.colour, style=f"width:{100 * row.amount / longest:.1f}%"), cls="track"),
            tag("span", row.text, cls="amount"),
            tag("span", percent(row.amount / total), cls="amount note"),
        )
        for row in rows
    )
    return tag("div", cells, cls="bars")


def stretched(width: float, height: float, *shapes: Any, cls: str) -> Html:
    """An SVG picture whose coordinates span this width and height, whatever the size of its box."""
    return tag("svg", *shapes, viewBox=f"0 0 {width} {height}", preserveAspectRatio="none", cls=cls)


def histogram_of(values: NDArray[Any]) -> list[int]:
    """Counts of finite values, from the least to the greatest. Integers get bins of equally many."""
    if not values.size:
        return []
    if values.dtype.kind in "biu" and int(values.max()) - int(values.min()) < 2**31:
        steps = values.astype(np.int64) - values.min().astype(np.int64)
        return list(np.bincount(steps // (int(steps.max()) // _BINS + 1)).tolist())
    return list(np.bincount(np.minimum((unit_range(values) * _BINS).astype(int), _BINS - 1), minlength=_BINS).tolist())


def histogram(counts: Sequence[int]) -> Html:
    """A bin that holds anything is visible, however tall the others are."""
    tallest, width = max(counts, default=0), 0.85 if len(counts) > 8 else 0.5
    steps = (
        f"M{place + (1 - width) / 2:.2f} 100v-{max(2.5, 100 * count / tallest):.0f}h{width}V100z"
        for place, count in enumerate(counts)
        if count
    )
    spare = max(0, 3 - len(counts))
    shape = tag("path", d="".join(steps), transform=f"translate({spare / 2})")
    return stretched(len(counts) + spare, 100, shape, cls="histogram")


def line(values: NDArray[Any]) -> Html:
    """A path in a box [0, len(values)] by [0, 100], broken at NaN. A long one keeps each stretch's extremes."""
    xs, ys = np.arange(len(values)) + 0.5, 92 - 84 * unit_range(values)
    if len(values) > 2 * _LINE_STEPS:
        starts = np.linspace(0, len(values), _LINE_STEPS, endpoint=False).astype(int)
        xs, ys = xs[starts].repeat(2), np.stack([np.fmin.reduceat(ys, starts), np.fmax.reduceat(ys, starts)], 1).ravel()
    drawn = ~np.isnan(ys)
    joins = np.append(False, drawn)[:-1]
    points = zip(xs[drawn].tolist(), ys[drawn].tolist(), joins[drawn].tolist(), strict=True)
    steps = (f" {x:.1f},{y:.0f}" if joined else f"M{x:.1f},{y:.0f} {x:.1f},{y:.0f}" for x, y, joined in points)
    return tag("path", d="".join(steps), cls="line")


def dots(xs: NDArray[Any], ys: NDArray[Any]) -> Html:
    """A scatter plot that fills its box. Points with a NaN are left out."""
    points = zip((3 + 94 * unit_range(xs)).tolist(), (96 - 92 * unit_range(ys)).tolist(), strict=True)
    steps = (f"M{x:.1f} {y:.1f}h0" for x, y in points if x == x and y == y)
    return stretched(100, 100, tag("path", d="".join(steps)), cls="dots")


def unit_range(values: NDArray[Any]) -> NDArray[np.float64]:
    """Scaled to [0, 1]. A constant is 0.5, and what is not finite is NaN."""
    halves = np.asarray(values, np.float64) / 2  # so that no difference overflows
    halves[~np.isfinite(halves)] = np.nan
    low, high = np.fmin.reduce(halves, None, initial=np.inf), np.fmax.reduce(halves, None, initial=-np.inf)
    scaled: NDArray[np.float64] = (halves - low) / (high - low) if high > low else halves * 0 + 0.5
    return scaled
