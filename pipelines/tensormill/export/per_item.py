"""Run an export that has one file an item, redoing only the files of items that changed."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
from tensormill.export.ownership import is_there, refuse_unowned
from tensormill.store import disk

_MOST_FILES_A_TASK, _FEWEST_TASKS = 256, 24
_RECORD_EVERY_S = 2.0


@dataclass(frozen=True)
class _File:
    path: str
    stamp: str
    start: int
    stop: int


def export_items(
    stored: StoredDataset, name: str, export: ItemExport, settings: str, work: Work, *, overwrite: bool
) -> None:
    store, out = stored.store, stored.store.at("..")
    old = read_records(store).get(name, Record())
    wanted = {file.path: file for file in _files_of(stored, export, settings)}
    files = {
        path: output
        for path, output in old.files.items()
        if path in wanted and output.stamp == wanted[path].stamp and is_there(out, path, output)
    }
    todo = [file for path, file in wanted.items() if path not in files]
    if not overwrite:
        refuse_unowned(store, (file.path for file in todo))
    if todo or len(files) < len(old.files):
        files |= {file.path: Output() for file in todo}
        write_record(store, name, Record(files=old.files | files))
        out.discard(old.files.keys() - wanted.keys())
    size = max(1, min(_MOST_FILES_A_TASK, len(todo) // _FEWEST_TASKS))
    tasks = [todo[start : start + size] for start in range(0, len(todo), size)]
    record_at = time.monotonic() + _RECORD_EVERY_S
    for written in work.map(f"export {name}", partial(_write_files, stored, export, work.scratch), tasks):
        files |= written
        if (began := time.monotonic()) > record_at:
            write_record(store, name, Record(files=files))
            record_at = began + max(_RECORD_EVERY_S, 20 * (time.monotonic() - began))
    if (record := Record(dataset_stamp(stored.manifest), settings, files)) != old:
        write_record(store, name, record)


def _files_of(stored: StoredDataset, export: ItemExport, settings: str) -> Iterator[_File]:
    shared, start = f"{info_stamp(stored.manifest)}-{settings}", 0
    combined = "".join(f"-{stage.stamp}" for stage in stored.manifest.combined.values())
    for table in stored.ledgers(["key", "rows", "digest"]):
        for key, rows, digest in zip(*(table[name].to_pylist() for name in ("key", "rows", "digest")), strict=True):
            if rows:
                if not stays_inside(path := export.path(key)):
                    raise Unfinished(f'item "{key}" would be exported to "{path}", outside the output folder.')
                yield _File(path, f"{digest:016x}-{shared}{combined}", start, start + rows)
                start += rows


def _write_files(stored: StoredDataset, export: ItemExport, scratch: Path, files: list[_File]) -> dict[str, Output]:
    """A second thread waits for the disk while this one encodes the next file."""
    written = {}
    with ThreadPoolExecutor(1) as syncer:
        arrivals = []
        for file in files:
            temporary = scratch / f"{disk.token()}{disk.token()}"
            pieces = export.encode(stored.read(file.start, file.stop), stored.info)
            written[file.path] = Output(file.stamp, disk.write(temporary, pieces, sync=False))
            arrivals.append(syncer.submit(stored.store.at("..").put_file, file.path, temporary))
        for arrival in arrivals:
            arrival.result()
    return written
