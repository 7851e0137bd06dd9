"""A part's ledger: one entry for each of its items. It is written last, and so commits the part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tensormill.dataset.digest import Hashes
from tensormill.dataset.parts import Part, parquet_bytes, read_parquet
from tensormill.dataset.schema import Field
from tensormill.store import disk

BUILT, SKIPPED, FAILED = "built", "skipped", "failed"

_HEADER_KEY = b"tensormill"


class Entry(NamedTuple):
    """What became of one item, and what it was made from."""

    key: str
    version: int  # hash of the item's value
    stamp: int  # hash of its files' paths, sizes and mtimes
    content: int  # hash of its files' bytes
    recipe: str  # id of the data settings and code
    outcome: str
    rows: int = 0
    kind: str | None = None  # of a failure: the exception's class, or how the worker ended
    reason: str | None = None
    detail: str | None = None  # of a failure: the traceback
    note: str | None = None  # JSON from the pipeline


_TYPES = dict.fromkeys(("version", "stamp", "content"), pa.uint64()) | {"rows": pa.int64()}


@dataclass(frozen=True)
class Header:
    """Kept in the ledger's metadata, so that a part can be taken up without a manifest."""

    part: Part
    schema: dict[str, Field] | None


@dataclass(frozen=True)
class Ledger:
    """`table` has the columns of `Entry`, and `digest`: the hash of each item's rows."""

    part: Part
    schema: dict[str, Field] | None
    table: Any


def ledger_file(name: str) -> str:
    return f"ledgers/{name}.parquet"


def write_ledger(folder: Path, header: Header, entries: Sequence[Entry], digests: Hashes) -> Part:
    """Commit a part. The result lists the ledger among its files."""
    columns = {
        name: pa.array(values, _TYPES.get(name, pa.string()))
        for name, values in zip(Entry._fields, zip(*entries, strict=True), strict=True)
    }
    table = pa.table(columns | {"digest": digests}, metadata={_HEADER_KEY: msgspec.json.encode(header)})
    path = ledger_file(header.part.name)
    return _listing(header.part, disk.write(folder / path, [parquet_bytes(table)]))


def read_ledger(folder: Path, name: str, columns: Sequence[str] | None = None) -> Ledger:
    data = (folder / ledger_file(name)).read_bytes()
    metadata = pq.read_metadata(pa.BufferReader(data)).metadata
    header = msgspec.json.decode(metadata[_HEADER_KEY], type=Header)
    part = _listing(header.part, disk.Stored(len(data), xxhash.xxh3_64_hexdigest(data)))
    return Ledger(part, header.schema, read_parquet(data, columns))


def entries_of(table: Any) -> Iterator[Entry]:
    return map(Entry._make, zip(*(table[name].to_pylist() for name in Entry._fields), strict=True))


def _listing(part: Part, ledger: disk.Stored) -> Part:
    return replace(part, files=part.files | {ledger_file(part.name): ledger})
