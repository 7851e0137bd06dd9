"""Outputs against the inputs that they follow most closely, and a few whole samples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import toolkit
from tensormill.simulate.parameters import DRAW_COLUMN, SAMPLE_COLUMN
from tensormill.toolkit import Drawing, card, dots, number, shown, table, tag

_PLOTS, _DOTS, _ROWS, _BINS = 12, 800, 4, 12


def _draw(sample: "toolkit.Sample") -> Iterator[str]:
    datasets, given = sample.dataset.info["datasets"], sample.dataset.info["inputs"]
    inputs = [name for dataset in datasets if dataset in given for name in datasets[dataset]]
    outputs = [name for dataset in datasets if dataset not in given for name in datasets[dataset]]
    outputs = [name for name in outputs if not sample.dataset.schema[name].is_array]
    batch = sample.read([SAMPLE_COLUMN, *inputs, *outputs], sample.few)
    if inputs and outputs:
        shares = explained_shares([batch[name] for name in inputs], [batch[name] for name in outputs])
        plots, dotted = [], sample.few.searchsorted(sample.spread(_DOTS))
        for place in np.sort(np.argsort(-shares.max(0), kind="stable")[:_PLOTS]):
            across, up = inputs[shares[:, place].argmax()], outputs[place]
            plots.append(_plot(across, batch[across][dotted], up, batch[up][dotted]))
        yield tag("p", "Outputs against the one input that explains the most of each.", cls="note")
        yield tag("div", plots, cls="grid plots")
    places = sample.few.searchsorted(sample.spread(_ROWS))
    rows = (
        [f"sample {batch[SAMPLE_COLUMN][at]:,}", *(number(batch[name][at]) for name in inputs + outputs)]
        for at in places
    )
    yield card("Whole samples", table(["", *inputs, *outputs], rows, cls="samples"), note="inputs, then outputs")


def explained_shares(inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
    """[inputs, outputs]: the share of an output's variance that lies between bins of an input.

    Unlike a correlation, it also finds a bowl or a wave.
    """
    centred = np.array([values / (np.abs(values).max() or 1) for values in outputs])
    centred -= centred.mean(1, keepdims=True)
    between = []
    for values in inputs:
        bins = np.sort(values).searchsorted(values) * min(_BINS, 1 + len(values) // 8) // len(values)
        members = (bins[:, None] == np.unique(bins)).astype(float)
        between.append(((centred @ members) ** 2 / members.sum(0)).sum(1))
    shares: NDArray[np.float64] = np.array(between) / np.maximum((centred**2).sum(1), np.finfo(float).tiny)
    return shares


def _plot(across: str, xs: NDArray[Any], up: str, ys: NDArray[Any]) -> str:
    ends = tag("span", number(xs.min())), tag("b", shown(across), cls="name"), tag("span", number(xs.max()))
    return card(
        tag("span", shown(up), cls="name"),
        dots(xs, ys),
        tag("div", ends, cls="axis"),
        note=f"{number(ys.min())} to {number(ys.max())}",
        cls="small",
    )


DRAWING = Drawing(_draw, leave_out=(SAMPLE_COLUMN, DRAW_COLUMN))
