"""Take entries and rows out of the parts that earlier runs wrote."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.column_types import signature_of
from tensormill.dataset.ledger import BUILT, LEDGER_SCHEMA, Header, read_ledger
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.rows import Rows, offsets_of
from tensormill.dataset.verify import require_intact
from tensormill.store.contract import Store


class OldPart:
    """A part whose files have just passed their checksums, so that damage is never copied into a new part."""

    def __init__(self, store: Store, header: Header) -> None:
        require_intact(store, header.part)
        self.header, self.schema = header, header.schema or {}
        self.entries = read_ledger(store, header.part.name).table
        self._reader = PartReader(store, self.schema, header.part)
        self._offsets = offsets_of(self.entries["rows"].to_numpy())

    def rows(self, places: NDArray[np.int32], names: Iterable[str] | None = None) -> Rows | None:
        """The rows of the entries at these places, in that order, or None if they have none."""
        starts, stops = self._offsets[places], self._offsets[places + 1]
        if not (stops - starts).any():
            return None
        rows = self._reader.read(int(starts.min()), int(stops.max()), names)
        return (
            rows if (starts[1:] == stops[:-1]).all() else rows.take(row_indices(starts - starts.min(), stops - starts))
        )

    def with_signatures(self) -> pa.Table:
        """The entries. Rows of format 1, or of a schema that was declared then, get the signature of their part."""
        unsigned = pc.and_(pc.equal(self.entries["outcome"], BUILT), self.entries["signature"].is_null())
        if pc.any(unsigned).as_py():
            signatures = pc.if_else(unsigned, signature_by_values(self._reader), self.entries["signature"])
            self.entries = self.entries.set_column(LEDGER_SCHEMA.get_field_index("signature"), "signature", signatures)
        return self.entries


def signature_by_values(reader: PartReader) -> str:
    """The signature of a whole part. Format 1 stored a column that was always None as text."""
    return signature_of(reader.schema, reader.read(0, reader.part.rows))


def row_indices(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The indices of several runs of rows, end to end."""
    return np.repeat(starts - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
