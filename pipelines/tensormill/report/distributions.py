"""How the numbers of each field are spread, channel by channel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.drawing.charts import histogram, histogram_of
from tensormill.drawing.markup import Html, card, clipped, number, percent, tag
from tensormill.drawing.sampling import Sample
from tensormill.training.channels import Layout, by_channel, layout_of
from tensormill.training.statistics import Statistics, batch_statistics

_MOST_UNNAMED_CHANNELS, _MOST_CARDS, _HISTOGRAM_VALUES = 8, 160, 200_000
_LONG_TAIL = 100  # times the median


@dataclass(frozen=True)
class Measured:
    """One field. `statistics` has an entry for each of `channels`, or plain numbers if there are none."""

    name: str
    channels: list[str]
    statistics: Statistics
    cards: list[Html]


def measure(sample: Sample, *, without: Sequence[str]) -> list[Measured]:
    """Every described field of real numbers, but for masks."""
    names = [name for name, field in sample.described.items() if name not in without and 0 not in field.shape]
    layouts = [layout_of(sample.dataset, name) for name in names]
    masks = {layout.mask for layout in layouts}
    wanted = [one for one in layouts if one.is_real and not (one.field.is_array and one.name in masks)]
    columns = sample.read([name for one in wanted if not one.field.is_array for name in one.reads], sample.many)
    names = sample.dataset.info.get("channel_names") or []
    return [
        _measured(sample.read(one.reads, sample.few) if one.field.is_array else columns, one, names) for one in wanted
    ]


def distribution_cards(sample: Sample, fields: Sequence[Measured]) -> list[Html]:
    cards = [one for field in fields for one in field.cards]
    note = f"Of {sample.extent(sample.many)}."
    if len(sample.few) < len(sample.many) and any(sample.described[field.name].is_array for field in fields):
        note += f" For arrays, {len(sample.few):,} of those."
    if len(cards) > _MOST_CARDS:
        note += f" The first {_MOST_CARDS} of {len(cards):,} are drawn."
    return [tag("p", note, cls="note"), tag("div", cards[:_MOST_CARDS], cls="grid")]


def _measured(batch: dict[str, Any], layout: Layout, names: Sequence[str]) -> Measured:
    statistics = batch_statistics(batch, layout)
    count = 0 if layout.axis is None else len(statistics.count)
    named = len(names) == count
    channels = list(map(str, names)) if named else [f"{layout.name}[{place}]" for place in range(count)]
    if count and (named or count <= _MOST_UNNAMED_CHANNELS):
        titles, summary = channels, statistics
    else:
        layout = replace(layout, axis=None)
        titles, summary = [layout.name], batch_statistics(batch, layout) if count else statistics
    drawn = enumerate(zip(titles, _valid_values(batch, layout), strict=True))
    cards = [_card(title, values, summary, place) for place, (title, values) in drawn]
    return Measured(layout.name, channels, statistics, cards)


def _valid_values(batch: dict[str, Any], layout: Layout) -> Iterator[NDArray[Any]]:
    values, valid = by_channel(batch, layout)
    for place, channel in enumerate(values):
        kept = channel[np.isfinite(channel) if valid is None else np.isfinite(channel) & valid[place]]
        if len(kept) > _HISTOGRAM_VALUES:  # the extremes stay, since the axis is labelled with them
            kept = np.append(np.random.default_rng(0).choice(kept, _HISTOGRAM_VALUES), [kept.min(), kept.max()])
        yield kept


def _card(title: str, values: NDArray[Any], summary: Statistics, place: int) -> Html:
    measures = (summary.missing, summary.mean, summary.std, summary.min, summary.max)
    missing, mean, std, low, high = (float(np.atleast_1d(measure)[place]) for measure in measures)
    long_tailed = low > 0 and high > _LONG_TAIL * np.median(values)
    return card(
        tag("span", clipped(title, 400), cls="name", style="white-space:normal;overflow-wrap:anywhere"),
        histogram(histogram_of(np.log(values, dtype=float) if long_tailed else values)),
        tag(
            "div", tag("span", number(low)), "log scale" if long_tailed else None, tag("span", number(high)), cls="axis"
        ),
        tag("p", f"mean {number(mean)}, std {number(std)}", cls="note"),
        note=f"{percent(missing)} missing" if missing else None,
        cls="small",
    )
