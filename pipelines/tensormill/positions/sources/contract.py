"""What every source of positions offers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tensormill import Field, Item, Skip
from tensormill.positions.boards import Boards

Rejected = dict[int, Skip | BaseException]
"""Why the items at these places of a batch have no rows."""


@dataclass(frozen=True)
class Loaded:
    """The positions of a batch. `owners` [rows] is each one's item, by its place; `ids` and `columns` are Arrow."""

    boards: Boards
    owners: NDArray[np.int64]
    ids: Any
    fens: Sequence[Any]
    columns: Mapping[str, Any]
    rejected: Rejected

    def without(self, rejected: Mapping[int, Skip | BaseException]) -> "Loaded":
        """Less every position of these items."""
        if not rejected:
            return self
        rows = np.flatnonzero(~np.isin(self.owners, list(rejected)))
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        fens = [self.fens[row] for row in rows.tolist()]
        return Loaded(
            self.boards.take(rows), self.owners[rows], self.ids.take(rows), fens, columns, {**self.rejected, **rejected}
        )


class Source(Protocol):
    """Made and listed on the driver, and pickled for the workers, which load."""

    id_field: Field
    fields: dict[str, Field]
    """The columns beside the id and the FEN, under the source's own names."""

    usual_rows: int
    """About how many positions an item has."""

    def items(self) -> Iterator[Item]: ...

    def load(self, items: Sequence[Item]) -> Loaded: ...
