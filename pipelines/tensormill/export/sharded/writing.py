"""Run a sharded export: keep the shards whose rows are unchanged, and have the workers write the others."""

import logging
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import xxhash

from tensormill.dataset.export_records import Output, Record, dataset_stamp, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.export.contract import Work
from tensormill.export.intact import require_intact_parts
from tensormill.export.ownership import is_there, refuse_edited, refuse_unowned
from tensormill.export.sharded.contract import Contents, Layout, Shard, ShardedExport, Sharding
from tensormill.export.sharded.planning import Cut, plan_shards
from tensormill.export.sharded.reading import pieces
from tensormill.store import disk
from tensormill.store.contract import Store, Stored
from tensormill.training.dataset import Dataset
from tensormill.training.selection import Selection

_RECORD_EVERY_S = 2.0


def export_shards(
    stored: StoredDataset,
    name: str,
    export: ShardedExport,
    blank: Record,
    work: Work,
    open_dataset: Callable[..., Dataset],
    *,
    overwrite: bool,
) -> None:
    """`blank` is a record that has the export's settings and no files yet.

    The record claims each path before anything is written there, and names a shard's content only once the shard is
    whole. So an export that was killed is finished by the next one.
    """
    store, out, stamp = stored.store, stored.store.at(".."), dataset_stamp(stored.manifest)
    old, blank = read_records(store).get(name, Record()), replace(blank, sharding=msgspec.to_builtins(export.sharding))
    listed = out.snapshot()
    there = {path: output for path, output in old.files.items() if is_there(listed, path, output)}
    if (old.made_from, old.settings, old.released) == (stamp, blank.settings, False) and there == old.files:
        return
    require_intact_parts(stored, work)
    dataset = open_dataset(**export.open_options)
    plan = plan_shards(name, dataset, _sides(dataset, export.sharding), export.sharding, work)
    cuts, splits = dict[str, Cut](), dict[str, list[Shard]]()
    for split, some in plan.cuts.items():
        for number, cut in enumerate(some):
            path = export.shard_name.format(split=split, number=f"{number:06d}")
            cuts[f"{export.folder}/{path}"] = cut
            splits.setdefault(split, []).append(Shard(path, len(cut.selection), cut.nbytes))
    shared = xxhash.xxh3_64_hexdigest(msgspec.json.encode(export.depends(plan.layout)))
    stamps = {path: f"{cut.digest}-{shared}" for path, cut in cuts.items()}
    title, manifest = str(out).rstrip("/").rpartition("/")[2], stored.manifest
    contents = Contents(title, manifest.pipeline, manifest.digest, dataset.info, plan.layout, plan.classes, splits)
    described = [f"{export.folder}/{path}" for path in export.descriptions]
    first, *last = zip(described, export.describe(contents), strict=True)

    files = {path: output for path, output in there.items() if output.stamp == stamps.get(path)}
    gone = {path: output for path, output in old.files.items() if path not in files}
    if overwrite:
        gone |= {path: Output() for glob in export.paths for path in out.matching(glob) if path not in old.files}
    else:
        refuse_unowned(store, [*stamps, *described])
        refuse_edited(out, gone)
    files |= dict.fromkeys(sorted({*stamps, *described} - files.keys()), Output())
    write_record(store, name, replace(blank, files=dict.fromkeys(gone, Output()) | files))
    sources = {output.stamp: path for path, output in there.items() if path in gone}
    moves = {sources[stamps[path]]: path for path in stamps if stamps[path] in sources}
    out.discard(gone.keys() - moves.keys() - {first[0]})
    files |= {path: there[source] for source, path in _renumber(out, moves).items()}
    files[first[0]] = Output(stamp, out.put(first[0], [first[1].encode()]))

    todo = [(path, cut.selection) for path, cut in cuts.items() if files[path].stored is None]
    write, record_at = partial(_write_shard, dataset, store, export.write, plan.layout), 0.0
    for (path, _), written in zip(todo, work.map(f"export {name}", write, todo), strict=True):
        files[path] = Output(stamps[path], written)
        if (began := time.monotonic()) > record_at:
            write_record(store, name, replace(blank, files=files))
            record_at = began + max(_RECORD_EVERY_S, 20 * (time.monotonic() - began))
    files |= {path: Output(stamp, out.put(path, [text.encode()])) for path, text in last}
    write_record(store, name, replace(blank, made_from=stamp, files=files))


def _sides(dataset: Dataset, sharding: Sharding) -> dict[str, Selection]:
    if not sharding.split:
        return {"train": dataset._selection}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        sides = dataset.split(dict(sharding.split), by=sharding.split_by, seed=sharding.split_seed)
    for warning in caught:
        logging.getLogger("tensormill").warning("%s", warning.message)
    return {name: side._selection for name, side in sides.items()}


def _renumber(out: Store, moves: Mapping[str, str]) -> dict[str, str]:
    """Give unchanged shards their new names, and return the moves that were made.

    Shards that move down go first to last, and those that move up last to first, so that each finds its name free.
    Shards that swap places are deleted.
    """
    waiting, made = dict(moves), {}
    for source in [*sorted(moves), *sorted(moves, reverse=True)]:
        if source in waiting and waiting[source] not in waiting:
            out.move({source: waiting[source]})
            made[source] = waiting.pop(source)
    out.discard(waiting)
    return made


def _write_shard(
    dataset: Dataset, store: Store, write: Callable[..., Any], layout: Layout, task: tuple[str, Selection]
) -> Stored:
    path, selection = task
    temporary = store.at("scratch").staging() / f"{disk.token()}{disk.token()}"
    write(temporary, pieces(dataset, selection), layout)
    written = disk.inspect(temporary)
    store.at("..").put_file(path, temporary)
    return written
