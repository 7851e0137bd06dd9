"""Open a file of positions. Its kind is told from its first lines, and then from its name."""

import re
from functools import partial
from itertools import islice
from pathlib import Path

from tensormill import Refused
from tensormill.positions.sources.contract import Source
from tensormill.positions.sources.fen_list import open_fen_list
from tensormill.positions.sources.games import Games
from tensormill.positions.sources.table_file import TableFile
from tensormill.tables import Dialect, limits, open_source, open_table, read_lines

_PGN, _LIST, _TABLE = "pgn", "list", "table"
_FIRST_LINES = {
    _PGN: re.compile(rb'(\[\s*\w+\s+"|1\.\s*[a-hN][a-h]?[34]\s)'),
    _LIST: re.compile(rb'"?[1-8a-zA-Z]{1,8}(/[1-8a-zA-Z]{1,8}){7}'),
    _TABLE: re.compile(rb'\[?\s*\{\s*"|(.*[,;|\t])?[ "]*(fen|epd)[ "]*([,;|\t]|$)', re.IGNORECASE),
}
_COMMENT = re.compile(rb"#(?![,;|\t])")  # a first column may be named #
_SUFFIXES = {".pgn": _PGN, ".fen": _LIST, ".fens": _LIST, ".epd": _LIST}
_TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".json"}
_LOOKED_AT_BYTES = 4096


def open_file(path: Path, dialect: Dialect) -> Source:
    kind = _kind_of(path, dialect)
    if kind == _PGN:
        return Games(path, dialect.encoding)
    if kind == _LIST:
        return TableFile(partial(open_fen_list, path, dialect), has_ids=False)
    return TableFile(partial(open_table, path, dialect, expect=["fen", "epd"]), has_ids=True)


def _kind_of(path: Path, dialect: Dialect) -> str:
    with open_source(path) as file:
        magic = file.read(6)
    if magic == b"SQLite":
        raise Refused(f"--input {path} is an SQLite database. Give it to --db.")
    if magic.startswith((b"PAR1", b"PK\x03\x04")):
        return _TABLE
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    lines = (line[:_LOOKED_AT_BYTES].strip() for _, line in read_lines(path, dialect.encoding))
    telling = (line for line in islice(lines, limits.LINES_ABOVE_HEADER + 1) if line and not _COMMENT.match(line))
    for place, line in enumerate(telling):
        for kind, pattern in _FIRST_LINES.items():
            if pattern.match(line):
                # Above FENs in a .csv stands a header, though it does not say "fen".
                return _TABLE if kind == _LIST and place and suffix in _TABLE_SUFFIXES else kind
    return _SUFFIXES.get(suffix, _TABLE)
