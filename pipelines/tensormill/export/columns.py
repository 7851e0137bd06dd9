"""Read columns one after another, as formats with an array for each field need them.

Parts hold rows, so reading a wide dataset a column at a time would open every part once for each column. Instead,
neighbouring columns are decoded together, in groups that fit in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.nested import as_json
from tensormill.dataset.schema import arrow_type
from tensormill.dataset.sequence import spans
from tensormill.dataset.stored import StoredDataset

_GROUP_BYTES = 64 << 20

_decoded: WeakKeyDictionary[StoredDataset, tuple[list[str], dict[int, pa.Table]]] = WeakKeyDictionary()
"""For each dataset, the group that was read last, and its columns of each part that has been decoded."""


@dataclass
class Column:
    """What one pass found out about a column, and the means to read it on any worker."""

    stored: StoredDataset
    name: str
    nulls: int = 0
    nbytes: int = 0
    longest: int = 1  # of its texts, in characters
    lengths: list[int] = field(default_factory=list)  # for each part, how many characters or bytes it holds
    group: list[str] = field(default_factory=list)

    def read(self, start: int, stop: int, convert: Callable[[pa.ChunkedArray], Any]) -> NDArray[Any]:
        """Rows as numpy values. Each part's are converted before the next is decoded, so that few are held."""
        parts = self.stored.sequence(self.name)
        pieces = [
            convert(self.of_part(part)[low:high]).to_numpy() for part, low, high in spans(parts.starts, start, stop)
        ]
        nothing = pa.chunked_array([], arrow_type(parts.schema[self.name].dtype))
        return np.concatenate(pieces or [convert(nothing).to_numpy()])

    def of_part(self, part: int) -> pa.ChunkedArray:
        group, tables = _decoded.get(self.stored, ([], {}))
        if group is not self.group or (self.nbytes > _GROUP_BYTES and part not in tables):
            _decoded[self.stored] = self.group, (tables := {})
        if part not in tables:
            tables[part] = self.stored.sequence(self.name).new_reader(part).table(self.group)
        return tables[part][self.name]


def survey(stored: StoredDataset, names: Sequence[str]) -> dict[str, Column]:
    """Measure these columns, reading each part once."""
    columns = {name: Column(stored, name) for name in names}
    for parts in dict.fromkeys(map(stored.sequence, columns)):
        own = [column for column in columns.values() if stored.sequence(column.name) is parts]
        for part in range(len(parts.parts)):
            table = parts.new_reader(part).table([column.name for column in own])
            for column in own:
                _measure(column, table[column.name])
        group: list[str] = []
        nbytes = 0
        for column in own:
            if nbytes + column.nbytes > _GROUP_BYTES:
                group, nbytes = [], 0
            group.append(column.name)
            column.group, nbytes = group, nbytes + column.nbytes
    return columns


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates as text, lists and dicts as JSON, and nulls as ""."""
    if pa.types.is_nested(values.type):
        values = pa.chunked_array(map(as_json, values.chunks), pa.large_string())
    return values.cast(pa.large_string()).fill_null("")


def _measure(column: Column, values: pa.ChunkedArray) -> None:
    column.nulls += values.null_count
    column.nbytes += values.get_total_buffer_size()
    if not is_number(values.type):
        lengths: Any = pc.binary_length(values) if values.type == pa.binary() else pc.utf8_length(as_text(values))
        column.lengths.append(pc.sum(lengths).as_py() or 0)
        column.longest = max(column.longest, pc.max(lengths).as_py() or 0)
