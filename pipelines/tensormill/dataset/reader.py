"""A dataset as training code sees it."""

from typing import Any

import numpy as np

from tensormill.dataset.stored import StoredDataset


class Dataset:
    """An int gives a dict of one row's columns and arrays; a slice, list or mask gives a dict of batches."""

    def __init__(self, stored: StoredDataset) -> None:
        self.stored = stored

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        if isinstance(index, int | np.integer):
            return self._row(range(len(self))[index])
        rows = [self._row(int(row)) for row in np.arange(len(self))[index]]
        return {name: self._batch(name, [row[name] for row in rows]) for name in self.stored.schema}

    def _row(self, row: int) -> dict[str, Any]:
        rows = self.stored.read(row, row + 1)
        return {
            name: rows.arrays[name].values if field.is_array else rows.columns[name][0].as_py()
            for name, field in self.stored.schema.items()
        }

    def _batch(self, name: str, values: list[Any]) -> Any:
        ragged = self.stored.schema[name].is_array and self.stored.sequence(name).length(name) is None
        return values if ragged else np.array(values)
