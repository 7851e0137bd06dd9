"""A part's ledger has one entry for each of its items. It is written last, and so commits the part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from tensormill.dataset.parts import Part, parquet_bytes, read_parquet
from tensormill.dataset.schema import Field
from tensormill.store.contract import Store, Stored

BUILT, SKIPPED, FAILED = "built", "skipped", "failed"

LEDGER_SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "version": pa.uint64(),  # the hash of the item's value
        "stamp": pa.uint64(),  # the hash of its files' paths, sizes and mtimes
        "content": pa.uint64(),  # the hash of its files' bytes
        "recipe": pa.string(),  # the id of the data settings and code that it was made with
        "outcome": pa.string(),
        "rows": pa.int64(),
        "kind": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "note": pa.string(),
        "digest": pa.uint64(),  # the hash of its rows
    }
)

OUTCOME_COLUMNS = ("outcome", "kind", "reason", "detail", "note")

_HEADER_KEY = b"tensormill"


@dataclass(frozen=True)
class Outcome:
    """Why an item has no rows. Workers, the driver, events and `failures` all use this one shape."""

    outcome: str  # SKIPPED or FAILED
    kind: str | None = None  # of a failure: the exception's class, or how the worker ended
    reason: str | None = None
    detail: str | None = None  # of a failure: the traceback
    note: str | None = None  # JSON from the pipeline
    unexpected: bool = False  # whether it counts towards stopping the build; the ledger does not keep this


@dataclass(frozen=True)
class Header:
    """What a ledger's metadata says about its part, so that the part can be taken up without a manifest."""

    part: Part
    schema: dict[str, Field] | None


@dataclass(frozen=True)
class Ledger:
    header: Header
    table: pa.Table


def ledger_file(name: str) -> str:
    return f"ledgers/{name}.parquet"


def write_ledger(store: Store, header: Header, table: pa.Table) -> Part:
    """Commit a part, and return it with the ledger listed among its files."""
    table = table.replace_schema_metadata({_HEADER_KEY: msgspec.json.encode(header)})
    return _with_ledger(header.part, store.put(ledger_file(header.part.name), [parquet_bytes(table)]))


def read_ledger(store: Store, name: str, columns: Sequence[str] | None = None) -> Ledger:
    data = store.read(ledger_file(name))
    header = msgspec.json.decode(pq.read_metadata(pa.BufferReader(data)).metadata[_HEADER_KEY], type=Header)
    part = _with_ledger(header.part, Stored(len(data), xxhash.xxh3_64_hexdigest(data)))
    return Ledger(replace(header, part=part), read_parquet(data, columns))


def outcomes_in(table: pa.Table) -> Iterator[tuple[int, str, Outcome]]:
    """The place, key and outcome of each entry of a ledger that has no rows."""
    places = pc.indices_nonzero(pc.not_equal(table["outcome"], BUILT))
    for place, entry in zip(places.to_pylist(), table.take(places).to_pylist(), strict=True):
        yield place, entry["key"], Outcome(**{name: entry[name] for name in OUTCOME_COLUMNS})


def _with_ledger(part: Part, ledger: Stored) -> Part:
    return replace(part, files=part.files | {ledger_file(part.name): ledger})
