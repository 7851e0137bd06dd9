"""The one reader of users' tables, text and specs. It takes files as people really save them, and says what it guesses.

Start at `open_table`, `read_lines` and `read_document`. The names here are public, and docs/toolkit.md describes them.
"""

from typing import TYPE_CHECKING

from tensormill.lazy import lazy_names
from tensormill.tables import limits

if TYPE_CHECKING:
    from tensormill.tables.cells import Ambiguous, Cells
    from tensormill.tables.content import BadRow, Content, Piece
    from tensormill.tables.dates import parse_stamps
    from tensormill.tables.dialect import Dialect
    from tensormill.tables.documents import read_document
    from tensormill.tables.lines import encoding_of, read_line_blocks, read_lines, read_text
    from tensormill.tables.names import folded, local_path, plain_path
    from tensormill.tables.numbers import plain_numbers
    from tensormill.tables.reader import Chunk, Table, open_table
    from tensormill.tables.streams import is_packed, open_source, read_blocks

__all__ = [
    "Ambiguous", "BadRow", "Cells", "Chunk", "Content", "Dialect", "Piece", "Table", "encoding_of", "folded",
    "is_packed", "limits", "local_path", "open_source", "open_table", "parse_stamps", "plain_numbers", "plain_path",
    "read_blocks", "read_document", "read_line_blocks", "read_lines", "read_text",
]  # fmt: skip

__getattr__ = lazy_names(__name__)
