"""Tables of free text as they are often published: without a header, or as TSV in which a quote is just a character."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tensormill.tables.content import Content
from tensormill.tables.dialect import Dialect
from tensormill.tables.layout import DELIMITERS
from tensormill.tables.lines import read_line_blocks, read_lines
from tensormill.tables.reader import Table
from tensormill.tables.records import NO_DELIMITER, fitted, read_records
from tensormill.tables.splitting import RowRules, split_rows

_HEAD_LINES = 300
_CLEAR_MAJORITY = 20
_QUOTED = re.compile(rb' *"(?:[^"]++|"")*+" *')


def headless_delimiter(path: Path, dialect: Dialect, width: int) -> str:
    """The delimiter that gives the most of the first rows this many cells."""
    if dialect.delimiter or width == 1:
        return dialect.delimiter or NO_DELIMITER
    head, widths = list(islice(read_lines(path, dialect.encoding), _HEAD_LINES)), range(width, width + 1)

    def fit(mark: str) -> tuple[int, int]:
        rows = [record.cells for record in read_records(head, mark)]
        return sum(fitted(cells, widths) is not None for cells in rows), sum(len(cells) > 1 for cells in rows)

    return max(DELIMITERS, key=fit)


def is_unquoted_tsv(path: Path, encoding: str | None) -> bool:
    """Whether every line has as many tabs, and most cells that hold a quote are not quoted as CSV would have them.

    Only blocks with quotes are looked at, and only until they leave no doubt.
    """
    counts: set[int] = set()
    stray = 0
    for block in read_line_blocks(path, encoding):
        lines = block.split(b"\n") if b'"' in block else []
        counts.update(line.count(b"\t") for line in lines if line)
        if len(counts) > 1:
            return False
        cells = (cell for line in lines if b'"' in line for cell in line.split(b"\t") if b'"' in cell)
        stray += sum(-1 if _QUOTED.fullmatch(cell) else 1 for cell in cells)
        if abs(stray) >= _CLEAR_MAJORITY:
            break
    return stray > 0


def open_prose(path: Path, dialect: Dialect, delimiter: str, names: Sequence[str], *, quoted: bool) -> Table:
    """Every line is a row. Without `names`, the file must not be `quoted`, and its first line gives them."""
    first_line, mark = 1, delimiter.encode()
    if not names:
        number, header = next(found for found in read_lines(path, dialect.encoding) if found[1].strip())
        first_line, names = number + 1, [cell.strip().decode(errors="replace") for cell in header.split(mark)]

    def requoted(line: bytes) -> bytes:
        return mark.join(b'"%b"' % cell.replace(b'"', b'""') if b'"' in cell else cell for cell in line.split(mark))

    def blocks() -> Iterator[bytes]:
        skip = first_line - 1
        for block in read_line_blocks(path, dialect.encoding):
            *above, block = block.split(b"\n", skip)
            skip -= len(above)
            yield block if quoted else b"\n".join(requoted(one) if b'"' in one else one for one in block.split(b"\n"))

    rules = RowRules(delimiter, range(len(names), len(names) + 1), len(names))
    return Table(
        str(path), Content(list(names), lambda: split_rows(blocks(), first_line, rules), set(), delimiter), dialect
    )
