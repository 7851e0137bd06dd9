"""Open a table for `init`, guessing whether it is laid out as a spreadsheet's or as a logger's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tensormill import Refused
from tensormill.tables import Chunk, Content, Dialect, Table, open_table


@dataclass(frozen=True)
class LoggerContent(Content):
    """Marks a table that was read with the logger layout, which the spec must then ask for."""


def open_for_survey(source: Path | bytes, dialect: Dialect, expected: Sequence[str], place: str) -> Table:
    """The plain reading, unless the logger layout finds another header, rows of units, or fewer broken lines."""
    try:
        plain: Table | None = open_table(source, dialect, expect=expected, name=place)
    except Refused:
        plain = None
    if plain and plain.content.delimiter is None:
        return plain
    logger = open_table(source, dialect, expect=expected, name=place, layout="logger")
    if plain and not _reads_better(logger, plain):
        return plain
    return Table(place, LoggerContent(**vars(logger.content)), dialect)


def with_dialect(chunk: Chunk, dialect: Dialect) -> Chunk:
    """The same rows, with their numbers and dates read in another way."""
    if dialect == chunk.table.dialect:
        return chunk
    return replace(chunk, table=Table(chunk.table.name, chunk.table.content, dialect))


def _reads_better(logger: Table, plain: Table) -> bool:
    is_same = (logger.content.names, logger.content.heading) == (plain.content.names, plain.content.heading)
    if any(line.count('"') % 2 for line in logger.content.heading[len(plain.content.heading) :][:1]):
        return False  # What looks like a line of units is the start of a row with a cell of several lines.
    if not is_same and any(logger.content.names):
        return True
    first = next(plain.chunks())
    if is_same:
        return bool(first.bad) and len(next(logger.chunks()).bad) < len(first.bad)
    words = {
        name for name in plain.content.names if re.match(r"\W*[^\W\d]", name) and name.lower() not in ("na", "nan")
    }
    has_header = len(words) > max(1, len(plain.columns) / 2) and len(logger.content.heading) == len(
        plain.content.heading
    )
    return not has_header or len(first.bad) > len(first)
