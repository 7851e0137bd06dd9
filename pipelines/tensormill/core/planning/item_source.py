"""The source behind a pipeline's `items()`. Each item travels to its worker whole, packed as MessagePack."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tensormill.core.changes.input_files import NO_FILES, stamp_of
from tensormill.core.contract.pipeline import Item
from tensormill.core.contract.source import Block, Source, Values, listed_items
from tensormill.dataset.ledger import OUTCOME_COLUMNS, Outcome, outcomes_in
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused
from tensormill.store.bucket_path import in_bucket, path_of
from tensormill.store.urls import text_of
from tensormill.text import printable

_BLOCK_ITEMS = 32_768


class ItemSource(Source):
    """Cuts the items that a function gives into blocks, so that the driver holds one block of them at a time."""

    lists_on_driver: ClassVar[bool] = True

    def __init__(self, items: Callable[[], Iterable[Item]], decided: Mapping[str, Outcome] | None = None) -> None:
        self.items, self._decided = items, {} if decided is None else decided

    def blocks(self, limit: int = 0) -> Iterator[Block]:
        remaining = islice(self.items(), limit or None)
        while items := list(islice(remaining, _BLOCK_ITEMS)):
            yield Block("", "", items)

    def list(self, block: Block) -> Iterator[pa.Table]:
        keys, packed, versions, stamps, here = [], [], [], [], os.fsencode(os.getcwd())
        for item in block.where:
            if not isinstance(item, Item) or not isinstance(item.key, str):
                raise Refused(f"items() gave {item!r:.80}. Give tensormill.Item(key, ...), with text as the key.")
            try:
                files = [in_bucket(file) or os.path.join(here, os.fsencode(file)) for file in item.files]
                names = [file if isinstance(file, bytes) else str(file).encode() for file in files]
                packed.append(_encode((item.value, names, item.version)))
                versions.append(xxh3_64_intdigest(_encode(item.value if item.version is None else item.version)))
            except (TypeError, OverflowError, UnicodeError) as error:
                raise Refused(
                    f'item "{item.key}": {error}. Its value is made of numbers, text, bytes, lists and dicts, '
                    "and its files are a list of paths."
                ) from None
            keys.append(printable(item.key))
            stamps.append(stamp_of(files) if files else NO_FILES)
        yield listed_items(
            pa.array(keys, pa.string()),
            np.array(versions, np.uint64),
            stamps=np.array(stamps, np.uint64),
            packed=pa.array(packed, pa.large_binary()),
            decided={place: self._decided[key] for place, key in enumerate(keys) if key in self._decided},
        )

    def read(self, block: Block, start: int, listed: pa.Table) -> Values:
        raise AssertionError("a worker unpacks these items without their source")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return text_of(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
_decode = msgspec.msgpack.Decoder().decode


def unpack(key: str, packed: bytes) -> Item:
    value, files, version = _decode(packed)
    return Item(key, value, [path_of(os.fsdecode(path)) for path in files], version)


def files_in(packed: bytes) -> list[str]:
    """The paths of a packed item's files."""
    return [os.fsdecode(path) for path in _decode(packed)[1]]


def earlier_items(earlier: StoredDataset) -> ItemSource:
    """The items of an earlier pipeline's dataset. Each one's value is the range of its rows there."""
    combined = " ".join(stage.stamp for stage in earlier.manifest.combined.values())
    decided: dict[str, Outcome] = {}

    def items() -> Iterator[Item]:
        row = 0
        for table in earlier.ledgers():
            decided.update((key, outcome) for _, key, outcome in outcomes_in(table))
            for key, rows, digest in zip(*(table[name].to_pylist() for name in ("key", "rows", "digest")), strict=True):
                version = _outcome_text(decided[key]) if key in decided else f"{digest} {combined}"
                yield Item(key, (row, row := row + rows), version=version)

    return ItemSource(items, decided)


def _outcome_text(outcome: Outcome) -> str:
    """Ledgers hold the hash of this text, so its spelling must stay."""
    return f"Verdict({', '.join(f'{name}={getattr(outcome, name)!r}' for name in OUTCOME_COLUMNS)})"
