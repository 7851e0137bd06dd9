"""The rows that a report looks at. Their number, and that of the parts they lie in, does not grow with the dataset."""

import copy
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill.dataset.schema import ITEM_COLUMN, Schema
from tensormill.training.dataset import Dataset
from tensormill.training.gather import rows_within
from tensormill.training.mapped_arrays import Indices

_LEAST_PARTS, _MOST_PARTS, _PARQUET_BYTES = 8, 64, 256 << 20
_COLUMN_ROWS, _ARRAY_ROWS, _BYTES = 50_000, 4000, 32 << 20


@dataclass(frozen=True)
class Sample:
    """Ascending row numbers: `many` for columns of numbers and labels, and `few` of those for everything else."""

    dataset: Dataset
    many: Indices
    few: Indices
    described: Schema  # the fields that are summed up

    def read(self, names: Sequence[str], rows: Indices) -> dict[str, Any]:
        """A batch of ascending rows. Each part is read by a copy, which forgets the rest of what it decoded."""
        picked = self.dataset.pick(names)
        by_part = np.split(rows, np.unique(rows.searchsorted(_edges(self.dataset))))
        batches = [copy.copy(picked)[some] for some in by_part if len(some)] or [picked[rows]]
        return {name: _joined([batch[name] for batch in batches]) for name in names}

    def column(self, name: str, rows: Indices) -> Any:
        return self.read([name], rows)[name]

    def row(self, number: int) -> dict[str, Any]:
        """With the key of its item."""
        return copy.copy(self.dataset.pick([*self.dataset.schema, ITEM_COLUMN]))[number]

    def varied(self, column: str | None, most: int) -> list[int]:
        """Some of `few`: one row for each value of the column, then a second one for each, and so on."""
        values = self.column(column, self.few).tolist() if column else [None] * len(self.few)
        seen: Counter[Any] = Counter()
        turns = {}
        for place in np.random.default_rng(0).permutation(len(values)).tolist():
            turns[int(self.few[place])] = seen[values[place]]
            seen[values[place]] += 1
        return sorted(sorted(turns, key=turns.__getitem__)[:most])

    def extent(self, rows: Indices) -> str:
        whole = len(self.dataset)
        return f"all {whole:,} rows" if len(rows) == whole else f"a sample of {len(rows):,} of the {whole:,} rows"


def sample_of(dataset: Dataset, left_out: Container[str] = ()) -> Sample:
    """The same rows each time, from parts that are spread evenly over the dataset."""
    rng, edges = np.random.default_rng(0), _edges(dataset)
    picked = spread(np.arange(len(edges) - 1), _most_parts(dataset))
    sizes = np.diff(edges)[picked]
    ends = np.cumsum(sizes)
    numbers = {name: field for name, field in dataset.schema.items() if not field.is_array and field.dtype != "string"}
    places = _some(rng, int(sizes.sum()), min(_COLUMN_ROWS, rows_within(_BYTES, dataset.stored, numbers)))
    many = places + (edges[picked + 1] - ends)[ends.searchsorted(places, "right")]
    few = many[_some(rng, len(many), min(_ARRAY_ROWS, rows_within(_BYTES, dataset.stored, dataset.schema)))]
    return Sample(dataset, many, few, {name: field for name, field in dataset.schema.items() if name not in left_out})


def spread(rows: Indices, most: int) -> Indices:
    """At most this many, evenly spaced."""
    return rows if len(rows) <= most else rows[(np.arange(most) * 2 + 1) * len(rows) // (2 * most)]


def _edges(dataset: Dataset) -> Indices:
    """Where each part starts, and the last one ends. Only roughly so, if rows are not read as they are stored."""
    stored = dataset.stored
    return np.round(stored.main.starts * (len(dataset) / max(1, len(stored)))).astype(np.int64)


def _most_parts(dataset: Dataset) -> int:
    """A part's columns can only be decoded whole, so fewer parts are read where those are large."""
    parts = dataset.stored.main.parts
    nbytes = sum(file.size for part in parts for path, file in part.files.items() if path.startswith("rows/"))
    return min(_MOST_PARTS, max(_LEAST_PARTS, _PARQUET_BYTES * len(parts) // max(1, nbytes)))


def _some(rng: np.random.Generator, count: int, most: int) -> Indices:
    return np.sort(rng.choice(count, min(count, most), replace=False))


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], list):
        return [row for piece in pieces for row in piece]
    return (np.ma if any(isinstance(piece, np.ma.MaskedArray) for piece in pieces) else np).concatenate(pieces)
