"""A FEN or a line of EPD on each line, read as a table whose other columns are the EPD operations."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from tensormill import Refused
from tensormill.positions.fen_fields import LONGEST_FEN, FenError, split_operations
from tensormill.tables import BadRow, Content, Dialect, Piece, Table, encoding_of, folded, read_lines

MOST_OPERATIONS = 256
_PIECE_ROWS = 8192
_PADDING = " \t\xa0\ufeff\x1a"

Cells = dict[str, str]


def open_fen_list(path: Path, dialect: Dialect) -> Table:
    encoding = encoding_of(path, dialect.encoding)
    names = {"fen": ""}
    for line, cells in _rows(path, encoding):
        names.update(cells or {})
        if len(names) > 1 + MOST_OPERATIONS:
            raise Refused(f"{path}, line {line}: more than the limit of {MOST_OPERATIONS} different EPD operations.")

    def pieces() -> Iterator[Piece]:
        rows = _rows(path, encoding)
        while some := list(islice(rows, _PIECE_ROWS)):
            good = {line: cells for line, cells in some if cells}
            columns = [pa.array([cells.get(name) for cells in good.values()], pa.string()) for name in names]
            bad = [BadRow(line, "not valid UTF-8") for line, cells in some if not cells]
            yield Piece(np.array(list(good), np.int64), columns, bad)

    return Table(str(path), Content(list(names), pieces), dialect)


def _rows(path: Path, encoding: str) -> Iterator[tuple[int, Cells | None]]:
    """(line, its cells, if it can be decoded), without blank lines and comments."""
    for line, content in read_lines(path, encoding):
        if content.lstrip().startswith(b"#"):
            continue
        try:
            text = content.decode().strip(_PADDING)
        except UnicodeDecodeError:
            yield line, None
            continue
        if text.startswith('"') and text.endswith('"'):  # as a spreadsheet saves a cell
            text = text[1:-1].replace('""', '"')
        if text.strip(",;" + _PADDING):
            yield line, _cells(text)


def _cells(text: str) -> Cells:
    """A line that is not valid stays as it is, for the parser to say why."""
    fields = text.split(None, 6)
    if len(text) > LONGEST_FEN or (len(fields) == 6 and fields[4].isdecimal() and fields[5].isdecimal()):
        return {"fen": text}
    try:
        fen, operations = split_operations(text)
    except FenError:
        return {"fen": text}
    if not operations:
        return {"fen": text}
    return {"fen": fen} | {f"source_{n}" if folded(n) == "fen" else n: value for n, value in operations.items()}
