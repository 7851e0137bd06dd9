"""Rows of any dataset: a picture for each array whose shape suggests one, and the columns beside it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.schema import ITEM_COLUMN
from tensormill.drawing.charts import line, stretched
from tensormill.drawing.markup import Html, card, clipped, pairs, shown, tag
from tensormill.drawing.pictures import heat_map, thumbnail
from tensormill.drawing.sampling import Sample

_ROWS, _MOST_FIELDS, _LISTED_VALUES = 6, 16, 8


def draw(sample: Sample) -> Iterator[Html]:
    rows = {place: sample.row(place) for place in sample.spread(_ROWS)}
    for name, field in sample.dataset.schema.items():
        having = [row for row in rows.values() if len(field.shape) == 2 and row[name] is not None]
        if field.varies_within and len({len(row[name]) for row in having}) == 1:
            for row in having:  # Only the second axis varies, as in [bands, frames], so that is the one drawn across.
                row[name] = row[name].T
    yield tag("div", (_card(place, row) for place, row in rows.items()), cls="grid medium")


def picture(values: NDArray[Any]) -> Html:
    """An image for [channels, height, width] or [height, width, channels], a heat map for 2-D, a line for 1-D."""
    values = np.squeeze(np.abs(values) if values.dtype.kind == "c" else values)
    if values.size <= _LISTED_VALUES:
        return tag("span", shown(values.ravel().tolist()) or "empty")
    if values.ndim == 3 and min(values.shape[0], values.shape[2]) <= 4:
        return thumbnail(values if values.shape[0] <= 4 else values.transpose(2, 0, 1))
    if values.ndim == 1:
        return stretched(len(values), 100, line(values), cls="curve")
    return heat_map(values.reshape(len(values), -1))


def _card(place: int, row: Mapping[str, Any]) -> Html:
    fields = (
        (name, picture(value) if isinstance(value, np.ndarray) else shown(value))
        for name, value in list(row.items())[:_MOST_FIELDS]
        if name != ITEM_COLUMN
    )
    return card(clipped(row[ITEM_COLUMN]), pairs(fields), note=f"row {place:,}")
