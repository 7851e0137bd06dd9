"""Delimited text as column names and pieces of Arrow columns."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import pyarrow as pa

from tensormill.errors import Refused
from tensormill.tables import limits
from tensormill.tables.content import Content, Piece
from tensormill.tables.dialect import Dialect
from tensormill.tables.layout import Layout, find_layout
from tensormill.tables.lines import encoding_of, read_line_blocks, read_lines
from tensormill.tables.logger_layout import find_logger_layout
from tensormill.tables.numbers import COMMA, POINT, decimals_shown
from tensormill.tables.records import fitted, literal_record
from tensormill.tables.splitting import RowRules, split_rows
from tensormill.tables.streams import Source, read_blocks

_HEAD_ROWS, _HEAD_BYTES = 300, 1 << 20


def delimited(
    source: Source,
    dialect: Dialect,
    expect: Sequence[str],
    name: str,
    *,
    multiline: bool,
    logger: bool,
    columns: Sequence[str],
    numbers: Sequence[str],
) -> Content:
    encoding = encoding_of(source, dialect.encoding, name)
    head, size = [], 0
    for line in islice(read_lines(source, encoding, name), limits.LINES_OF_PREAMBLE + _HEAD_ROWS):
        head.append(line)
        if (size := size + len(line[1])) > _HEAD_BYTES and len(head) > 2:
            break
    layout = _layout(head, dialect, expect, name, logger=logger, columns=columns)
    if len(layout.names) > limits.COLUMNS:
        raise Refused(f"{name}, line {layout.first_line - 1}: more than the limit of {limits.COLUMNS:,} columns.")
    sample = pa.array([cell for row in layout.sample for cell in row.cells if len(cell) < 40], pa.string())
    # Between commas, "1,5" is more often a list than a number, so it proves nothing for other columns.
    decimals = decimals_shown(sample) & {POINT} if layout.rules.delimiter == "," else decimals_shown(sample)
    rules = replace(
        layout.rules,
        multiline=multiline and layout.rules.multiline,
        numbers=tuple(k for k, column in enumerate(layout.names[: layout.rules.usual_cells]) if column in numbers),
        decimal=decimal_mark(dialect, decimals),
    )

    def pieces() -> Iterator[Piece]:
        blocks = _from_line(read_line_blocks(source, encoding, name), layout.first_line)
        return split_rows(blocks, layout.first_line, rules)

    heading = [line.decode(errors="replace") for number, line in head if number < layout.first_line]
    return Content(layout.names, pieces, decimals, rules.delimiter, heading=heading)


def decimal_mark(dialect: Dialect, decimals: set[str]) -> str:
    """The mark with which columns that are wanted as numbers are read."""
    return "," if dialect.decimal == COMMA or (not dialect.decimal and decimals == {COMMA}) else "."


def literal(source: Source, delimiter: str, name: str) -> Content:
    """UTF-8 with LF or CRLF, a row a line, and the header on the first line that is not blank. Nothing is guessed."""

    def blocks() -> Iterator[bytes]:
        held = [b""]
        for block in read_blocks(source, name):
            lines, found, rest = block.rpartition(b"\n")
            if found:
                yield b"".join([*held, lines, found]).replace(b"\r\n", b"\n")
                held.clear()
            held.append(rest)
        yield (b"".join(held) + b"\n").replace(b"\r\n", b"\n")

    number, header = 1, b""
    for block in blocks():
        block = block.removeprefix(codecs.BOM_UTF8) if number == 1 else block
        start = block.rfind(b"\n", 0, len(block) - len(block.lstrip())) + 1
        number += block.count(b"\n", 0, start)
        if start < len(block):
            header = block[start : block.index(b"\n", start)]
            break
    names = literal_record(header, number, delimiter).cells or [""]
    widths = range(len(names), len(names) + 1)
    rules = RowRules(delimiter, widths, len(names), multiline=False, literal=True, keep_empty=True)
    return Content(names, lambda: split_rows(_from_line(blocks(), number + 1), number + 1, rules), {POINT}, delimiter)


def _layout(
    head: list[tuple[int, bytes]],
    dialect: Dialect,
    expect: Sequence[str],
    name: str,
    *,
    logger: bool,
    columns: Sequence[str],
) -> Layout:
    """A file that is read as a table, but nearly all of whose rows would then be bad, is read as a logger's."""
    if (logger or columns) and (found := find_logger_layout(head, dialect.delimiter, expect, columns)):
        return found
    table_head = head[: limits.LINES_ABOVE_HEADER + _HEAD_ROWS]
    table = find_layout(table_head, dialect.delimiter, expect, name)
    if columns:  # rows of text alone, so nothing tells a header from a row
        widths = range(len(columns), len(columns) + 1)
        return Layout(list(columns), 1, RowRules(table.rules.delimiter, widths, len(columns)), table.sample)
    if len(table.sample) > 1 and _share_of_good_rows(table) < 0.1:
        found = find_logger_layout(head, dialect.delimiter, expect)
        if found and any(found.names) and _share_of_good_rows(found) > 0.9:
            return replace(found, rules=replace(found.rules, keep_empty=False))
    return table


def _share_of_good_rows(layout: Layout) -> float:
    rows = layout.sample[:: len(layout.sample) // 50 + 1]
    return sum(fitted(row.cells, layout.rules.widths) is not None for row in rows) / len(rows)


def _from_line(blocks: Iterable[bytes], first_line: int) -> Iterator[bytes]:
    skip = first_line - 1
    for block in blocks:
        if skip:
            *above, block = block.split(b"\n", skip)
            skip -= len(above)
        yield block
