"""Cut delimited text into cells, one record at a time.

This defines what a record is. `splitting` reads ordinary lines with Arrow, and comes here for the others.
"""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tensormill.tables import limits

NO_DELIMITER = "\x1f"
"""For a table of one column."""

LOOKAHEAD_BYTES = 16 << 20
"""How far the end of a quoted cell is looked for, once the cell has more lines than the limit."""

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class Record(NamedTuple):
    """One row's cells, trimmed; or no cells, and the `problem` that it has."""

    line: int
    cells: list[str]
    problem: str | None = None


class RecordReader:
    """Reads records from whole lines that end in LF. A quote that is never closed costs its own line alone."""

    def __init__(self, delimiter: str, *, multiline: bool = True) -> None:
        self._delimiter, self._multiline = delimiter, multiline
        self._grammar = _grammar(delimiter)
        self._credit = 4 * LOOKAHEAD_BYTES  # bytes that may be scanned in vain, which keeps the time linear

    def read(self, data: bytes, start: int, line: int, widths: range | None = None) -> tuple[Record, int]:
        """The record that starts at this offset and line, and the offset at which the next one starts.

        `widths` are the numbers of cells that a row may have. They tell two stray quotes from a cell of several lines.
        """
        line_end = data.index(b"\n", start) + 1
        self._credit += 2 * (line_end - start)
        if self._multiline and self._credit > 0 and data.find(b'"', start, line_end) >= 0:
            end = self._scan(data, start)
            if end > line_end and data[end : end + 1] == b"\n":
                record = self._several_lines(data[start:end], line)
                if record and not (widths and self._joins_rows(record, data[line_end:end], widths)):
                    return record, end + 1
            self._credit -= end - start
        return self._one_line(data[start : line_end - 1], line), line_end

    def needs_more(self, data: bytes, start: int) -> bool:
        """Whether the record at this offset is inside a quoted cell where the data ends, and may yet be closed."""
        if not self._multiline or self._credit <= 0 or self._scan(data, start) < len(data):
            return False
        size = len(data) - start
        return size < LOOKAHEAD_BYTES or (
            size < limits.LINE_BYTES and data.count(b"\n", start) < limits.LINES_IN_A_CELL
        )

    def _scan(self, data: bytes, start: int) -> int:
        match = self._grammar.match(data, start)
        return match.end() if match else start

    def _joins_rows(self, record: Record, below: bytes, widths: range) -> bool:
        """Whether a record is no row, while most of the lines inside it would be."""
        if record.problem or fitted(record.cells, widths) is not None:
            return False
        inner = [self._one_line(line, 0).cells for line in below.split(b"\n")[:-1][:100]]
        return 2 * sum(fitted(cells, widths) is not None for cells in inner) > len(inner)

    def _several_lines(self, content: bytes, line: int) -> Record | None:
        if (count := content.count(b"\n") + 1) > limits.LINES_IN_A_CELL:
            return Record(line, [], f"a quoted cell of {count:,} lines is over the limit of {limits.LINES_IN_A_CELL:,}")
        try:
            return Record(line, self._quoted(content.decode(), strict=True))
        except (csv.Error, UnicodeDecodeError):
            return None

    def _one_line(self, content: bytes, line: int) -> Record:
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return Record(line, [], "not valid UTF-8")
        if '"' not in text:
            return Record(line, list(map(str.strip, text.split(None if self._delimiter == " " else self._delimiter))))
        try:
            return Record(line, self._quoted(text, strict=True))
        except csv.Error:
            if text.count('"') % 2:
                return Record(line, [], "a quote is not closed")
            return Record(line, self._quoted(text, strict=False))

    def _quoted(self, text: str, *, strict: bool) -> list[str]:
        cells = next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True, strict=strict))
        return list(map(str.strip, cells))


def read_records(lines: list[tuple[int, bytes]], delimiter: str, *, multiline: bool = True) -> Iterator[Record]:
    """The records of some consecutive lines, such as a file's first."""
    data, reader = b"".join(content + b"\n" for _, content in lines), RecordReader(delimiter, multiline=multiline)
    start, line = 0, lines[0][0] if lines else 1
    if b'"' not in data and data.isascii():  # the usual case, in one step
        rows = (text.split(None if delimiter == " " else delimiter) for text in data.decode().split("\n")[:-1])
        yield from (Record(number, list(map(str.strip, cells))) for number, cells in enumerate(rows, line))
        return
    while start < len(data):
        record, end = reader.read(data, start, line)
        yield record
        start, line = end, line + data.count(b"\n", start, end)


def literal_record(content: bytes, line: int, delimiter: str) -> Record:
    """One line, with nothing trimmed and nothing mended."""
    try:
        text = content.decode()
        return Record(line, next(csv.reader([text], delimiter=delimiter)) if '"' in text else text.split(delimiter))
    except (UnicodeDecodeError, csv.Error):
        return Record(line, [], "not a line of UTF-8 cells")


def fitted(cells: list[str], widths: range) -> list[str] | None:
    """The cells, cut or padded to the greatest of the `widths`; or None if they are too few or too many."""
    if len(cells) < widths.start or any(cells[widths[-1] :]):
        return None
    return cells[: widths[-1]] + [""] * (widths[-1] - len(cells))


@lru_cache
def _grammar(delimiter: str) -> re.Pattern[bytes]:
    """Matches cells for as long as they are well formed. A quote that is not closed runs to the end of the data."""
    mark = re.escape(delimiter.encode())
    cell = rb' *+(?:"(?:[^"]++|"")*+"?|(?:(?!%b)[^\n])*+)' % mark
    return re.compile(rb"%b(?:%b%b)*+" % (cell, mark, cell))
