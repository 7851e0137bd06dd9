"""Finish a dataset: take its digest, run its combining stages, write the manifest and sweep up."""

import hashlib
import importlib.metadata
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec
import pyarrow.compute as pc
import xxhash

from tensormill.core.changes.recipe import hash_of
from tensormill.core.contract.pipeline import Combiner
from tensormill.core.contract.settings import as_json
from tensormill.core.driver.session import Session
from tensormill.core.planning.history import State, present
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.messages import PART_BYTES
from tensormill.core.worker.row_buffer import conform_columns
from tensormill.dataset.ledger import read_ledger
from tensormill.dataset.manifest import JOURNAL, MANIFEST, Combined, Manifest
from tensormill.dataset.parts import Part, part_name, sweep, write_part
from tensormill.dataset.rows import Rows
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Unfinished
from tensormill.store import disk
from tensormill.store.contract import Store, write_json

_LIBRARIES = ("tensormill", "numpy", "pyarrow", "dask", "onnxruntime", "scipy", "pillow", "soundfile")


def digests_of(store: Store, parts: Sequence[Part]) -> tuple[str, str, set[str]]:
    """The digest of the rows, that of the items' keys and outcomes, and the recipes that the ledgers name."""
    rows = hashlib.sha256()
    items = {name: xxhash.xxh3_64() for name in ("key", "outcome", "reason", "note")}
    recipes: set[str] = set()
    for part in parts:
        table = read_ledger(store, part.name, [*items, "recipe", "rows", "digest"]).table
        rows.update(table["digest"].filter(pc.greater(table["rows"], 0)).to_numpy().astype("<u8").tobytes())
        for name, digest in items.items():
            digest.update(("\0".join(table[name].fill_null("").to_pylist()) + "\0").encode())
        recipes.update(pc.unique(table["recipe"]).to_pylist())
    return rows.hexdigest()[:32], hash_of([digest.hexdigest() for digest in items.values()]), recipes


def versions() -> dict[str, str]:
    """What floats may depend on, beside inputs and settings."""
    found = {"python": platform.python_version(), "cpu": _cpu()}
    installed = {dist.name.lower(): dist for name in _LIBRARIES for dist in importlib.metadata.distributions(name=name)}
    return found | {name: dist.version for name, dist in installed.items()}


def as_stored(info: Mapping[str, Any]) -> dict[str, Any]:
    """A pipeline's info as it will read back, so that exports see the same now as later."""
    return dict(msgspec.json.decode(msgspec.json.encode(dict(info), enc_hook=as_json)))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def add_seconds(before: Manifest | None, seconds: Counter[str]) -> dict[str, float]:
    total = Counter(before.seconds if before else {})
    total.update(seconds)
    return {step: round(spent, 3) for step, spent in total.items()}


def combine(store: Store, draft: Manifest, combiners: Sequence[Combiner], state: State, session: Session) -> Manifest:
    """Add each combining stage's fields to a manifest that is not committed yet. Each sees those before it."""
    stamp = draft.digest
    for combiner in combiners:
        schema = dict(combiner.schema)
        stamp = hash_of([stamp, combiner.name, as_json(combiner.made_with), {k: str(f) for k, f in schema.items()}])
        done = state.manifest.combined.get(combiner.name) if state.manifest else None
        if not (done and done.stamp == stamp and combiner.name not in state.damaged and is_present(store, done)):
            path = f"scratch/draft-{disk.token()}.json"
            write_json(store, path, draft)
            stored, below = StoredDataset(store, draft, path), f"combined/{disk.token()}"
            parts = [
                write_part(store.at(below), part_name(index, draft.run), schema, pieces)
                for index, pieces in enumerate(_combined_rows(combiner, stored, session))
            ]
            done = Combined(stamp, below, schema, parts)
        draft = replace(draft, combined=draft.combined | {combiner.name: done})
    return draft


def is_present(store: Store, combined: Combined) -> bool:
    return all(present(store.at(combined.folder), part) for part in combined.parts)


def commit(store: Store, manifest: Manifest) -> None:
    write_json(store, MANIFEST, manifest)
    tidy(store, manifest)


def tidy(store: Store, manifest: Manifest) -> None:
    """Delete what the manifest does not list."""
    store.delete(JOURNAL)
    sweep(store, manifest.parts)
    live = {combined.folder for combined in manifest.combined.values()}
    for name in store.names("combined"):
        if f"combined/{name}" not in live:
            store.delete(f"combined/{name}")
    store.discard([*store.matching(".*.tmp"), *store.matching("exports/.*.tmp")])


def _combined_rows(combiner: Combiner, stored: StoredDataset, session: Session) -> Iterator[list[Rows]]:
    """A combining stage's results, a part's worth at a time."""
    pieces: list[Rows] = []
    count = nbytes = 0
    for values in combiner.run(stored, session) if len(stored) else ():
        try:
            rows = conform_columns(values, len(next(iter(values.values()))), combiner.schema)
        except SchemaMisfit as error:
            raise Unfinished(f'stage "{combiner.name}": {error}') from None
        pieces.append(rows)
        count, nbytes = count + rows.count, nbytes + rows.nbytes
        if nbytes >= PART_BYTES:
            yield pieces
            pieces, nbytes = [], 0
    if count != len(stored):
        raise Unfinished(f'stage "{combiner.name}" gave {count:,} rows for a dataset of {len(stored):,}.')
    yield pieces


def _cpu() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()
