"""Turn the rows of delimited text into Arrow columns. This is the one path that every CSV file takes.

Arrow's CSV reader reads a block of lines at a time. It accepts some damage in silence, such as a quote that is never
closed, so each block's quoting is first checked with a regular expression. Only the lines that fail the check, or
have an unusual number of cells, are read in Python by `records`, and are then merged back in by line number.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from tensormill.tables import limits
from tensormill.tables.cells import bytes_of, mask_of
from tensormill.tables.content import PIECE_BYTES, PIECE_ROWS, BadRow, Piece
from tensormill.tables.records import Record, RecordReader, fitted, literal_record

_WHITESPACE = [bytes([byte]) for byte in b" \t\n\v\f\x1c\x1d\x1e\x1f"]
_UTF8 = (
    r"^(?:[\x00-\x7f]|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]"
    r"|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf])*$"
)


@dataclass(frozen=True)
class RowRules:
    """What a row is. It has one of the `widths`, apart from empty cells at its end, and is padded to the greatest.

    Most lines have `usual_cells` cells. Rows whose cells are all empty are dropped, unless `keep_empty` is set; blank
    lines always are. Lines that start with `comment`, or whose first cell is one of the `headings`, are dropped too.
    `literal` rows are not trimmed, and must have exactly their width.

    The columns at the places in `numbers` come as float64 instead of text wherever a whole block has only plain numbers
    with this `decimal` mark in them, which saves making the text.
    """

    delimiter: str
    widths: range
    usual_cells: int
    multiline: bool = True
    literal: bool = False
    keep_empty: bool = False
    comment: bytes | None = None
    headings: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    decimal: str = "."


def split_rows(blocks: Iterable[bytes], first_line: int, rules: RowRules) -> Iterator[Piece]:
    """The rows of blocks of whole lines, which start at this line of the file. There is at least one piece."""
    source, reader = iter(blocks), RecordReader(rules.delimiter, multiline=rules.multiline)
    rest, is_last = b"", False
    while not is_last:
        held, size, count = [rest] if rest else [], 0, 0
        # What is left over is an unfinished record. At least doubling it keeps the time linear.
        while size <= len(rest) or (count < PIECE_ROWS and size < PIECE_BYTES and not rules.numbers):
            if is_last := (more := next(source, None)) is None:
                break
            held.append(more or b"")
            size += len(held[-1])
            count += 0 if rules.numbers else int(np.count_nonzero(np.frombuffer(held[-1], np.uint8) == 10))
        data = b"".join(held)
        del held
        if piece := _piece_of_plain_lines(data, first_line, rules):
            yield piece
            rest, first_line = b"", first_line + len(piece.lines)
            continue
        block = _Block(data, first_line, rules, reader)
        yield (piece := block.read(is_last=is_last))
        if rules.numbers and pa.types.is_string(piece.columns[rules.numbers[0]].type):
            rules = replace(rules, numbers=())  # the next blocks would probably be read twice as well
        rest, first_line = block.data[block.starts[block.count] :], first_line + block.count


def _piece_of_plain_lines(data: bytes, first_line: int, rules: RowRules) -> Piece | None:
    """The usual block of a sensor's table, in which every line is a row, needs no search for its lines' ends."""
    is_plain = rules.numbers and rules.usual_cells == rules.widths[-1] and rules.delimiter in ",;\t|" and data.isascii()
    if not is_plain or b'"' in data or (rules.comment and rules.comment in data) or not data:
        return None
    if (columns := _read_numbers(data, rules)) is None:
        return None
    columns = [_trimmed(column) for column in columns]
    if not _any_filled(columns, len(columns[0])).all() or _are_headings(columns[0], rules).any():
        return None
    return Piece(np.arange(first_line, first_line + len(columns[0])), columns, [])


class _Block:
    """`starts` is [lines + 1]: each line's offset. `count` lines are read, and the rest wait for the next block."""

    def __init__(self, data: bytes, first_line: int, rules: RowRules, reader: RecordReader) -> None:
        self.data, self._first_line, self._rules, self._reader = data, first_line, rules, reader
        self._bytes = np.frombuffer(data, np.uint8)
        self.starts = np.concatenate([[0], np.flatnonzero(self._bytes == 10) + 1])
        self.count = len(self.starts) - 1
        self._records: list[Record] = []

    def read(self, *, is_last: bool) -> Piece:
        firsts, wanted = self._sound_records(is_last)
        units = self._text(np.append(firsts, self.count))
        if not wanted.all():
            units, firsts = units.filter(wanted), firsts[wanted]
        is_whole = wanted.all() and self.starts[self.count] == len(self.data)
        data = _for_arrow(units, self.data if is_whole else bytes_of(units), self._rules)
        if self._rules.numbers and not self._records and (columns := _read_numbers(data, self._rules)):
            return self._merged(firsts + self._first_line, columns)
        columns, refused = _read_with_arrow(data, self._rules)
        if refused and any(units[row].as_py().count(b"\n") > 1 for row in refused):
            # Two stray quotes may have joined lines that are rows of their own, so the lines are looked at one by one.
            self.count, self._records = len(self.starts) - 1, []
            firsts = np.flatnonzero(wanted := self._sound_lines(is_last))
            units = self._text(np.arange(self.count + 1)).filter(wanted)
            columns, refused = _read_with_arrow(_for_arrow(units, bytes_of(units), self._rules), self._rules)
        for line in firsts[refused].tolist():
            self._read_in_python(line)
        return self._merged(np.delete(firsts, refused) + self._first_line, columns)

    def _text(self, bounds: NDArray[np.int64]) -> Any:
        """The bytes between consecutive line numbers, as an Arrow array that shares the block's memory."""
        buffers = [None, pa.py_buffer(self.starts[bounds]), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)

    def _sound_records(self, is_last: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The first line of each record, and whether Arrow is to read it. Other records are read here."""
        if self._rules.multiline and not self._rules.comment and not self._has_simple_quotes:
            # In sound text, a line ends a record exactly if an even number of quotes come before its end.
            quotes = np.searchsorted(np.flatnonzero(self._bytes == ord('"')), self.starts)
            bounds = np.flatnonzero(quotes % 2 == 0)
            ends_well = bounds[-1] == self.count or (
                not is_last and self._reader.needs_more(self.data, int(self.starts[bounds[-1]]))
            )
            spans = np.diff(bounds)
            if ends_well and 1 < spans.max(initial=0) <= limits.LINES_IN_A_CELL and self._are_sound(bounds).all():
                self.count = int(bounds[-1])
                return bounds[:-1], np.diff(self.starts[bounds]) > 1
        wanted = self._sound_lines(is_last)
        return np.arange(self.count), wanted

    def _sound_lines(self, is_last: bool) -> NDArray[np.bool_]:
        """Which lines are whole records for Arrow to read. Other records are read here."""
        present = np.diff(self.starts) > 1
        if self._rules.comment:
            present &= self._bytes[self.starts[:-1]] != ord(self._rules.comment)
        sound, after = self._are_sound(np.arange(self.count + 1)), 0
        for line in np.flatnonzero(present & ~sound).tolist():
            if line < after:
                continue
            if not is_last and self._reader.needs_more(self.data, int(self.starts[line])):
                self.count = line
                break
            after = self._read_in_python(line)
            present[line:after] = False
        return present[: self.count]

    def _are_sound(self, bounds: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether Arrow reads the text between each two line numbers just as `records` would."""
        text, rules = self._text(bounds), self._rules
        sound = np.full(len(text), rules.delimiter.isascii())
        if not self.data.isascii():
            sound &= ~mask_of(pc.starts_with(text, "\ufeff"))  # Arrow would drop it as a byte-order mark
            try:
                text.cast(pa.large_string())
            except pa.ArrowInvalid:
                sound &= mask_of(pc.match_substring_regex(text, _UTF8))
        if rules.literal and b"\r" in self.data:
            sound &= ~mask_of(pc.match_substring(text, "\r"))
        if rules.delimiter.isascii() and not self._has_simple_quotes:
            sound &= mask_of(pc.match_substring_regex(text, _sound_quoting(rules)))
        return sound

    @cached_property
    def _has_simple_quotes(self) -> bool:
        """The quick check: each pair of quotes, if there are any, encloses a whole cell within one line."""
        if b'"' not in self.data:
            return True
        quotes, mark = np.flatnonzero(self._bytes == ord('"')), ord(self._rules.delimiter)
        if len(quotes) % 2 or self._rules.delimiter == " " or (np.searchsorted(quotes, self.starts) % 2).any():
            return False
        edges = np.concatenate([self._bytes[quotes[::2] - 1], self._bytes[quotes[1::2] + 1]])
        return bool(((edges == mark) | (edges == 10)).all()) and not _has_space_before_quote(self.data)

    def _read_in_python(self, line: int) -> int:
        """Reads the record that starts on this line of the block, and returns the line after it."""
        start, end, rules = int(self.starts[line]), int(self.starts[line + 1]), self._rules
        if rules.literal:
            record = literal_record(self.data[start : end - 1], line + self._first_line, rules.delimiter)
        else:
            record, end = self._reader.read(self.data, start, line + self._first_line, rules.widths)
        if self.data[start:end].strip() or (rules.keep_empty and len(record.cells) > 1):
            self._records.append(record)
        return line + self.data.count(b"\n", start, end)

    def _merged(self, lines: NDArray[np.int64], columns: list[Any]) -> Piece:
        """Arrow's rows and Python's, fitted to the table's width and in the file's order."""
        rules, width = self._rules, self._rules.widths[-1]
        columns = columns if rules.literal else [_trimmed(column) for column in columns]
        kept = ~_are_headings(columns[0], rules)
        if not rules.keep_empty:
            kept &= _any_filled(columns, len(lines))
        elif rules.literal and len(columns) == 1:
            kept &= _any_filled([pc.ascii_trim_whitespace(columns[0])], len(lines))
        too_wide = kept & _any_filled(columns[width:], len(lines))
        bad = [BadRow(line, _wrong_width(len(columns), rules)) for line in lines[too_wide].tolist()]
        columns = columns[:width] + [pa.repeat("", len(lines))] * (width - len(columns))
        if not (kept := kept & ~too_wide).all():
            lines, columns = lines[kept], [column.filter(kept) for column in columns]
        numbers, rows = [], []
        for line, cells, problem in self._records:
            if not problem and ((cells and cells[0] in rules.headings) or not (any(cells) or rules.keep_empty)):
                continue
            row = None if problem or (rules.literal and len(cells) != width) else fitted(cells, rules.widths)
            if row is None:
                bad.append(BadRow(line, problem or _wrong_width(len(cells), rules)))
            else:
                numbers.append(line)
                rows.append(row)
        if rows:
            order = np.argsort(lines := np.concatenate([lines, numbers]), kind="stable")
            pairs = zip(columns, zip(*rows, strict=True), strict=True)
            lines = lines[order]
            columns = [pa.concat_arrays([column, pa.array(more, pa.string())]).take(order) for column, more in pairs]
        return Piece(lines, columns, sorted(bad))


def _sound_quoting(rules: RowRules) -> str:
    """A regular expression for one record, with its LF, in which every quote is where it belongs."""
    mark, quoted = rf"\x{ord(rules.delimiter):02x}", r'"(?:[^"]|"")*"'
    if rules.literal:
        cell = rf'(?:{quoted}|[^"{mark}\n][^{mark}\n]*|)'
    elif rules.delimiter == " ":
        cell = rf"(?:{quoted}|[!#-~]+)"
    else:
        # Arrow knows a quote only at the very start of a cell, so `_for_arrow` removes the spaces before one.
        # That also changes a quoted cell in which a doubled quote follows a delimiter and spaces.
        inner = rf'(?:[^"{mark}]|""|{mark}(?:{mark}| +{mark})*(?:""|[^" {mark}]| +[^" {mark}]))*(?:{mark}[ {mark}]*)?'
        cell = rf'(?:"{inner}"| *(?:[^" {mark}\n][^{mark}\n]*)?)'
        return rf'^{cell}(?:{mark}(?:{cell}| +"{inner}"))*\n$'
    return rf"^{cell}(?:{mark}{cell})*\n$"


def _read_numbers(data: bytes, rules: RowRules) -> list[Any] | None:
    """The columns, with float64 where the rules ask for it; or None if anything is unusual and needs the text."""
    try:
        columns, _ = _read_with_arrow(data, rules, rules.numbers)
    except pa.ArrowInvalid:
        return None
    # A float cannot hold every digit of a long integer, such as a time in ns.
    arrays = (columns[place].to_numpy(zero_copy_only=False) for place in rules.numbers)
    if not len(columns[0]) or any(max(-np.fmin.reduce(one), np.fmax.reduce(one)) >= 2**53 for one in arrays):
        return None
    return columns if _any_filled(columns, len(columns[0])).all() else None


def _for_arrow(records: Any, data: bytes, rules: RowRules) -> bytes:
    """The records end to end, as `data` has them, without the spaces that Arrow would take for cells or for text."""
    if rules.literal or not data:
        return data
    if rules.delimiter == " " and b'"' not in data:
        words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(records.cast(pa.string())))
        return bytes_of(pc.binary_join_element_wise(pc.binary_join(words, " "), "", "\n"))
    if rules.delimiter != " " and b'"' in data and _has_space_before_quote(data):
        return bytes_of(pc.replace_substring_regex(records, rf'(\x{ord(rules.delimiter):02x}) +"', r'\1"'))
    return data


def _read_with_arrow(data: bytes, rules: RowRules, numbers: tuple[int, ...] = ()) -> tuple[list[Any], list[int]]:
    """The columns of those records that have the usual number of cells, and the places of the other records.

    With `numbers`, such a record or a cell that is no number raises `ArrowInvalid` instead.
    """
    names, refused, has_quotes = [str(place) for place in range(rules.usual_cells)], [], b'"' in data
    if not data:
        return [pa.array([], pa.string())] * len(names), []

    def refuse(row: Any) -> str:
        refused.append(row.number - 1)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=rules.delimiter,
            quote_char='"' if has_quotes else False,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=None if numbers else refuse,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types={name: pa.float64() if place in numbers else pa.string() for place, name in enumerate(names)},
            null_values=["", "NA"],
            decimal_point=rules.decimal,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns], refused


def _has_space_before_quote(data: bytes) -> bool:
    return b" " in data and b' "' in data  # the search for one byte is many times quicker


def _are_headings(first_column: Any, rules: RowRules) -> NDArray[np.bool_]:
    if rules.headings and pa.types.is_string(first_column.type):
        return mask_of(pc.is_in(first_column, pa.array(rules.headings)))
    return np.zeros(len(first_column), bool)


def _trimmed(column: Any) -> Any:
    data = bytes_of(column) if pa.types.is_string(column.type) else b""
    if not data.isascii() or any(space in data for space in _WHITESPACE):
        return pc.utf8_trim_whitespace(column)
    return column


def _any_filled(columns: list[Any], rows: int) -> NDArray[np.bool_]:
    filled = np.zeros(rows, bool)
    for column in columns:
        is_text = pa.types.is_string(column.type)
        if (
            filled := filled | (pc.binary_length(column).to_numpy() > 0 if is_text else mask_of(column.is_valid()))
        ).all():
            break
    return filled


def _wrong_width(cells: int, rules: RowRules) -> str:
    return f"{cells} cells, but the header has {rules.widths[-1]}"
