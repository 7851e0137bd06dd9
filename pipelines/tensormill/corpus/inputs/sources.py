"""Files of many records. The driver lists them once; a worker then finds a record again by its line."""

import bisect
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tensormill.corpus.inputs.records import COLUMNS, Record, chunk_records, json_record, numbers_in
from tensormill.tables import (
    BadRow,
    Cells,
    Chunk,
    Dialect,
    encoding_of,
    is_packed,
    open_source,
    open_table,
    read_line_blocks,
)


class Block(NamedTuple):
    """The lines [first, stop), which are parsed only if `read` is called."""

    first: int
    stop: int
    read: Callable[[], Iterable[Record | BadRow]]


@dataclass
class JsonLines:
    """If the file's bytes are its lines as they stand, a whole pass leaves `marks`: (line, offset) of each block.

    A worker then reads only its own share. Otherwise it unpacks what comes before, but does not parse it.
    """

    path: Path
    name: str
    dialect: Dialect
    marks: list[tuple[int, int]] = field(default_factory=list)

    def blocks(self, line: int = 1) -> Iterator[Block]:
        """From the block that has this line, or from an earlier one."""
        return self._from_mark(bisect.bisect(self.marks, (line + 1,)) - 1) if self.marks else self._from_start()

    def _from_start(self) -> Iterator[Block]:
        encoding, marks = encoding_of(self.path, self.dialect.encoding, self.name), [(1, 0)]
        for lines in read_line_blocks(self.path, encoding, self.name):
            first, offset = marks[-1]
            marks.append((first + lines.count(b"\n"), offset + len(lines)))
            yield Block(first, marks[-1][0], partial(_json_records, lines, first))
        if encoding == "utf-8" and not is_packed(self.path) and self._size_with_last_line_end() == marks[-1][1]:
            self.marks = marks

    def _from_mark(self, index: int) -> Iterator[Block]:
        for place in range(index, len(self.marks) - 1):
            (first, start), (stop, end) = self.marks[place : place + 2]
            yield Block(first, stop, partial(self._records_at, first, start, end))

    def _records_at(self, first: int, start: int, end: int) -> list[Record | BadRow]:
        with open_source(self.path, self.name) as file:
            file.seek(start)
            return _json_records(file.read(end - start), first)

    def _size_with_last_line_end(self) -> int:
        with open_source(self.path, self.name) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            return size + (file.read(1) not in b"\r\n")


@dataclass
class OtherTable:
    """Delimited text, Parquet or a JSON array."""

    path: Path
    name: str
    dialect: Dialect

    def blocks(self, line: int = 1) -> Iterator[Block]:
        table = open_table(self.path, self.dialect, expect=COLUMNS, name=self.name)
        table.require("text")
        first = 1
        for chunk in table.chunks():
            stop = 1 + max([first - 1, *chunk.lines[-1:].tolist(), *(row.line for row in chunk.bad)])
            # Numbers are read from every chunk, since the first to show a decimal mark settles it for the rest.
            yield Block(first, stop, partial(_table_records, chunk, numbers_in(chunk)))
            first = stop


Source: TypeAlias = JsonLines | OtherTable


class Cursor:
    """Reads a source's records by line. It is cheap while the lines ascend, as those of a worker's tasks do."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._blocks: Iterator[Block] = iter(())
        self._lines = range(0)
        self._records: dict[int, Record | BadRow] = {}

    def read(self, line: int) -> Record | BadRow | None:
        if line not in self._lines:
            passed, self._lines = self._lines, range(0)  # should reading fail, the next call starts afresh
            if not passed or line < passed.start:
                self._blocks = self.source.blocks(line)
            if (block := next((block for block in self._blocks if block.stop > line), None)) is None:
                return None
            self._records = {record.line: record for record in block.read()}
            self._lines = range(block.first, block.stop)
        return self._records.get(line)


def _json_records(lines: bytes, first: int) -> list[Record | BadRow]:
    numbered = enumerate(lines.splitlines(), first)
    return [json_record(number, line) for number, line in numbered if line and not line.isspace()]


def _table_records(chunk: Chunk, numbers: dict[str, Cells]) -> list[Record | BadRow]:
    return sorted([*chunk_records(chunk, numbers), *chunk.bad], key=lambda record: record.line)
