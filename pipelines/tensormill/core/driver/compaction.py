"""Merge a dataset's small parts. Rows and ledger entries stay as they are, and so does the digest."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tensormill.core.worker.ledger_buffer import signatures_in
from tensormill.core.worker.messages import PART_BYTES
from tensormill.core.worker.old_parts import OldPart
from tensormill.dataset.ledger import Header, read_ledger, write_ledger
from tensormill.dataset.manifest import Manifest
from tensormill.dataset.parts import Part, part_name, write_part
from tensormill.dataset.rows import Rows
from tensormill.store.contract import Store

_MOST_ITEMS = 65_536
_MOST_BYTES = PART_BYTES // 4  # on disk, where columns are compressed


def merged_parts(store: Store, manifest: Manifest, run: int) -> list[Part]:
    parts, position = [], 0
    for group, items in _groups(store, manifest.parts):
        parts.append(group[0].part if len(group) == 1 else _merge(store, manifest, group, part_name(position, run)))
        position += items
    return parts


def _groups(store: Store, parts: Sequence[Part]) -> Iterator[tuple[list[Header], int]]:
    """Runs of neighbouring parts that are small enough to be one, each with its number of items."""
    group: list[Header] = []
    items = nbytes = 0
    for part in parts:
        ledger, size = read_ledger(store, part.name, ["rows"]), sum(file.size for file in part.files.values())
        if group and (items + len(ledger.table) > _MOST_ITEMS or nbytes + size > _MOST_BYTES):
            yield group, items
            group, items, nbytes = [], 0, 0
        group.append(Header(part, ledger.header.schema, None, ledger.header.signatures))
        items, nbytes = items + len(ledger.table), nbytes + size
    yield group, items


def _merge(store: Store, manifest: Manifest, group: list[Header], name: str) -> Part:
    inferred, tables = any(header.signatures is not None for header in group), []
    pieces: list[Rows] = []
    for old in (OldPart(store, header) for header in group):
        tables.append(old.with_signatures() if inferred else old.entries)
        pieces += filter(None, [old.rows(np.arange(len(old.entries), dtype=np.int32))])
    entries = pa.concat_tables(tables)
    keys = entries["key"].take(np.repeat(np.arange(len(entries)), entries["rows"].to_numpy()))
    part = write_part(store, name, manifest.schema, pieces, keys.combine_chunks())
    header = Header(part, manifest.schema or None, manifest.recipes, signatures_in(entries) if inferred else None)
    return write_ledger(store, header, entries)
