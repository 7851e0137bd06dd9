"""Cut lines of delimited text into cells."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensormill.tables import limits

NO_DELIMITER = "\x1f"
"""For a table of one column."""

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class Record(NamedTuple):
    """One row's cells, trimmed; or no cells, and the `problem` that it has."""

    line: int
    cells: list[str]
    problem: str | None = None


def read_records(lines: Iterable[tuple[int, bytes]], delimiter: str, *, multiline: bool = True) -> Iterator[Record]:
    """A quoted cell may span lines. A quote that is never closed costs its own line, not those after it."""
    source = iter(lines)
    waiting: deque[tuple[int, bytes]] = deque()
    credit = limits.LINES_IN_A_CELL  # lines that may be read again, which keeps the time linear

    def following(taken: list[tuple[int, bytes]]) -> Iterator[str]:
        yield taken[0][1].decode() + "\n"
        while multiline and len(taken) < min(credit, limits.LINES_IN_A_CELL):
            if (line := waiting.popleft() if waiting else next(source, None)) is None:
                return
            taken.append(line)
            yield line[1].decode() + "\n"

    while line := waiting.popleft() if waiting else next(source, None):
        credit += 2
        taken = [line]
        try:
            if b'"' in line[1]:
                cells = next(csv.reader(following(taken), delimiter=delimiter, skipinitialspace=True, strict=True))
            else:
                cells = line[1].decode().split(None if delimiter == " " else delimiter)
        except (csv.Error, UnicodeDecodeError):
            credit -= len(taken)
            waiting.extendleft(reversed(taken[1:]))
            yield _alone(line, delimiter)
        else:
            yield Record(line[0], list(map(str.strip, cells)))


def _alone(line: tuple[int, bytes], delimiter: str) -> Record:
    number, content = line
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return Record(number, [], "not valid UTF-8")
    if text.count('"') % 2:
        return Record(number, [], "a quote is not closed")
    return Record(number, list(map(str.strip, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)))))
