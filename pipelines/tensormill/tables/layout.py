"""Find the delimiter and the header of delimited text from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tensormill.errors import Refused
from tensormill.tables import limits
from tensormill.tables.names import folded
from tensormill.tables.records import NO_DELIMITER, Record, read_records
from tensormill.tables.splitting import RowRules

DELIMITERS = ("\t", ";", "|", ",")  # the rarer in ordinary text, the more a regular pattern of it means
_DATUM = re.compile(r"[-+−]?[.,]?\d[\d.,:/ +\-TZeE]*")
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?\s*', re.IGNORECASE)


class NoHeader(Refused):
    """None of the first lines of a file can be its column names."""


@dataclass(frozen=True)
class Layout:
    """The column names, and the rules for the rows from `first_line` on. `sample` is the first of those rows."""

    names: list[str]
    first_line: int
    rules: RowRules
    sample: list[Record]


def find_layout(head: list[tuple[int, bytes]], delimiter: str | None, expect: Sequence[str], name: str) -> Layout:
    """The best reading has the most expected names in its header, and then the most rows as wide as that."""
    head, delimiter = without_excel_hint(head, delimiter)
    wanted, text = set(map(folded, expect)), b"".join(line for _, line in head)
    best: tuple[tuple[float, ...], Layout] | None = None
    absent = [mark for mark in (*DELIMITERS, NO_DELIMITER) if mark.encode() not in text]  # all give one column
    candidates = [delimiter] if delimiter else [m for m in (*DELIMITERS, NO_DELIMITER, " ") if m not in absent[1:]]
    for candidate in sorted(candidates, key=lambda mark: mark in absent or mark == " "):
        records = list(read_records([*head, (0, b"")], candidate))  # the blank line marks where the last record ends
        if (place := _header_place(records, wanted)) is None:
            continue
        header, below = records[place], [record for record in records[place + 1 :] if any(record.cells)]
        width = filled_width(header)
        regular = sum(filled_width(row) <= width <= len(row.cells) for row in below) / len(below) if below else 1.0
        numeric = all(_DATUM.fullmatch(cell) for row in below[:1] for cell in row.cells[1:] if cell)
        splits = width > 1 and regular >= 0.5 and (candidate != " " or (numeric and bool(below) and regular > 0.9))
        score = (
            len(wanted.intersection(map(folded, header.cells))),
            splits,
            splits and candidate != " ",
            round(regular, 1),
            -candidates.index(candidate),
        )
        if best is None or score > best[0]:
            best = score, _below_header(candidate, records, place)
        if score[:4] == (len(wanted), True, True, 1.0):
            break  # no other delimiter can do better
    if best is None:
        wish = f" such as {', '.join(expect)}" if expect else ""
        found = "no header in its first lines" if any(line.strip() for _, line in head) else "it is empty"
        raise NoHeader(f"{name}: {found}. A table starts with a line of column names{wish}.")
    return best[1]


def without_excel_hint(
    head: list[tuple[int, bytes]], delimiter: str | None
) -> tuple[list[tuple[int, bytes]], str | None]:
    """The lines below a first line such as "sep=;", and the delimiter that is given or that this line names."""
    if head and (hint := _EXCEL_HINT.fullmatch(head[0][1])):
        return head[1:], delimiter or hint[1].decode("latin-1")
    return head, delimiter


def _below_header(delimiter: str, records: list[Record], place: int) -> Layout:
    names, sample = list(records[place].cells), [record for record in records[place + 1 :] if any(record.cells)]
    while not names[-1] and not any(cell for row in sample for cell in row.cells[len(names) - 1 :]):
        names.pop()
    counts = Counter(len(row.cells) for row in sample if len(row.cells) >= len(names))
    rules = RowRules(
        delimiter, range(len(names), len(names) + 1), max(counts, key=counts.__getitem__, default=len(names))
    )
    return Layout(names, records[place + 1].line, rules, sample)


def _header_place(records: list[Record], wanted: set[str]) -> int | None:
    top = records[: limits.LINES_ABOVE_HEADER + 1]
    widths = Counter(filled_width(record) for record in records if any(record.cells))
    if not widths:
        return None
    usual = max(widths, key=lambda width: (widths[width], width))
    if wanted and wanted.issubset(map(folded, top[0].cells)) and filled_width(top[0]) >= usual:
        return 0
    found = [len(wanted.intersection(map(folded, record.cells))) if wanted else 0 for record in top]
    if max(found):
        best = [place for place, count in enumerate(found) if count == max(found)]
        return next((place for place in best if filled_width(top[place]) >= usual), best[0])
    # Titles and notes are narrower than the table, have gaps, hold data, or stand above a blank line.
    place, apart = None, True
    for index, record in enumerate(top):
        names = record.cells[: filled_width(record)]
        if len(names) < usual or (place is None and "" in names[1:] and sum(map(bool, names)) <= 0.7 * len(names)):
            apart = True
        elif not _holds_data(names):
            if apart and (place is None or _holds_data_below(records, index)):
                place = index
            apart = False
        elif place is not None and _holds_data_below(records, index):
            break
    return place


def _holds_data(cells: list[str]) -> bool:
    return sum(bool(_DATUM.fullmatch(cell)) for cell in cells[1:] or cells) >= max(1, len(cells) // 2) and not (
        cells[1:] == [str(number) for number in range(len(cells) - 1)] and len(cells) > 2  # columns 0, 1, 2, ...
    )


def _holds_data_below(records: list[Record], index: int) -> bool:
    below = records[:-1][index + 1 : index + 3]
    return bool(below) and all(_holds_data(record.cells) for record in below)


def filled_width(record: Record) -> int:
    """Without empty cells at the end."""
    if record.cells and record.cells[-1]:
        return len(record.cells)
    return next((len(record.cells) - back for back, cell in enumerate(reversed(record.cells)) if cell), 0)
