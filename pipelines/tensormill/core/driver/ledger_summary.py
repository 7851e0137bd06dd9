"""Sum up the ledgers of a dataset's parts: its digests, its counts, and why items have no rows."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tensormill.core.changes.input_files import CHANGING
from tensormill.core.changes.recipe import hash_of
from tensormill.dataset.ledger import BUILT, read_entries
from tensormill.dataset.parts import Part
from tensormill.dataset.reasons import ReasonCounter
from tensormill.store.contract import Store, overlapped
from tensormill_cluster.execution.executor import LOST

_HASHED = ("key", "outcome", "reason", "note")


@dataclass
class LedgerSummary:
    digest: str = ""  # of the rows
    items_digest: str = ""  # of every item's key and outcome
    keys_digest: str = ""  # of the keys of the items that have rows
    outcomes: Counter[str] = field(default_factory=Counter)
    recipes: set[str] = field(default_factory=set)
    reasons: ReasonCounter = field(default_factory=ReasonCounter)
    changing: list[str] = field(default_factory=list)  # the keys of items whose inputs changed while they were read
    needs_ledgers: bool = False  # whether the next build must look at single items, even if no listed input changes


def summarise(store: Store, parts: Sequence[Part]) -> LedgerSummary:
    summary, rows, keys = LedgerSummary(), hashlib.sha256(), xxhash.xxh3_64()
    items = {name: xxhash.xxh3_64() for name in _HASHED}
    for table, texts in overlapped(store, partial(_read, store), parts):
        built = table["rows"].to_numpy() > 0
        rows.update(table["digest"].to_numpy()[built].astype("<u8").tobytes())
        for name, digest in items.items():
            digest.update(texts[name])
        keys.update(texts["key"] if built.all() else _end_to_end(table["key"].filter(built)))
        summary.outcomes[BUILT] += int(built.sum())
        summary.recipes.update(pc.unique(table["recipe"]).to_pylist())
        summary.changing += table["key"].filter(table["stamp"].to_numpy() == CHANGING).to_pylist()
        summary.needs_ledgers |= table["opened_stamp"].null_count < len(table)
        if not built.all():
            _count_reasons(summary, table.filter(~built))
    summary.needs_ledgers |= bool(summary.changing)
    summary.digest, summary.keys_digest = rows.hexdigest()[:32], keys.hexdigest()
    summary.items_digest = hash_of([digest.hexdigest() for digest in items.values()])
    return summary


def _read(store: Store, part: Part) -> tuple[pa.Table, dict[str, bytes | pa.Buffer]]:
    table = read_entries(store, part.name, ["key", "recipe", "rows", "digest", "stamp", "opened_stamp"])
    if pc.min(table["rows"]).as_py() > 0:  # The usual part has only built items, so the other columns are known.
        nothing = bytes(len(table))
        return table, {
            "key": _end_to_end(table["key"]),
            "outcome": b"built\0" * len(table),
            "reason": nothing,
            "note": nothing,
        }
    rest = read_entries(store, part.name, ["outcome", "kind", "reason", "note"])
    table = pa.table(table.columns + rest.columns, table.column_names + rest.column_names)
    return table, {name: _end_to_end(table[name]) for name in _HASHED}


def _end_to_end(texts: pa.ChunkedArray) -> bytes | pa.Buffer:
    """Each text followed by a zero byte."""
    ended = pc.binary_join_element_wise(texts.cast(pa.string()).fill_null(""), "", "\0").combine_chunks()
    return ended.buffers()[2][: np.frombuffer(ended.buffers()[1], np.int32)[len(ended)]] if len(ended) else b""


def _count_reasons(summary: LedgerSummary, table: pa.Table) -> None:
    summary.needs_ledgers |= LOST in pc.unique(table["kind"]).to_pylist()
    plain = pa.table({name: table[name].cast(pa.string()) for name in ("outcome", "reason", "key")})
    grouped = plain.group_by(["outcome", "reason"], use_threads=False).aggregate([("key", "first"), ("key", "count")])
    for group in grouped.to_pylist():
        summary.outcomes[group["outcome"]] += group["key_count"]
        summary.reasons.add(group["outcome"], group["key_first"], group["reason"], group["key_count"])
