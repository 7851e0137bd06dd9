"""Read any table: delimited text, JSON lines or Parquet, plain or packed.

    table = open_table(path, settings.dialect, expect=["fen"])
    fen = table.require("fen")
    for chunk in table.chunks():
        chunk.lines, chunk.bad, chunk.text(fen), chunk.numbers("rating").values

A fault of the whole file raises `Refused`, which names it. A fault of one row is in `Chunk.bad`.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.errors import Refused, nearest
from tensormill.tables import dates, delimited, formats, numbers
from tensormill.tables.cells import Ambiguous, Cells, blanks_in, mask_of
from tensormill.tables.content import BadRow, Content
from tensormill.tables.dialect import Dialect
from tensormill.tables.lines import encoding_of, read_lines
from tensormill.tables.names import folded
from tensormill.tables.streams import Source, name_of, open_source

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"SQLi": "an SQLite database",
    b"%PDF": "a PDF",
}


class Table:
    """`columns` are the names as the file has them, trimmed; an empty or repeated one gets a number."""

    def __init__(self, name: str, content: Content, dialect: Dialect) -> None:
        self.name, self.content, self.dialect = name, content, dialect
        self.columns = _distinct(content.names)
        self._places = {column: place for place, column in enumerate(self.columns)}
        self._folded: dict[str, list[str]] = {}
        for column, given in zip(self.columns, content.names, strict=True):
            self._folded.setdefault(folded(given), []).append(column)
        self._styles: dict[tuple[str, str], str] = {}

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that is there, whatever its letter case and spaces."""
        for name in names:
            alike = self._folded.get(folded(name), [])
            if name in self._places and (len(alike) < 2 or self.content.names.count(name) < 2):
                return name
            if len(alike) > 1:
                raise Refused(f'{self.name}: {len(alike)} columns are named "{name}" or nearly so. Rename one.')
            if alike:
                return alike[0]
        return None

    def require(self, *names: str) -> str:
        """As `find`, but a missing column is refused, with the nearest names."""
        if (found := self.find(*names)) is None:
            raise Refused(f'{self.name}: no column "{names[0]}"; {nearest(names[0], self.columns)}')
        return found

    def chunks(self) -> Iterator["Chunk"]:
        """Every row, some thousands at a time. Each call reads the file again."""
        for piece in self.content.pieces():
            yield Chunk(self, piece.lines, dict(zip(self.columns, piece.columns, strict=True)), piece.bad)

    def read(self) -> "Chunk":
        """Every row at once."""
        chunks = [chunk for chunk in self.chunks() if len(chunk) or chunk.bad or self.content.delimiter is None]
        if len(chunks) == 1:
            return chunks[0]
        columns = {name: self._joined([chunk.columns[name] for chunk in chunks]) for name in self.columns}
        lines = np.concatenate([np.empty(0, np.int64), *(chunk.lines for chunk in chunks)])
        return Chunk(self, lines, columns, [row for chunk in chunks for row in chunk.bad])

    def _joined(self, parts: list[Any]) -> Any:
        """A column that was wanted as numbers may have come as text in some chunks, and is then text throughout."""
        if len({part.type for part in parts}) > 1:
            mark = delimited.decimal_mark(self.dialect, self.content.decimals)
            parts = [
                p if p.type == pa.string() else pc.replace_substring(p.cast(pa.string()), ".", mark) for p in parts
            ]
        return pa.concat_arrays(parts or [pa.array([], pa.string())])

    def style(self, kind: str, column: str, decide: Callable[[], str | None]) -> str | None:
        """A column's decimal mark or date order: the first rows that show it settle it for the whole file."""
        if (kind, column) not in self._styles and (style := decide()):
            self._styles[kind, column] = style
        return self._styles.get((kind, column))


@dataclass(frozen=True)
class Chunk:
    """Rows of a table. `lines` is [rows], for messages; `bad` are the lines among them that are no row.

    `columns` are Arrow arrays: text, or in Parquet the file's own types. Methods take names as `find` does.
    """

    table: Table
    lines: NDArray[np.int64]
    columns: dict[str, Any]
    bad: list[BadRow] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def raw(self, name: str) -> Any:
        """An Arrow array of the cells as they were read: text, or in Parquet the file's own type."""
        column = self.columns[name if name in self.columns else self.table.require(name)]
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    def text(self, name: str) -> Any:
        """An Arrow string array, null where a cell is empty."""
        column = self.raw(name)
        try:
            column = column.cast(pa.string())
        except pa.ArrowException:
            cells = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()]
            column = pa.array(cells, pa.string())
        return (
            pc.if_else(pc.equal(column, ""), None, column) if pc.min(pc.binary_length(column)).as_py() == 0 else column
        )

    def numbers(self, name: str) -> Cells:
        """float64. true and false are 1 and 0."""
        column = self.raw(name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
            blank = mask_of(column.is_null()) if column.null_count else np.zeros(len(self), bool)
            return Cells(values, blank, np.zeros(len(self), bool))
        if pa.types.is_boolean(column.type):
            return replace(self, columns={name: column.cast(pa.int8())}).numbers(name)
        text = self.text(name)
        cells = numbers.parse_numbers(text, self.decimal(name))
        for word, value in (("true", 1.0), ("false", 0.0)) if cells.unreadable.any() else ():
            said = mask_of(pc.equal(pc.utf8_lower(text), word))
            cells.values[said], cells.unreadable[said] = value, False
        return cells

    def integers(self, name: str) -> Cells:
        """int64, exactly. A cell with a fraction is unreadable."""
        return numbers.parse_integers(self.text(name), self.decimal(name))

    def stamps(self, name: str) -> Cells:
        """Dates and times as int64 ns since 1970, in UTC."""
        if pa.types.is_timestamp((column := self.raw(name)).type):
            return dates.typed_stamps(column)
        text = self.text(name)
        if (cells := dates.iso_stamps(text)) is not None:
            return cells
        with self._placed(name):
            order = self.table.dialect.date_order or self.table.style("date", name, lambda: self._date_order(name))
        return dates.parse_stamps(text, order)

    def _date_order(self, name: str) -> str | None:
        """If these rows leave the order open, later rows of the file may still show it."""
        try:
            return dates.date_order_of(self.text(name))
        except Ambiguous:
            for chunk in self.table.chunks():
                with contextlib.suppress(Ambiguous):
                    if order := dates.date_order_of(chunk.text(name)):
                        return order
            raise

    def decimal(self, name: str) -> str:
        """The column's decimal mark, "point" or "comma". It is refused if the cells leave that open."""
        table = self.table
        if table.content.delimiter is None:  # JSON and Parquet have one way to write a number
            return numbers.POINT
        with self._placed(name):
            decided = table.dialect.decimal or table.style(
                "decimal", name, lambda: numbers.decimal_of(self.text(name), table.content.decimals)
            )
        return decided or numbers.POINT

    def complaint(self, name: str, cells: Cells, wanted: str) -> str:
        """Names the first unreadable cell, as in: f.csv, line 7, column "t": "x" is not a number."""
        row = int(cells.unreadable.argmax())
        share = f" ({cells.unreadable.sum():,} of {(~cells.blank).sum():,} cells are not)" * bool(
            cells.unreadable.sum() > 1
        )
        return f'{self.place(row, name)}: "{self.text(name)[row].as_py():.60}" is not {wanted}{share}'

    def place(self, row: int, name: str) -> str:
        """Names the file, line and column of a cell, for a message."""
        return f'{self.table.name}, line {self.lines[row]}, column "{name}"'

    def is_blank(self, name: str) -> NDArray[np.bool_]:
        """Whether each cell is empty, or has a word for no value such as n/a."""
        return blanks_in(self.text(name))

    @contextlib.contextmanager
    def _placed(self, name: str) -> Iterator[None]:
        try:
            yield
        except Ambiguous as error:
            raise Refused(f"{self.place(error.row, name)}: {error}") from error


def open_table(
    source: Source,
    dialect: Dialect = Dialect(),  # noqa: B008
    *,
    expect: Sequence[str] = (),
    name: str | None = None,
    multiline: bool = True,
    layout: Literal["table", "logger", "literal"] = "table",
    columns: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> Table:
    """The format is told from the content. `expect` are names that the header may have, which helps to find it
    below a title. `name` is for messages. Without `multiline`, a quoted cell must end on its own line.

    The `layout` says how delimited text is read. "logger" skips a preamble, rows of units and comments, and keeps
    rows whose cells are all empty. "literal" guesses nothing and trims nothing. `columns` names the columns of a file
    without a header. `numbers` are columns that will only be read as numbers, which is then quicker.
    """
    name = name_of(source, name)
    if layout == "literal":
        return Table(name, delimited.literal(source, dialect.delimiter or ",", name), dialect)
    with open_source(source, name) as file:
        magic = file.read(4)
    if magic in _OTHER_FORMATS:
        raise Refused(f"{name}: this is {_OTHER_FORMATS[magic]}. Save the table as CSV, JSON lines or Parquet.")
    if magic == b"PAR1":
        return Table(name, formats.parquet(source, name), dialect)
    decoded = replace(dialect, encoding=encoding_of(source, dialect.encoding, name))
    start = _first_characters(source, decoded, name)
    if start.startswith((b"[{", b"{")) or name.lower().endswith((".jsonl", ".ndjson")):
        return Table(name, formats.json_lines(source, decoded, name, array=start.startswith(b"[{")), dialect)
    logger = layout == "logger"
    content = delimited.delimited(
        source, decoded, expect, name, multiline=multiline, logger=logger, columns=columns, numbers=numbers
    )
    return Table(name, content, dialect)


def _first_characters(source: Source, dialect: Dialect, name: str) -> bytes:
    start = b""
    for _, line in read_lines(source, dialect.encoding, name):
        if len(start := start + b"".join(line[:256].split())) >= 2:
            break
    return start


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for place, name in enumerate(names, start=1):
        name = name or f"column_{place}"
        while name in taken:
            name = f"{name}_{place}"
        taken[name] = None
    return list(taken)
