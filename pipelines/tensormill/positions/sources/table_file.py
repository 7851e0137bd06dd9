"""A table in a file, a position a row. The driver reads it, and each item carries its row."""

import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensormill import Field, Item
from tensormill.positions.sources.contract import Loaded
from tensormill.positions.sources.records import LEFT_OUT, load_records, plain_values, version_of
from tensormill.tables import Chunk, Table
from tensormill.toolkit import arrow_type, carried_fields, carried_values

_NUMBER, _TEXT = Field("int64"), Field("string")


class TableFile:
    """Rows are known by the `id` column if it tells them apart, and else by their number from 1.

    `reopen` gives the table anew, since an open one does not pickle.
    """

    usual_rows = 1

    def __init__(self, reopen: Callable[[], Table], *, has_ids: bool) -> None:
        table = reopen()
        self._reopen, self._fen = reopen, table.require("fen", "epd")
        self.fields = carried_fields(table, [name for name in table.columns if name not in (self._fen, LEFT_OUT)])
        self._id = table.find("id") if has_ids else None
        self.id_field = _TEXT if self._id and self.fields[self._id] == _TEXT else _NUMBER
        if self._id and _tells_rows_apart(table, self._id, self.id_field):
            del self.fields[self._id]
        elif self._id:
            message = '%s: "%s" has blanks, fractions or repeats, so it stays a column and the rows are numbered.'
            logging.getLogger("tensormill").warning(message, table.name, self._id)
            self._id, self.id_field = None, _NUMBER
        self._unit = "row" if table.content.typed else "line"

    def items(self) -> Iterator[Item]:
        rows = (row for chunk in self._reopen().chunks() for row in self._rows(chunk))
        for number, (line, cells) in enumerate(rows, start=1):
            if isinstance(cells, str):
                yield Item(f"line {line}" if self._id else str(number), (line, cells))
            else:
                record = cells if self._id else (number, *cells)
                yield Item(str(record[0]), (line, record), version=version_of(record))

    def load(self, items: Sequence[Item]) -> Loaded:
        lines, records = zip(*(item.value for item in items), strict=True)
        return load_records(records, self.id_field, self.fields, lambda place: f"{self._unit} {lines[place]}: ")

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, Any]]:
        """(line, its cells or why it has none), in the file's order."""
        ids = [carried_values(chunk, self._id, self.id_field)] if self._id else []
        others = (carried_values(chunk, name, field) for name, field in self.fields.items())
        cells = zip(*map(plain_values, (*ids, chunk.text(self._fen), *others)), strict=True)
        return heapq.merge(zip(chunk.lines.tolist(), cells, strict=True), chunk.bad, key=itemgetter(0))


def _tells_rows_apart(table: Table, name: str, field: Field) -> bool:
    """Read as whole numbers, 7.0 is 7, and a cell that is none is null or does not cast."""
    try:
        pieces = [carried_values(chunk, name, field) for chunk in table.chunks()]
    except pa.ArrowException:
        return False
    ids = pa.chunked_array(pieces, arrow_type(field.dtype))
    return bool(pc.count_distinct(ids).as_py() == len(ids))
