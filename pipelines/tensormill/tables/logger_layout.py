"""Find the table in a file that an instrument or a logger wrote.

Such a file may have a long preamble, a header that is commented out, wider or narrower than the rows or absent, and
rows of units. What is regular about it is its rows, so they are found first, and the header is looked for above them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from tensormill.tables.layout import DELIMITERS, Layout, filled_width, without_excel_hint
from tensormill.tables.names import folded
from tensormill.tables.records import NO_DELIMITER, Record, read_records
from tensormill.tables.splitting import RowRules

_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DATUM = re.compile(
    r"[-+−]?[.,]?\d[\d.,:/ +\-TZeEW_]*"  # a number, or a date in digits
    r"|[^:]{0,30}\d[^:]{0,30}[ T_:]\d\d?:\d\d.{0,60}|\d\d?:\d\d.{0,20}"  # anything with a time of day
    r"|\d{1,4}[-/ .]+[^\W\d]{3,10}[-/ .,]+\d{1,4}|\d{4} ?[年년].{1,30}"
)
_NO_VALUE = {"", "na", "nan", "n/a", "#n/a", "null", "none", "-", "inf", "-inf"}
_COMMENT = re.compile(rb"\s*(?:#+|%+|//+)[ \t]*(?:(?:labels|fields|columns|names)\s*:?=?\s+)?", re.IGNORECASE)
_TIME_NAME = re.compile(r"^(t|ts)$|time|date|stamp|zeit|datum|fecha|epoch", re.IGNORECASE)
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,6}[/%°^²³µ]\S{0,8}|\S+-\d|-*|deg\w*( [cf])?|[mkunh]?(s|v|a|w|g|m|pa|hz|n|bar|volts?|sec)"
    r"|ts|rn|utc|seconds?|c|k|avg|smp|min|max|tot|ppm|rpm|psi|lux|[ymdhs]{2,4}[-:.].*",
    re.IGNORECASE,
)
_PADDED_NUMBERS = re.compile(r"-?\d+\s+[-+]?\d+")
_MOST_UNIT_ROWS = 5


@dataclass(frozen=True)
class _Rows:
    """The longest run of lines that look like rows. `numeric` are the columns that hold numbers or dates."""

    delimiter: str
    records: list[Record]
    run: list[Record]
    numeric: list[int]

    def fits(self, record: Record, *, same_width: bool = True) -> bool:
        """Whether a line has numbers and dates where these rows have them."""
        cells = record.cells
        if same_width and not min(filled_width(row) for row in self.run) <= len(cells):
            return False
        if same_width and filled_width(record) > len(self.run[0].cells) + 1:
            return False
        if cells[:1] != [""] and not any(row.cells[0] for row in self.run):
            return False
        kinds = [_kind(cells[place]) if place < len(cells) else "blank" for place in self.numeric]
        return kinds[0] != "text" and kinds.count("datum") > kinds.count("text")


def find_logger_layout(
    head: list[tuple[int, bytes]], delimiter: str | None, expect: Sequence[str], columns: Sequence[str] = ()
) -> Layout | None:
    """The layout, from a file's first lines; or None if they hold no rows of numbers or dates.

    `columns` are the names to give, whatever header there is. Without either, the names are empty.
    """
    head, delimiter = without_excel_hint(head, delimiter)
    if (rows := _find_rows(head, delimiter)) is None:
        return None
    records, lines = rows.records, dict(head)
    start = _first_row(rows)
    above = [_as_header(number, line, rows) for number, line in head if number < records[start].line]
    header = _choose_header([record for record in above if any(map(str.isalnum, "".join(record.cells)))], rows, expect)
    first_line = _line_below_units(header, rows, records[start].line) if header else records[start].line
    sample = [record for record in records if record.line >= first_line and any(record.cells)]
    counts = Counter(len(record.cells) for record in sample if rows.fits(record, same_width=False))
    usual = max(counts, key=lambda cells: (counts[cells], cells))
    fewest = min(
        cells for cells, count in counts.items() if (10 * count >= counts[usual] and 2 * count > 2) or cells == usual
    )
    used = max(filled_width(record) for record in sample if len(record.cells) == usual)
    names = list(columns) or (_aligned(header, rows, used, lines[rows.run[0].line]) if header else [])
    names = [f"{name}_{k + 1}" if name and names.index(name) < k else name for k, name in enumerate(names)]
    names += [""] * (used - len(names))
    # Loggers write their heading again when they restart. Its lines are known by their first cell.
    heading = [record for record in records if record.line < first_line and _kind(record.cells[0]) == "text"]
    has_text_first = any(_kind(row.cells[0]) == "text" for row in rows.run)
    rules = RowRules(
        rows.delimiter,
        range(min(fewest, len(names)), len(names) + 1),
        usual,
        multiline=False,
        keep_empty=True,
        comment=b"#",
        headings=() if has_text_first else tuple({record.cells[0] for record in heading}),
    )
    return Layout(names, first_line, rules, sample)


def _kind(cell: str) -> str:
    return "blank" if cell.lower() in _NO_VALUE else "datum" if _DATUM.fullmatch(cell) else "text"


def _find_rows(head: list[tuple[int, bytes]], delimiter: str | None) -> _Rows | None:
    """Of the delimiters that split a good share of the lines alike, the first in order of preference wins."""
    candidates = [delimiter] if delimiter else [*DELIMITERS, " ", NO_DELIMITER]
    text = b"".join(line for _, line in head)
    present = [mark for mark in candidates if mark in (delimiter, " ", NO_DELIMITER) or mark.encode() in text]
    found = [
        rows for mark in present if (rows := _longest_run(head, mark, must_split=mark not in (delimiter, NO_DELIMITER)))
    ]
    most = max((len(rows.run) for rows in found), default=0)
    return next((rows for rows in found if 3 * len(rows.run) >= most or len(rows.run) >= 30), None)


def _longest_run(head: list[tuple[int, bytes]], delimiter: str, *, must_split: bool) -> _Rows | None:
    content = [(number, b"" if _COMMENT.match(line) else line) for number, line in head]
    records = [record for record in read_records(content, delimiter, multiline=False) if any(record.cells)]

    def shape(record: Record) -> tuple[int, bool] | None:
        cells = record.cells
        if (must_split and len(cells) < 2) or not any(_kind(cell) == "datum" for cell in cells):
            return None
        if must_split and delimiter == " " and len(cells) == 2 and re.match(r"\d\d?:\d\d", cells[1]):
            return None  # a date and its time are one cell
        if must_split and delimiter == "," and any(_PADDED_NUMBERS.fullmatch(cell) for cell in cells[1:-1]):
            return None  # decimal commas, with spaces between the numbers
        return len(cells), _kind(cells[0]) == "text"

    runs = [list(run) for key, run in groupby(records, shape) if key]
    if not runs:
        return None
    run = max(
        reversed(runs), key=lambda run: len(run) * (1 + sum(_kind(cell) == "datum" for cell in run[-1].cells[:3]))
    )
    if len(runs[-1]) >= 10 and runs[-1][-1] is records[-1]:
        run = runs[-1]  # it reaches the end, so a longer run above it is a list of settings
    kinds = [Counter(map(_kind, column)) for column in zip(*(record.cells for record in run[-50:]), strict=True)]
    numeric = [place for place, count in enumerate(kinds) if count["datum"] > count["text"]]
    return _Rows(delimiter, records, run[-50:], numeric) if numeric else None


def _first_row(rows: _Rows) -> int:
    """The first record that fits and is followed by rows, not by more of the preamble."""
    fitting = [rows.fits(record) and not _only_numbers_columns(record) for record in rows.records]
    last = rows.records.index(rows.run[-1])
    for place in range(last):
        following = range(place + 1, min(place + 4, last + 1))
        has_names = any(all(_kind(cell) != "datum" for cell in rows.records[k].cells) for k in following[:1])
        if fitting[place] and not has_names and 2 * sum(fitting[k] for k in following) >= len(following):
            return place
    return last


def _only_numbers_columns(record: Record) -> bool:
    """Whether this is the header that pandas gives to columns without names: an empty cell, and then 0, 1, 2."""
    return len(record.cells) > 1 and record.cells == ["", *map(str, range(len(record.cells) - 1))]


def _as_header(number: int, line: bytes, rows: _Rows) -> Record:
    """A line above the rows, without its comment mark. Names in a comment may stand between spaces in any table."""
    comment = _COMMENT.match(line)
    if comment is None or line[comment.end() :].startswith(rows.delimiter.encode()):  # a column named "#"
        return next(read_records([(number, line)], rows.delimiter, multiline=False))
    bare = [(number, line[comment.end() :])]
    record, spaced = (next(read_records(bare, mark, multiline=False)) for mark in (rows.delimiter, " "))
    if len(record.cells) == 1 and len(spaced.cells) > 1:
        return spaced if len(spaced.cells) == len(rows.run[0].cells) else Record(number, [])
    return record


def _choose_header(above: list[Record], rows: _Rows, expect: Sequence[str]) -> Record | None:
    """The line with the most expected names. Failing that, the most like names of the lines just above the rows."""
    wanted, used = set(map(folded, expect)), max(map(filled_width, rows.run))
    found = [len(wanted.intersection(map(folded, record.cells))) for record in above]
    candidates = [record for record, count in zip(above, found, strict=True) if count == max(found) > 0]
    for record in [] if candidates else reversed(above[-_MOST_UNIT_ROWS - 3 :]):
        width = filled_width(record)
        is_prose = (rows.delimiter == " " and width > used) or (width == 1 and re.search("[:=]", record.cells[0]))
        if (max(2, 0.6 * used) <= width or width == used or _is_short_of_row_names(record, rows)) and not is_prose:
            candidates.insert(0, record)
        elif candidates and max(_name_score(one, used) for one in candidates) > 0.5:
            break
    best = max(reversed(candidates), key=lambda record: _name_score(record, used), default=None)
    return best if best and (max(found) or _name_score(best, used) > 0 or _only_numbers_columns(best)) else None


def _is_short_of_row_names(record: Record, rows: _Rows) -> bool:
    return (
        len(record.cells) == 1 and len(rows.run[0].cells) == 2 and re.fullmatch(r"[\w.]+", record.cells[0]) is not None
    )


def _name_score(record: Record, used: int) -> float:
    """Names differ from each other, are neither numbers nor units, are as many as the columns, and may name a time."""
    cells = record.cells[: filled_width(record)]
    words = {cell for cell in cells if cell and not _DATUM.fullmatch(cell)}
    units = sum(bool(_UNIT.fullmatch(word)) for word in words)
    if not words or any(cell.endswith((":", "=")) for cell in cells[:1]):
        return 0.0
    share = (len(words) - 0.8 * units - 0.5 * sum(map(bool, map(_DATUM.fullmatch, cells)))) / len(cells)
    return share + 0.6 * any(map(_TIME_NAME.search, words)) + 0.1 * (len(cells) == used)


def _line_below_units(header: Record, rows: _Rows, first_row: int) -> int:
    """Lines between the header and the first sound row are units. If they are many, they are broken rows."""
    between = [record for record in rows.records if header.line < record.line < first_row]
    units = [one for one in between[:_MOST_UNIT_ROWS] if not one.problem and _is_units(one, rows)]
    return next((record.line for record in between if record not in units), first_row)


def _is_units(record: Record, rows: _Rows) -> bool:
    return rows.numeric[0] >= len(record.cells) or _kind(record.cells[rows.numeric[0]]) != "datum"


def _aligned(header: Record, rows: _Rows, used: int, line: bytes) -> list[str]:
    """The names. If one is lacking, it is the first where rows start with a name or number of their own, as in R."""
    names = header.cells[: filled_width(header)]
    if len(header.cells) != used - 1 or len(names) != used - 1:
        return names
    first, second = ([row.cells[place] for row in rows.run] for place in (0, 1))

    def are_dates(cells: list[str]) -> bool:
        return _kind(cells[0]) == "datum" and not _NUMBER.fullmatch(cells[0])

    def rise(cells: list[str]) -> bool:
        numbers = [float(cell) for cell in cells if re.fullmatch(r"-?\d+\.?\d*", cell)]
        return len(numbers) == len(cells) and all(before < after for before, after in pairwise(numbers))

    if line.startswith(b'"') and not are_dates(first):
        has_row_names = True
    elif _TIME_NAME.search(names[0]):
        has_row_names = are_dates(second) or (rise(second) and all(map(str.isdigit, first)))
    else:
        has_row_names = are_dates(first) or (rise(first) and all(map(str.isdigit, first)))
    return ["", *names] if has_row_names else names
