"""Thumbnails, spectrograms and waveforms, of as many different labels as fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensormill.dataset.schema import ITEM_COLUMN
from tensormill.report.charts import line, stretched
from tensormill.report.classes import label_column
from tensormill.report.markup import Html, clipped, counted, shown, tag
from tensormill.report.pictures import heat_map, thumbnail
from tensormill.report.sampling import Sample

BOOKKEEPING = ("sample_rate",)

_IMAGES, _CLIPS = 21, 9


def draw(sample: Sample) -> Iterator[Html]:
    label, is_image = label_column(sample.dataset), sample.dataset.info["kind"] == "image"
    rows = map(sample.row, sample.varied(label, _IMAGES if is_image else _CLIPS))
    figures = (_image(row, label) if is_image else _clip(row, label, sample.dataset.info["features"]) for row in rows)
    yield tag("div", tag("div", figures, cls="grid narrow" if is_image else "grid medium"), cls="card")


def _image(row: Mapping[str, Any], label: str | None) -> Html:
    return tag("figure", thumbnail(row["image"]), _caption(row, label))


def _clip(row: Mapping[str, Any], label: str | None, kind: str) -> Html:
    features = row["features"][: row["length"]]
    if kind == "raw" or not features.size:
        drawn = stretched(features.size, 100, line(features.ravel()), cls="curve")
    else:
        drawn = heat_map(np.log(features + 1e-4) if kind == "stft" and features.min() >= 0 else features)
    length = counted(row["length"], "sample" if kind == "raw" else "frame")
    return tag("figure", drawn, _caption(row, label, f", {length} at {row['sample_rate']:,} Hz"))


def _caption(row: Mapping[str, Any], label: str | None, more: str = "") -> Html:
    key = row[ITEM_COLUMN]
    name = tag("span", clipped(key.rpartition("/")[2], 60), more, cls="note name", title=clipped(key, 400))
    return tag("figcaption", tag("b", shown(row[label]), cls="name") if label else None, name)
