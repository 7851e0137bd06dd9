"""The rows that a report looks at. Their number does not grow with the dataset, and they do not depend on its parts."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill.dataset.schema import ITEM_COLUMN, Schema
from tensormill.training.dataset import Dataset
from tensormill.training.gather import rows_within
from tensormill.training.mapped_arrays import Indices

_USUAL_LABELS = ("y", "label", "tier")
_RANGES, _RANGE_ROWS, _RANGE_BYTES = 32, 8192, 64 << 20
_COLUMN_ROWS, _ARRAY_ROWS, _BYTES = 50_000, 4000, 32 << 20


@dataclass(frozen=True)
class Sample:
    """Ascending row numbers: `many` for columns of numbers and labels, and `few` of those for everything else."""

    dataset: Dataset
    many: Indices
    few: Indices
    described: Schema  # the fields that are summed up
    settings: Mapping[str, Any] = dataclasses.field(
        default_factory=dict
    )  # the build's, and those that `export` was given since

    @property
    def label(self) -> str | None:
        """The name of the column that holds the rows' labels, if there is one."""
        for name in (self.dataset.info.get("label"), *_USUAL_LABELS):
            field = self.dataset.schema.get(name) if isinstance(name, str) else None
            if field and not field.is_array and field.dtype.startswith(("bool", "int", "uint", "string")):
                return name
        return None

    def read(self, names: Sequence[str], rows: Indices) -> dict[str, Any]:
        """A batch of ascending rows. Each part is read by a copy, which forgets the rest of what it decoded."""
        picked = self.dataset.pick(names)
        by_part = np.split(rows, np.unique(rows.searchsorted(_edges(self.dataset))))
        batches = [copy.copy(picked)[some] for some in by_part if len(some)] or [picked[rows]]
        return {name: _joined([batch[name] for batch in batches]) for name in names}

    def column(self, name: str, rows: Indices) -> Any:
        """The values of one field in these rows."""
        return self.read([name], rows)[name]

    def row(self, number: int) -> dict[str, Any]:
        """With the key of its item."""
        return copy.copy(self.dataset.pick([*self.dataset.schema, ITEM_COLUMN]))[number]

    def spread(self, most: int) -> Indices:
        """At most this many of `few`, evenly spaced."""
        count = len(self.few)
        return self.few if count <= most else self.few[(np.arange(most) * 2 + 1) * count // (2 * most)]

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
        """Says how much of the dataset these rows are, such as "a sample of 500 of the 9,000 rows"."""
        whole = len(self.dataset)
        return f"all {whole:,} rows" if len(rows) == whole else f"a sample of {len(rows):,} of the {whole:,} rows"


def sample_of(dataset: Dataset, left_out: Container[str] = ()) -> Sample:
    """Pick rows at random, but the same ones each time, wherever the dataset's parts end."""
    rng, candidates = np.random.default_rng(0), _candidates(dataset)
    numbers = {name: field for name, field in dataset.schema.items() if not field.is_array and field.dtype != "string"}
    many = candidates[
        _some(rng, len(candidates), min(_COLUMN_ROWS, rows_within(_BYTES, dataset._stored_with, numbers)))
    ]
    few = many[_some(rng, len(many), min(_ARRAY_ROWS, rows_within(_BYTES, dataset._stored_with, dataset.schema)))]
    return Sample(dataset, many, few, {name: field for name, field in dataset.schema.items() if name not in left_out})


def _candidates(dataset: Dataset) -> Indices:
    """The rows to pick from: all of a small dataset, or else evenly spaced ranges of consecutive rows.

    A part's columns can only be decoded whole. Consecutive rows share parts, so the cost does not grow with the data.
    """
    length = min(_RANGE_ROWS, rows_within(_RANGE_BYTES, dataset._stored_with, dataset.schema))
    if len(dataset) <= _RANGES * length:
        return np.arange(len(dataset))
    starts = np.arange(_RANGES) * (len(dataset) - length) // (_RANGES - 1)
    return (starts[:, None] + np.arange(length)).ravel()


def _edges(dataset: Dataset) -> Indices:
    """Where each part starts, and the last one ends. Only roughly so, if rows are not read as they are stored."""
    stored = dataset.stored
    return np.round(stored.main.starts * (len(dataset) / max(1, len(stored)))).astype(np.int64)


def _some(rng: np.random.Generator, count: int, most: int) -> Indices:
    return np.sort(rng.choice(count, min(count, most), replace=False))


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], list):
        return [row for piece in pieces for row in piece]
    return (np.ma if any(isinstance(piece, np.ma.MaskedArray) for piece in pieces) else np).concatenate(pieces)
