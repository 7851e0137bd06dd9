"""The source of rows: which blocks a table file has, and how their rows are keyed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tensormill.core.changes.input_files import walk_files
from tensormill.core.contract.source import Block, Source, Values
from tensormill.dataset.ledger import Outcome
from tensormill.errors import Refused
from tensormill.sources import content_hash
from tensormill.sources.open_block import held, read_unchanged, release, size_and_stamp
from tensormill.sources.tabular import delimited, json_lines, parquet
from tensormill.sources.tabular.pieces import Cursor, Piece, Span, require_columns
from tensormill.sources.unreadable import listed_with, unreadable
from tensormill.tables import BadRow, Dialect, encoding_of, is_packed, open_source, read_line_blocks
from tensormill.text import printable

Format = Literal["parquet", "json lines", "json array", "delimited"]

BLOCK_BYTES = 8 << 20
"""A file up to this size is one block, which the driver never opens. Larger JSON lines are cut into such ranges."""

_PAGE_ITEMS = 65_536
_JSON_LINES = (".jsonl", ".ndjson")
_TEXT = (*_JSON_LINES, ".json", ".csv", ".tsv")
_LINES = (".txt", ".txt.gz", ".txt.zst")
_SUFFIXES = (".parquet", ".pq", *(suffix + packing for suffix in _TEXT for packing in ("", ".gz", ".zst")))


@dataclass(frozen=True)
class RowSource(Source):
    """`kept` are columns that every file must have."""

    glob: str
    key: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    kept: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()

    @property
    def numbers_repeats(self) -> bool:
        return self.key is None

    def settings(self) -> Mapping[str, Any]:
        columns = {"column_names": self.column_names or None, "text_columns": self.text_columns or None}
        return {"rows": self.glob, "key": self.key, **columns, **vars(self.dialect)}

    def requiring(self, names: Sequence[str]) -> Self:
        return replace(self, kept=tuple(names))

    def identity(self) -> Any:
        texts = [sorted(self.text_columns)] if self.text_columns else []
        return ["rows", self.key, vars(self.dialect), self.kept, *self.column_names, *texts]

    def info(self) -> Mapping[str, Any]:
        return {"numbered_keys": True} if self.key is None else {}

    def blocks(self) -> Iterator[Block]:
        for name, path in walk_files(self.glob, "--rows", suffixes=_SUFFIXES + _LINES * (len(self.column_names) == 1)):
            size, stamp = size_and_stamp(path)
            for span, span_size in self._spans(path, size):
                name_in_file = f"{printable(name)} {span.row_group} {span.byte_range}"
                yield Block(name_in_file, stamp, (printable(name), span), span_size)

    def checksum(self, block: Block) -> str:
        span: Span = block.where[1]
        digest = xxhash.xxh3_128(f"{span.byte_range is None} {_is_named_json(span.path)}".encode())
        if span.byte_range is not None:
            for text in json_lines.texts_in(span):
                digest.update(text)
            return digest.hexdigest()
        types, ranges = ("", [(0, 2**63)]) if span.row_group is None else parquet.stored_form(span.path, span.row_group)
        digest.update(types.encode())
        with open_source(span.path) as file:
            for start, stop in ranges:
                file.seek(start)
                while data := file.read(min(1 << 20, stop - file.tell())):
                    digest.update(data)
        return digest.hexdigest()

    def list(self, block: Block) -> Iterator[pa.Table]:
        """The lines of a CSV file that are no rows come last, so that an item's index is also its row's."""
        name, span = block.where
        learned: str = (form := self._format(span))
        if form == "delimited":
            learned = delimited.learn(span.path, self.dialect, self._expected, self.column_names, self.text_columns)
        elif self.text_columns:
            raise Refused(f"{span.path} is not CSV, so its values have their own types. Leave out --text-columns.")
        tables: list[pa.Table] = []
        bad: list[BadRow] = []
        unchecked = form != "json lines" or not (span.byte_range or (0,))[0]
        for piece in self._pieces(span, learned):
            if unchecked and (names := piece.names()):
                require_columns(span.path, names, self.key, () if form.startswith("json") else self.kept)
                unchecked = False
            table, more = self._listed(piece, name, learned)
            tables.append(table)
            bad += more
            if sum(map(len, tables)) >= _PAGE_ITEMS:
                yield pa.concat_tables(tables)
                tables = []
        decided = dict(enumerate(_failure(f"{name}, line {line}", reason) for line, reason in bad))
        keys, versions = pa.nulls(len(bad), pa.string()), np.zeros(len(bad), np.uint64)
        yield pa.concat_tables([*tables, listed_with(keys, versions, decided, learned=learned)])

    def read(self, block: Block, start: int, listed: pa.Table) -> Values:
        span: Span = block.where[1]

        def read() -> Values:
            cursor = partial(held, (self, block), lambda: Cursor(self._pieces(span, block.learned)))
            if start < cursor().start:
                release()
            return cursor().read(start, start + len(listed))

        return read_unchanged(span.path, block.stamp, read)

    def place(self, block: Block, index: int) -> str:
        name, span = block.where
        for piece in self._pieces(span, block.learned):
            if index < len(piece):
                return _place(name, block.learned, piece, index)
            index -= len(piece)
        return str(name)

    @property
    def _expected(self) -> tuple[str, ...]:
        return (*filter(None, [self.key]), *self.kept)

    def _spans(self, path: Path, size: int) -> Iterator[tuple[Span, int]]:
        form = self._format(Span(path), head_only=True) if size > BLOCK_BYTES else None
        if form == "parquet":
            yield from ((Span(path, row_group=index), one) for index, one in enumerate(parquet.row_group_sizes(path)))
        elif form == "json lines" and self._can_be_cut(path):
            for start in range(0, size, BLOCK_BYTES):
                yield Span(path, byte_range=(start, start + BLOCK_BYTES)), BLOCK_BYTES
        elif size:
            yield Span(path), size

    def _format(self, span: Span, *, head_only: bool = False) -> Format:
        if span.byte_range is not None:
            return "json lines"
        head = _head(span.path)
        if head.startswith(parquet.MAGIC):
            return "parquet"
        # The encoding of the rest does not matter for two characters of ASCII, and finding it may read the whole file.
        encoding = "utf-8" if head_only else self.dialect.encoding
        start = b"".join(next(read_line_blocks(span.path, encoding), b"")[:4096].split())
        if self.column_names and start:
            if _is_named_json(span.path) or ".json" in span.path.suffixes:
                raise Refused(f"{span.path} is JSON, which names its own columns. Leave out --column-names.")
            return "delimited"
        if start.startswith((b"[{", b"[]")):
            return "json array"
        return "json lines" if not start or start.startswith(b"{") or _is_named_json(span.path) else "delimited"

    def _can_be_cut(self, path: Path) -> bool:
        head = _head(path)
        return not is_packed(path) and b"\n" in head and encoding_of(head, self.dialect.encoding, str(path)) == "utf-8"

    def _pieces(self, span: Span, learned: str) -> Iterator[Piece]:
        if learned == "parquet":
            return parquet.pieces(span)
        if learned == "json lines":
            return json_lines.pieces(span, self.dialect.encoding)
        if learned == "json array":
            return json_lines.array_pieces(span.path, self.dialect.encoding)
        return delimited.pieces(span.path, self.dialect, self._expected, self.column_names, learned)

    def _listed(self, piece: Piece, name: str, learned: str) -> tuple[pa.Table, Sequence[BadRow]]:
        found = piece.described(self.key)
        keys = content_hash.as_hex(found.versions) if found.keys is None else found.keys
        keyless = np.flatnonzero(pc.equal(keys.fill_null(""), "")).tolist()
        reasons = chain(((index, f'no value in "{self.key}", the --key') for index in keyless), found.broken.items())
        decided = {index: _failure(_place(name, learned, piece, index), reason) for index, reason in reasons}
        return listed_with(keys, found.versions, decided, learned=learned), found.bad


def _place(name: str, learned: str, piece: Piece, index: int) -> str:
    return f"{name}, {'row' if learned in ('parquet', 'json array') else 'line'} {piece.number(index)}"


def _failure(place: str, reason: str) -> tuple[str, Outcome]:
    """A row that cannot be read has its place for a key."""
    return place, unreadable(reason)


def _head(path: Path) -> bytes:
    with open_source(path) as file:
        return file.read(256 << 10)


def _is_named_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_JSON_LINES)
