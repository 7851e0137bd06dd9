"""Run an export that has one file an item, redoing only the files of items that changed."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from tensormill.dataset.export_records import (
    Output,
    Record,
    dataset_stamp,
    info_stamp,
    read_records,
    stays_inside,
    write_record,
)
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Unfinished
from tensormill.export.contract import ItemExport, Work
from tensormill.export.intact import require_intact_parts
from tensormill.export.ownership import is_there, refuse_edited, refuse_unowned
from tensormill.store import disk
from tensormill.store.contract import REQUESTS_AT_ONCE, Stored

_MOST_FILES_A_TASK, _FEWEST_TASKS = 256, 24
_RECORD_EVERY_S = 2.0


@dataclass(frozen=True)
class Prepared:
    """An item's exported file, which the task that made its rows left in the scratch folder."""

    digest: int
    name: str
    stored: Stored


@dataclass(frozen=True)
class _File:
    key: str
    digest: int
    path: str
    stamp: str
    part: str
    start: int
    stop: int


def export_items(
    stored: StoredDataset,
    name: str,
    export: ItemExport,
    blank: Record,
    work: Work,
    prepared: Mapping[str, Prepared],
    *,
    overwrite: bool,
) -> None:
    """`blank` is a record that has the export's settings and no files yet. `prepared` is by the items' keys."""
    store, out = stored.store, stored.store.at("..").snapshot()
    old, wanted = read_records(store).get(name, Record()), _files_of(stored, export, blank.settings)
    files = {
        path: output
        for path, output in old.files.items()
        if path in wanted and output.stamp == wanted[path].stamp and is_there(out, path, output)
    }
    todo = [file for path, file in wanted.items() if path not in files]
    if not overwrite:
        refuse_unowned(store, (file.path for file in todo))
        refuse_edited(out, {path: output for path, output in old.files.items() if path not in files})
    if todo or len(files) < len(old.files):
        files |= {file.path: Output() for file in todo}
        write_record(store, name, replace(blank, files=old.files | files))
        out.discard(old.files.keys() - wanted.keys())
    moves = {}
    for file in todo:
        if (ready := prepared.get(file.key)) and ready.digest == file.digest:
            moves[f"dataset/scratch/{ready.name}"] = file.path
            files[file.path] = Output(file.stamp, ready.stored)
    if moves:
        out.move(moves)
    if todo := [file for file in todo if files[file.path].stored is None]:
        require_intact_parts(stored, work, {file.part for file in todo})
    size = max(1, min(_MOST_FILES_A_TASK, len(todo) // _FEWEST_TASKS))
    tasks = [todo[start : start + size] for start in range(0, len(todo), size)]
    record_at = time.monotonic() + _RECORD_EVERY_S
    for written in work.map(f"export {name}", partial(_write_files, stored, export), tasks):
        files |= written
        if (began := time.monotonic()) > record_at:
            write_record(store, name, replace(blank, files=files))
            record_at = began + max(_RECORD_EVERY_S, 20 * (time.monotonic() - began))
    if (record := replace(blank, made_from=dataset_stamp(stored.manifest), files=files)) != old:
        write_record(store, name, record)


def _files_of(stored: StoredDataset, export: ItemExport, settings: str) -> dict[str, _File]:
    shared, start = f"{info_stamp(stored.manifest)}-{settings}", 0
    combined = "".join(f"-{stage.stamp}" for stage in stored.manifest.combined.values())
    files: dict[str, _File] = {}
    for part, table in zip(stored.manifest.parts, stored.ledgers(["key", "rows", "digest"]), strict=True):
        for key, rows, digest in zip(*(column.to_pylist() for column in table.columns), strict=True):
            if rows:
                if not stays_inside(path := export.path(key)):
                    raise Unfinished(f'item "{key}" would be exported to "{path}", outside the output folder.')
                if path in files:
                    raise Unfinished(
                        f'items "{files[path].key}" and "{key}" would both be exported to "{path}". '
                        "Give each a path of its own."
                    )
                stamp = f"{digest:016x}-{shared}{combined}"
                files[path] = _File(key, digest, path, stamp, part.name, start, start := start + rows)
    return files


def _write_files(stored: StoredDataset, export: ItemExport, files: list[_File]) -> dict[str, Output]:
    """A second thread waits for the disk while this one encodes the next file."""
    written, scratch = {}, stored.store.at("scratch").staging()
    with ThreadPoolExecutor(REQUESTS_AT_ONCE if stored.store.is_remote else 1) as syncer:
        arrivals = []
        for file in files:
            temporary = scratch / f"{disk.token()}{disk.token()}"
            pieces = export.encode(stored.read(file.start, file.stop), stored.info)
            written[file.path] = Output(file.stamp, disk.write(temporary, pieces, sync=False))
            arrivals.append(syncer.submit(stored.store.at("..").put_file, file.path, temporary))
        for arrival in arrivals:
            arrival.result()
    return written
