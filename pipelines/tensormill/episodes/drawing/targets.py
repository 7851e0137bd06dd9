"""Windows with the targets that follow them, where the exports were asked for targets."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from tensormill import Refused, toolkit
from tensormill.episodes.drawing.stretches import spans, time_axis, trace_row
from tensormill.toolkit import card, colour, number, shown, tag

_WINDOWS = 2
_WINDOW_OPTIONS = ("window_s", "stride_s", "horizon_s", "around")


def target_cards(sample: "toolkit.Sample") -> Iterator[str]:
    from tensormill.episodes.dataset import Windows

    stored, settings = sample.dataset.stored, sample.settings
    if not (targets := settings.get("targets")):
        return
    with contextlib.suppress(Refused):
        options: dict[str, Any] = {name: settings.get(name) for name in _WINDOW_OPTIONS}
        dataset = Windows(
            stored,
            ["X", "mask", "target", "target_mask", "t_center", "__item__"],
            only_channels=targets,
            targets=targets,
            **options,
        )
        for place in range(min(_WINDOWS, len(dataset))):
            yield _card(dataset, (2 * place + 1) * len(dataset) // (2 * min(_WINDOWS, len(dataset))))


def _card(dataset: "toolkit.Dataset", place: int) -> str:
    row, info = dataset[place], dataset.info
    length, horizon, step_s = info["window_points"], info["horizon_points"], float(1 / Fraction(info["hz"]))
    valid = np.hstack([row["mask"], row["target_mask"]])
    values = np.where(valid, np.hstack([row["X"], row["target"]]), np.nan)
    band = [spans(np.arange(length + horizon) >= length, f"band {colour(1)}")]
    rows = [
        trace_row(name, own, ~mask, band) for name, own, mask in zip(info["target_names"], values, valid, strict=True)
    ]
    start_s = row["t_center"] - length * step_s / 2
    axis = [tag("span"), time_axis(start_s, start_s + (length + horizon) * step_s), tag("span")]
    legend = [tag("span", "target", cls=colour(1)), *[tag("span", "masked", cls="masked")] * (not valid.all())]
    return card(
        f"Targets in {shown(row['__item__'])}",
        tag("div", legend, cls="legend"),
        tag("div", rows, axis, cls="traces"),
        note=f"a window of {number(length * step_s)} s, and the {number(horizon * step_s)} s after it",
    )
