"""A dataset's first rows as a small table, for notebooks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tensormill.text import html_table

if TYPE_CHECKING:
    from tensormill.training.dataset import Dataset

_ROWS, _FIELDS, _CHARACTERS = 5, 12, 48


def preview(dataset: "Dataset") -> str:
    fields = dict(list(dataset.schema.items())[:_FIELDS])
    shown = dataset.pick(list(fields))
    rows = [[str(place), *map(_cell, shown[place].values())] for place in range(min(_ROWS, len(dataset)))]
    caption = f"{len(dataset):,} rows in {dataset.stored.folder.parent}"
    if len(fields) < len(dataset.schema):
        caption += f"; the first {_FIELDS} of {len(dataset.schema):,} fields"
    headings = ["", *(f"{name}\n{_cell(field)}" for name, field in fields.items())]
    return html_table(caption, headings, rows + [["…"] * len(headings)] * (len(dataset) > _ROWS))


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        first = ", ".join(_cell(one.item()) for one in value.flat[:3]) + ", …" * (value.size > 3)
        return f"{'×'.join(map(str, value.shape))}: [{first}]"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value)[: 4 * _CHARACTERS].split())
    return text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 1] + "…"
