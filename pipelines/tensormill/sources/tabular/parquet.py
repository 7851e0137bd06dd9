"""Parquet files, a row group at a time."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tensormill.errors import Refused
from tensormill.sources.content_hash import decoded
from tensormill.sources.tabular.pieces import ArrowPiece, Span
from tensormill.store import disk
from tensormill.tables import open_source

MAGIC = b"PAR1"

_PIECE_ROWS, _PIECE_BYTES = 65_536, 8 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def row_group_sizes(path: Path) -> list[int]:
    with _opened(path) as file:
        return [file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)]


def stored_form(path: Path, row_group: int) -> tuple[str, list[tuple[int, int]]]:
    """All that a row group's values depend on: the file's types and codecs as text, and ranges of its bytes."""
    with _opened(path) as file:
        group = file.metadata.row_group(row_group)
        chunks = [group.column(index) for index in range(group.num_columns)]
        types = file.schema_arrow.to_string(show_schema_metadata=False)
    starts = [min(one.dictionary_page_offset or one.data_page_offset, one.data_page_offset) for one in chunks]
    ranges = [(start, start + one.total_compressed_size) for start, one in zip(starts, chunks, strict=True)]
    return f"{types} {group.num_rows} {[one.compression for one in chunks]}", ranges


def pieces(span: Span) -> Iterator[ArrowPiece]:
    """The unnamed index that pandas stores is left out: it is no data, and a new row would change it in all others."""
    with _opened(span.path) as file:
        names = [name for name in file.schema_arrow.names if not _PANDAS_INDEX.fullmatch(name)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise Refused(f'{span.path}: two columns are named "{twice}". Rename one.')
        first = 1
        for index in range(file.num_row_groups if span.row_group is None else span.row_group + 1):
            group = file.metadata.row_group(index)
            if span.row_group not in (None, index):
                first += group.num_rows
                continue
            size = max(1, min(_PIECE_ROWS, _PIECE_BYTES * group.num_rows // max(1, group.total_byte_size)))
            for batch in file.iter_batches(size, [index], use_threads=False):
                yield ArrowPiece({name: decoded(batch[name]) for name in names}, range(first, first + len(batch)))
                first += len(batch)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with open_source(path) as raw:
        try:
            yield pq.ParquetFile(raw, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if disk.is_outage(error) or isinstance(error, MemoryError):
                raise
            raise Refused(f"{path}: not a whole Parquet file ({str(error).strip()}). Copy it again.") from error
