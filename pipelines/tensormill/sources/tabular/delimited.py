"""CSV files. A quoted cell may hold line ends, so such a file is one block, and is always read from its start."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensormill.core.contract.table_columns import carried_fields, carried_values
from tensormill.dataset.schema import Field
from tensormill.sources.tabular.pieces import ArrowPiece
from tensormill.tables import Dialect, encoding_of, open_table


def learn(path: Path, dialect: Dialect, expected: Sequence[str]) -> str:
    """Read the whole file for its encoding, and for the narrowest type of each column that loses nothing."""
    encoding = encoding_of(path, dialect.encoding)
    table = open_table(path, Dialect(**vars(dialect) | {"encoding": encoding}), expect=expected)
    return json.dumps([encoding, {name: field.dtype for name, field in carried_fields(table, table.columns).items()}])


def pieces(path: Path, dialect: Dialect, expected: Sequence[str], learned: str) -> Iterator[ArrowPiece]:
    """An `expected` column is found whatever its letter case and spaces, and gets the name that was asked for."""
    encoding, dtypes = json.loads(learned)
    table = open_table(path, Dialect(**vars(dialect) | {"encoding": encoding}), expect=expected)
    renamed = {table.find(name): name for name in expected}
    for chunk in table.chunks():
        columns = {renamed.get(n, n): carried_values(chunk, n, Field(dtype)) for n, dtype in dtypes.items()}
        yield ArrowPiece(columns, chunk.lines, chunk.bad, {renamed.get(n, n): chunk.raw(n) for n in dtypes})
