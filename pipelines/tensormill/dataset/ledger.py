"""A part's ledger has one entry for each of its items. It is written last, and so commits the part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from tensormill.dataset.digest import Hashes
from tensormill.dataset.manifest import Recipes
from tensormill.dataset.parts import Part, parquet_bytes
from tensormill.dataset.schema import Field
from tensormill.store.contract import Store, Stored

BUILT, SKIPPED, FAILED = "built", "skipped", "failed"

MISFIT = "SchemaMisfit"
"""The kind of a failure whose rows did not fit the schema."""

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
        # Format 1 has none of the following.
        "key_hash": pa.uint64(),
        "signature": pa.string(),  # the narrowest types of its own rows, if the schema is inferred
        "opened": pa.list_(pa.string()),  # the files that the code opened for this item alone
        "opened_stamp": pa.uint64(),
        "opened_content": pa.uint64(),
    }
)

OUTCOME_COLUMNS = ("outcome", "kind", "reason", "detail", "note")

_FEW_WORDS = ("recipe", "outcome", "kind", "signature")
_HEADER_KEY = b"tensormill"


@dataclass(frozen=True)
class Outcome:
    """Why an item has no rows. Workers, the driver, events and `failures` all use this one shape."""

    outcome: str  # SKIPPED or FAILED
    kind: str | None = None  # of a failure: the exception's class, or how the worker ended
    reason: str | None = None
    detail: str | None = None  # of a failure: the traceback
    note: str | None = None  # JSON from the pipeline
    # The ledger keeps neither of the following.
    unexpected: bool = False  # whether it counts towards stopping the build
    user_frames: str = ""  # the part of the traceback that lies in the user's own code


@dataclass(frozen=True)
class Header:
    """What a ledger's metadata says about its part, so that the part can be taken up without a manifest."""

    part: Part
    schema: dict[str, Field] | None
    recipes: Recipes | None = None  # those that its entries name; None in format 1
    signatures: dict[str, list[str]] | None = None  # in order of first use: whether items were "built" or a "misfit"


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


def read_ledger(store: Store, name: str, columns: Sequence[str] | None = None, *, dictionaries: bool = False) -> Ledger:
    """A ledger with its header, in which the part lists the ledger's own size and checksum as they are now."""
    data = store.read(ledger_file(name))
    header = msgspec.json.decode((pq.read_schema(pa.BufferReader(data)).metadata or {})[_HEADER_KEY], type=Header)
    part = _with_ledger(header.part, Stored(len(data), xxhash.xxh3_64_hexdigest(data)))
    return Ledger(replace(header, part=part), _columns(data, columns or LEDGER_SCHEMA.names, dictionaries))


def read_entries(store: Store, name: str, columns: Sequence[str]) -> pa.Table:
    """Some columns of a ledger, quickly: those that repeat a few words stay dictionary-encoded."""
    return _columns(store.mapped(ledger_file(name)), columns, dictionaries=True)


def _columns(data: bytes | pa.Buffer, names: Sequence[str], dictionaries: bool) -> pa.Table:
    """A ledger of format 1 lacks some columns, which are made up here."""
    stored = pq.read_schema(pa.BufferReader(data)).names
    encoded = [name for name in _FEW_WORDS if dictionaries and name in stored]
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False, read_dictionary=encoded)
    table = file.read([name for name in names if name in stored], use_threads=False)
    columns = {name: table[name] for name in table.column_names}
    if "key_hash" in names and "key_hash" not in stored:
        columns["key_hash"] = key_hashes(file.read(["key"], use_threads=False)["key"])
    count = file.metadata.num_rows
    return pa.table({n: columns[n] if n in columns else pa.nulls(count, LEDGER_SCHEMA.field(n).type) for n in names})


def key_hashes(keys: pa.Array | pa.ChunkedArray) -> Hashes:
    """[keys]: a hash of each key, by which items are shared out and matched."""
    encoded = keys.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(keys))


def outcomes_in(table: pa.Table) -> Iterator[tuple[int, str, Outcome]]:
    """The place, key and outcome of each entry of a ledger that has no rows."""
    # Some versions of Arrow crash if their own indices_nonzero is given an empty table.
    places = np.flatnonzero(pc.not_equal(table["outcome"], BUILT))
    for place, entry in zip(places.tolist(), table.take(places).to_pylist(), strict=True):
        yield place, entry["key"], Outcome(**{name: entry[name] for name in OUTCOME_COLUMNS})


def _with_ledger(part: Part, ledger: Stored) -> Part:
    return replace(part, files=part.files | {ledger_file(part.name): ledger})
