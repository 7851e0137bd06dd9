"""The rows that a report looks at. Their number, and that of the parts they lie in, does not grow with the dataset."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill.dataset.gather import rows_within
from tensormill.dataset.mapped import Indices
from tensormill.dataset.reader import Dataset
from tensormill.dataset.schema import Schema

_MOST_STRETCHES, _COLUMN_ROWS, _ARRAY_ROWS, _ARRAY_BYTES = 64, 50_000, 4000, 32 << 20


@dataclass(frozen=True)
class Sample:
    """Ascending row numbers: `many` for cheap columns, and `few` of those for arrays and text."""

    dataset: Dataset
    many: Indices
    few: Indices
    described: Schema  # the fields that are summed up

    def column(self, name: str, rows: Indices) -> Any:
        return self.dataset.pick([name])[rows][name]

    def varied(self, column: str | None, most: int) -> list[int]:
        """Some of `few`: one row for each value of the column, then a second one for each, and so on."""
        rows = np.random.default_rng(0).permutation(self.few)
        seen: Counter[Any] = Counter()
        turns = []
        for value in self.column(column, rows).tolist() if column else [None] * len(rows):
            turns.append(seen[value])
            seen[value] += 1
        return sorted(rows[np.argsort(turns, kind="stable")[:most]].tolist())

    def extent(self, rows: Indices) -> str:
        whole = len(self.dataset)
        return f"all {whole:,} rows" if len(rows) == whole else f"a sample of {len(rows):,} of the {whole:,} rows"


def sample_of(dataset: Dataset, left_out: Container[str] = ()) -> Sample:
    """The same rows each time, from stretches about a part long that are spread evenly over the dataset."""
    rng = np.random.default_rng(0)
    edges = np.linspace(0, len(dataset), max(1, len(dataset.stored.ranges())) + 1).astype(np.int64)
    picked = spread(np.arange(len(edges) - 1), _MOST_STRETCHES)
    starts, sizes = edges[picked], np.diff(edges)[picked]
    places = _some(rng, int(sizes.sum()), _COLUMN_ROWS)
    owners = np.cumsum(sizes).searchsorted(places, "right")
    many = starts[owners] + places - (np.cumsum(sizes) - sizes)[owners]
    most = min(_ARRAY_ROWS, rows_within(_ARRAY_BYTES, dataset.stored, dataset.schema))
    described = {name: field for name, field in dataset.schema.items() if name not in left_out}
    return Sample(dataset, many, many[_some(rng, len(many), most)], described)


def spread(rows: Indices, most: int) -> Indices:
    """At most this many, evenly spaced."""
    return rows if len(rows) <= most else rows[(np.arange(most) * 2 + 1) * len(rows) // (2 * most)]


def _some(rng: np.random.Generator, count: int, most: int) -> Indices:
    return np.sort(rng.choice(count, min(count, most), replace=False))
