"""CSV files. A quoted cell may hold line ends, so such a file is one block, and is always read from its start."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from tensormill.core.contract.table_columns import carried_fields, carried_values
from tensormill.dataset.schema import Field
from tensormill.errors import Refused
from tensormill.sources.tabular.pieces import ArrowPiece
from tensormill.tables import Dialect, Table, encoding_of, open_table
from tensormill.tables.layout import NoHeader
from tensormill.tables.prose import headless_delimiter, is_unquoted_tsv, open_prose
from tensormill.tables.records import NO_DELIMITER, read_records

_CURE = "If the file has no header, give --column-names."
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def learn(path: Path, dialect: Dialect, expected: Sequence[str], names: Sequence[str], texts: Sequence[str]) -> str:
    """Read the whole file for its encoding and quoting, and for the narrowest type of each column that loses nothing.

    `names` are those of the columns, if the file has no header. The columns in `texts` stay text whatever they hold.
    """
    dialect = replace(dialect, encoding=encoding_of(path, dialect.encoding))
    if names:
        delimiter = headless_delimiter(path, dialect, len(names))
    else:
        try:
            table = open_table(path, dialect, expect=expected)
        except NoHeader as error:
            raise Refused(f"{error} {_CURE}") from None
        delimiter = table.content.delimiter or NO_DELIMITER
    if names and delimiter == NO_DELIMITER:
        quoted = ".csv" in map(str.lower, path.suffixes)
    else:
        quoted = delimiter != "\t" or not is_unquoted_tsv(path, dialect.encoding)
    prose = [delimiter, quoted] if names or not quoted else []
    if prose:
        table = open_prose(path, dialect, delimiter, names, quoted=quoted)
    kept_as_text = set(map(table.require, texts))
    fields = carried_fields(table, [name for name in table.columns if name not in kept_as_text])
    dtypes = {name: fields[name].dtype if name in fields else "string" for name in table.columns}
    if not names:
        _warn_of_lost_rows(table, dtypes)
    return json.dumps([dialect.encoding, dtypes, *prose])


def pieces(
    path: Path, dialect: Dialect, expected: Sequence[str], names: Sequence[str], learned: str
) -> Iterator[ArrowPiece]:
    """An `expected` column is found whatever its letter case and spaces, and gets the name that was asked for."""
    encoding, dtypes, *prose = json.loads(learned)
    dialect = replace(dialect, encoding=encoding)
    if prose:
        table = open_prose(path, dialect, prose[0], names, quoted=prose[1])
    else:
        table = open_table(path, dialect, expect=expected)
    renamed = {table.find(name): name for name in expected}
    for chunk in table.chunks():
        columns = {renamed.get(n, n): carried_values(chunk, n, Field(dtype)) for n, dtype in dtypes.items()}
        yield ArrowPiece(columns, chunk.lines, chunk.bad, {renamed.get(n, n): chunk.raw(n) for n in dtypes})


def _warn_of_lost_rows(table: Table, dtypes: Mapping[str, str]) -> None:
    """A row that is taken for a title or a header would otherwise vanish in silence."""
    warn = logging.getLogger("tensormill").warning
    heading = [line for line in table.content.heading if line.strip() and not line.lower().startswith("sep=")]
    lines = list(enumerate(map(str.encode, heading), 1))
    if len(lines) > 1 and len(list(read_records(lines, table.content.delimiter or NO_DELIMITER))) > 1:
        warn(
            '%s: the lines from "%.60s" down to the header "%.60s" are not read as rows. %s If it has one column, '
            "give --delimiter tab.",
            *(table.name, heading[0], heading[-1], _CURE),
        )
    elif (name := _name_like_a_value(table, dtypes)) is not None:
        warn('%s: the first line is read as the header, but "%.60s" looks like a value. %s', table.name, name, _CURE)


def _name_like_a_value(table: Table, dtypes: Mapping[str, str]) -> str | None:
    """A first name that is a number above numbers, a name that its column repeats, or a sentence that stands alone."""
    first = table.columns[0]
    if _NUMBER.fullmatch(first) and dtypes[first] != "string":
        return first
    if len(table.columns) == 1 and len(first.split()) > 4:
        return first
    chunk = next(table.chunks())
    return next((n for n in table.columns if (pc.sum(pc.equal(chunk.text(n), n)).as_py() or 0) > 1), None)
