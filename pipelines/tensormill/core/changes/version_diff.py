"""Compare two versions of a dataset item by item, and say why each item differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from tensormill.core.changes.recipe_ids import why_recipes_differ
from tensormill.dataset.ledger import BUILT, FAILED, LEDGER_SCHEMA, key_hashes, read_ledger
from tensormill.dataset.manifest import Manifest
from tensormill.dataset.parts import Part
from tensormill.store.contract import Store

ADDED, REMOVED, CHANGED, NEWLY_FAILED = "added", "removed", "changed", "newly_failed"

_INPUTS = ("version", "content", "opened_content")
_COLUMNS = ["key", *_INPUTS, "recipe", "outcome", "reason", "digest"]
_ITEMS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Change:
    key: str
    change: str
    why: str
    lost_rows: bool = False  # it is still listed, and had rows before but has none now


def changes_between(store: Store, old: Manifest, new: Manifest) -> Iterator[Change]:
    """Parts that both versions share are never read, and the others are compared a million items at a time."""
    shared = {part.name for part in old.parts} & {part.name for part in new.parts}
    own = [[part for part in manifest.parts if part.name not in shared] for manifest in (old, new)]
    items = max(
        len(parts) * one.items.total / max(1, len(one.parts)) for parts, one in zip(own, (old, new), strict=True)
    )
    shares = max(1, math.ceil(items / _ITEMS_AT_ONCE))
    same_schema = old.schema == new.schema

    @cache
    def recipe_changes(before: str, after: str) -> list[str]:
        return why_recipes_differ(old.recipes, before, new.recipes, after)

    for share in range(shares):
        before, after = (_entries(store, parts, share, shares) for parts in own)
        places = pc.index_in(after["key"], before["key"])
        gone = before["key"].filter(pc.invert(pc.is_in(before["key"], after["key"])))
        yield from (Change(key, REMOVED, "it is no longer among the inputs") for key in gone.to_pylist())
        before = before.take(places)
        same = pc.and_(pc.equal(before["digest"], after["digest"]), pc.equal(before["outcome"], after["outcome"]))
        differs = pc.invert(same.fill_null(False))
        for was, now in zip(_each(before.filter(differs)), _each(after.filter(differs)), strict=True):
            if was["key"] is None:
                causes = ["it is new"]
            else:
                causes = ["its input changed"] * any(was[name] != now[name] for name in _INPUTS)
                causes += recipe_changes(was["recipe"], now["recipe"])
            why = "; ".join(causes) or ("it was computed again" if same_schema else "the schema changed")
            change = NEWLY_FAILED if now["outcome"] == FAILED else ADDED if was["key"] is None else CHANGED
            yield Change(now["key"], change, why, was["outcome"] == BUILT != now["outcome"])


def _entries(store: Store, parts: Sequence[Part], share: int, shares: int) -> pa.Table:
    tables = [LEDGER_SCHEMA.empty_table().select(_COLUMNS)]
    for part in parts:
        table = read_ledger(store, part.name, _COLUMNS).table
        tables.append(table if shares == 1 else table.filter(key_hashes(table["key"]) % shares == share))
    return pa.concat_tables(tables)


def _each(table: pa.Table) -> Iterator[dict[str, str]]:
    return (entry for batch in table.combine_chunks().to_batches(10_000) for entry in batch.to_pylist())
