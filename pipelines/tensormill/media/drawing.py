"""Thumbnails, spectrograms and waveforms, of as many different labels as fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensormill import toolkit
from tensormill.toolkit import Drawing, counted, heat_map, line, shown, stretched, tag, thumbnail

_IMAGES, _CLIPS = 21, 9


def _draw(sample: "toolkit.Sample") -> Iterator[str]:
    label, is_image = sample.label, sample.dataset.info["kind"] == "image"
    rows = map(sample.row, sample.varied(label, _IMAGES if is_image else _CLIPS))
    figures = (_image(row, label) if is_image else _clip(row, label, sample.dataset.info["features"]) for row in rows)
    yield tag("div", tag("div", figures, cls="grid narrow" if is_image else "grid medium"), cls="card")


def _image(row: Mapping[str, Any], label: str | None) -> str:
    return tag("figure", thumbnail(row["image"]), _caption(row, label))


def _clip(row: Mapping[str, Any], label: str | None, kind: str) -> str:
    features = row["features"][: row["length"]]
    if kind == "raw" or not features.size:
        drawn = stretched(features.size, 100, line(features.ravel()), cls="curve")
    else:
        drawn = heat_map(np.log(features + 1e-4) if kind == "stft" and features.min() >= 0 else features)
    length = counted(row["length"], "sample" if kind == "raw" else "frame")
    return tag("figure", drawn, _caption(row, label, f", {length} at {row['sample_rate']:,} Hz"))


def _caption(row: Mapping[str, Any], label: str | None, more: str = "") -> str:
    key = row["__item__"]
    name = tag("span", shown(key.rpartition("/")[2], 60), more, cls="note name", title=shown(key, 400))
    return tag("figcaption", tag("b", shown(row[label]), cls="name") if label else None, name)


DRAWING = Drawing(_draw, leave_out=("sample_rate",))
