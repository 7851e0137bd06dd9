"""The list of items on the driver. It is kept in columns, at about 50 bytes an item beside key and value."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.core.changes.input_files import NO_FILES, stamp_of
from tensormill.core.contract.pipeline import Item
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import OUTCOME_COLUMNS, Outcome, outcomes_in
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused
from tensormill.text import printable

_CHUNK_ITEMS = 65_536


@dataclass(frozen=True)
class Listing:
    """Each item's key, its packed value and files, and their hashes. `decided` items need no processing."""

    keys: pa.ChunkedArray
    packed: pa.ChunkedArray
    versions: Hashes
    stamps: Hashes
    decided: Mapping[int, Outcome] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.versions)

    def item(self, position: int) -> Item:
        return unpack(self.keys[position].as_py(), self.packed[position].as_py())

    def take(self, positions: NDArray[np.int64]) -> "Listing":
        return Listing(
            self.keys.take(positions),
            self.packed.take(positions),
            self.versions[positions],
            self.stamps[positions],
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
_decode = msgspec.msgpack.Decoder().decode


def unpack(key: str, packed: bytes) -> Item:
    value, files, version = _decode(packed)
    return Item(key, value, [Path(os.fsdecode(path)) for path in files], version)


def list_items(items: Iterable[Item], limit: int = 0) -> Listing:
    keys, packed = [], []
    versions, stamps = array("Q"), array("Q")
    remaining, here = islice(items, limit or None), os.fsencode(os.getcwd())
    while chunk := list(islice(remaining, _CHUNK_ITEMS)):
        values = []
        for item in chunk:
            if not isinstance(item, Item) or not isinstance(item.key, str):
                raise Refused(f"items() gave {item!r:.80}. Give tensormill.Item(key, ...), with text as the key.")
            try:
                files = [p if p[:1] == b"/" else os.path.join(here, p) for p in map(os.fsencode, item.files)]
                values.append(_encode((item.value, files, item.version)))
                versions.append(xxh3_64_intdigest(_encode(item.value if item.version is None else item.version)))
            except (TypeError, OverflowError, UnicodeError) as error:
                raise Refused(
                    f'item "{item.key}": {error}. Its value is made of numbers, text, bytes, lists and dicts, '
                    "and its files are a list of paths."
                ) from None
            stamps.append(stamp_of(files) if files else NO_FILES)
        keys.append(pa.array([printable(item.key) for item in chunk], pa.string()))
        packed.append(pa.array(values, pa.large_binary()))
    listing = Listing(
        pa.chunked_array(keys, pa.string()),
        pa.chunked_array(packed, pa.large_binary()),
        np.array(versions, np.uint64),
        np.array(stamps, np.uint64),
    )
    _refuse_repeated_keys(listing.keys)
    return listing


def list_earlier(earlier: StoredDataset) -> Listing:
    """The items of an earlier pipeline's dataset. Each one's value is the range of its rows there."""
    combined = " ".join(stage.stamp for stage in earlier.manifest.combined.values())
    decided: dict[int, Outcome] = {}

    def items() -> Iterator[Item]:
        row = position = 0
        for table in earlier.ledgers():
            decided.update((position + place, outcome) for place, _, outcome in outcomes_in(table))
            for key, rows, digest in zip(*(table[name].to_pylist() for name in ("key", "rows", "digest")), strict=True):
                version = _outcome_text(decided[position]) if position in decided else f"{digest} {combined}"
                yield Item(key, (row, row + rows), version=version)
                row, position = row + rows, position + 1

    listing = list_items(items())
    return Listing(listing.keys, listing.packed, listing.versions, listing.stamps, decided)


def _outcome_text(outcome: Outcome) -> str:
    """Ledgers hold the hash of this text, so its spelling must stay."""
    return f"Verdict({', '.join(f'{name}={getattr(outcome, name)!r}' for name in OUTCOME_COLUMNS)})"


def _refuse_repeated_keys(keys: pa.ChunkedArray) -> None:
    if len(pc.unique(keys)) < len(keys):
        counts = pc.value_counts(keys)
        key = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0].as_py()
        raise Refused(f'two items have the key "{key}". Give each item a key of its own.')
