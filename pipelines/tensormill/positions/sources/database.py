"""A table of an SQLite database, which is only ever read."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from operator import methodcaller
from pathlib import Path

from tensormill import Field, Item, Outage, Refused
from tensormill.positions.sources.contract import Loaded
from tensormill.positions.sources.records import LEFT_OUT, Record, load_records, version_of
from tensormill.tables import folded
from tensormill.toolkit import nearest

_RANGE_ROWS = 4096
_MOST_VARIABLES = 999  # in one query, for SQLite before 3.32
_LOCK_WAIT_S = 30.0
_EXACT_AS_FLOAT = 2**53
_CHANGED = "the row was edited or deleted during the build. Build again."
# For a column of NULLs alone, by a word of its declared type, as SQLite itself decides.
_DECLARED = {"INT": "int64", "BOOL": "int64", "BLOB": "binary"} | dict.fromkeys(
    ("REAL", "FLOA", "DOUB", "NUM"), "float64"
)


class Database:
    """An item is a row, known by its id and a hash of its cells: in WAL mode a file's mtime shows no commit.

    Workers fetch their own rows. Where no index on a whole-number id lets them, each item carries its row. So it
    does in WAL mode, whose readers share memory and must therefore all be on one machine.
    """

    usual_rows = 1

    def __init__(self, path: Path, table: str) -> None:
        self._path = path
        with self._reading(Refused) as database:
            self.table = _find_table(database, table, path)
            declared = dict(
                database.execute("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1", [self.table])
            )
            id_name, fen_name = self._find_column("id", list(declared)), self._find_column("fen", list(declared))
            others = [name for name in declared if name not in (id_name, fen_name, LEFT_OUT)]
            self._id, self._from = _quoted(id_name), f"FROM {_quoted(self.table)}"
            self._select = f"SELECT {', '.join(map(_quoted, [id_name, fen_name, *others]))} {self._from}"
            self._refuse_bad_ids(database)
            self.fields = self._survey(database, {name: declared[name] for name in (id_name, *others)})
            self.id_field = self.fields.pop(id_name)
            steps = database.execute(f"EXPLAIN QUERY PLAN {self._select} WHERE {self._id} BETWEEN 0 AND 1")
            self._indexed = self.id_field.dtype == "int64" and not any("SCAN" in step[-1] for step in steps.fetchall())
            self._fetches = self._indexed and database.execute("PRAGMA journal_mode").fetchone()[0] != "wal"

    def items(self) -> Iterator[Item]:
        with self._reading(Refused) as database:
            if self._indexed:
                for row in self._by_range(database):
                    yield Item(str(row[0]), row[0] if self._fetches else row, version=version_of(row))
            else:
                yield from (Item(str(row[0]), row) for row in database.execute(f"{self._select} ORDER BY {self._id}"))

    def load(self, items: Sequence[Item]) -> Loaded:
        records = self._fetched(items) if self._fetches else [item.value for item in items]
        return load_records(records, self.id_field, self.fields, lambda place: "")

    def _by_range(self, database: sqlite3.Connection) -> Iterator[Record]:
        """A query for each range of ids, so that a program that is writing never waits long for us."""
        first = f"ORDER BY {self._id} LIMIT {_RANGE_ROWS}"
        rows = database.execute(f"{self._select} {first}").fetchall()
        while rows:
            yield from rows
            rows = database.execute(f"{self._select} WHERE {self._id} > ? {first}", rows[-1][:1]).fetchall()

    def _fetched(self, items: Sequence[Item]) -> list[Record | str]:
        rows: dict[object, Record] = {}
        with self._reading(Outage) as database:
            for start in range(0, len(items), _MOST_VARIABLES):
                ids = [item.value for item in items[start : start + _MOST_VARIABLES]]
                query = f"{self._select} WHERE {self._id} IN ({','.join('?' * len(ids))})"
                rows |= {version_of(row): row for row in database.execute(query, ids)}
        return [rows.get(item.version, _CHANGED) for item in items]

    def _find_column(self, wanted: str, names: list[str]) -> str:
        for name in sorted(names, key=lambda name: name.lower() != wanted):
            if folded(name) == wanted:
                return name
        raise Refused(f'{self._path}: table "{self.table}" has no column "{wanted}"; {nearest(wanted, names)}')

    def _refuse_bad_ids(self, database: sqlite3.Connection) -> None:
        query = f"SELECT {self._id}, count(*) {self._from} GROUP BY 1 HAVING count(*) > 1 OR {self._id} IS NULL LIMIT 1"
        for value, count in database.execute(query).fetchall():
            raise Refused(
                f'{self._path}: in table "{self.table}" the id of {count:,} of the rows is '
                f"{'NULL' if value is None else repr(value)}. Give each row an id of its own."
            )

    def _survey(self, database: sqlite3.Connection, declared: dict[str, str]) -> dict[str, Field]:
        """One type for each column. SQLite enforces none, so it is asked which types the cells have."""
        kinds = (
            f"group_concat(DISTINCT CASE WHEN typeof({name}) = 'integer' AND {name} NOT BETWEEN -{_EXACT_AS_FLOAT} "
            f"AND {_EXACT_AS_FLOAT} THEN 'long' ELSE typeof({name}) END)"
            for name in map(_quoted, declared)
        )
        found = database.execute(f"SELECT {', '.join(kinds)} {self._from}").fetchone()
        return {name: _field(declared[name], seen or "null") for name, seen in zip(declared, found, strict=True)}

    @contextlib.contextmanager
    def _reading(self, problem: type[Exception]) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(_connect(self._path)) as database:
                yield database
        except sqlite3.Error as error:
            cure = " Give other files to --input." if "not a database" in str(error) else ""
            raise problem(f"--db {self._path} cannot be read: {error}.{cure}") from error


def _connect(path: Path) -> sqlite3.Connection:
    # Reading in WAL mode makes two files beside the database, which only a connection that may write removes again.
    # Where a log is there already, such a connection could change the database by applying it.
    path = Path(os.fspath(path))  # For a database in a bucket, this is a local copy.
    has_log = any(Path(f"{path.resolve()}-{log}").exists() for log in ("wal", "journal"))
    database = sqlite3.connect(f"{path.as_uri()}?mode={'ro' if has_log else 'rw'}", timeout=_LOCK_WAIT_S, uri=True)
    try:
        database.execute("PRAGMA query_only = ON")
        database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        database.close()
        # WAL mode needs files beside the database, which a read-only folder forbids. With no log, none are needed.
        unwritable = error.sqlite_errorname in ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY")
        if not unwritable or Path(f"{path.resolve()}-wal").exists():
            raise
        database = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)
    database.text_factory = methodcaller("decode", "utf-8", "backslashreplace")
    return database


def _find_table(database: sqlite3.Connection, wanted: str, path: Path) -> str:
    names: list[str] = [
        n for (n,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    ]
    for name in names:
        if name.lower() == wanted.lower():
            return name
    raise Refused(f'{path} has no table "{wanted}" (--table); {nearest(wanted, names)}')


def _field(declared: str, seen: str) -> Field:
    kinds = set(seen.split(",")) - {"null"}
    if not kinds:
        return Field(next((dtype for word, dtype in _DECLARED.items() if word in declared.upper()), "string"))
    if kinds <= {"integer", "long"}:
        return Field("int64")
    return Field("float64" if kinds <= {"integer", "real"} else "binary" if "blob" in kinds else "string")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
