"""Check a dataset and its exports against what was recorded when they were written."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tensormill.dataset.export_records import Output, dataset_stamp, read_records, write_record
from tensormill.dataset.ledger import read_ledger
from tensormill.dataset.manifest import (
    FORMAT_VERSION,
    JOURNAL,
    MANIFEST,
    Journal,
    Manifest,
    read_journal,
    read_manifest_file,
    require_manifest,
)
from tensormill.dataset.parts import Part, rows_path
from tensormill.errors import Unfinished
from tensormill.store.contract import REQUESTS_AT_ONCE, Store, Stored, inspect_in, overlapped, size_in, write_json
from tensormill.store.lock import Lock


@dataclass(frozen=True)
class Damage:
    """`path` is below the output folder. `part` (or combining stage) or `export` is what must be redone."""

    path: str
    problem: str
    part: str | None = None
    export: str | None = None


def verify(store: Store) -> list[Damage]:
    manifest = require_manifest(store)
    listed = store.snapshot()
    with ThreadPoolExecutor(REQUESTS_AT_ONCE if store.is_remote else 4) as pool:
        found = [d for damage in pool.map(lambda p: list(_check_part(listed, p)), manifest.parts) for d in damage]
    if (published := read_manifest_file(store, MANIFEST)) is None or published.version != manifest.version:
        found.append(
            Damage(f"dataset/{MANIFEST}", "is missing, damaged or out of date; the next build writes it again")
        )
    if sum(part.rows for part in manifest.parts) != manifest.rows:
        found.append(Damage("dataset/manifest.json", "its row count is not the sum of its parts'"))
    for name, combined in manifest.combined.items():
        for part in combined.parts:
            for path, problem in file_problems(store.at(combined.folder), part):
                found.append(Damage(f"dataset/{combined.folder}/{path}", problem, part=name))
    return found + list(_check_exports(store, manifest))


def mark_for_repair(store: Store, found: list[Damage]) -> None:
    """Make the next build redo the damaged parts and exported files, and nothing else."""
    with Lock(store) as lock:
        store = lock.store
        manifest = require_manifest(store)
        if parts := {damage.part for damage in found if damage.part}:
            journal = read_journal(store) or Journal(
                FORMAT_VERSION,
                manifest.pipeline,
                manifest.run,
                manifest.recipes,
                manifest.items,
                manifest.rows,
            )
            write_json(store, JOURNAL, replace(journal, damaged=(*journal.damaged, *sorted(parts))))
        for name, record in read_records(store).items():
            if claims := {d.path: Output() for d in found if d.export == name and d.path in record.files}:
                write_record(store, name, replace(record, made_from="", files=record.files | claims))


def require_intact(store: Store, part: Part) -> None:
    for path, problem in file_problems(store, part):
        raise Unfinished(f"{store}/{path} {problem}. Run tensormill verify --repair, then build again.")


def file_problems(store: Store, part: Part) -> Iterator[tuple[str, str]]:
    for path, stored in part.files.items():
        if problem := _file_problem(store, path, stored):
            yield path, problem


def _file_problem(store: Store, path: str, stored: Stored) -> str | None:
    size = size_in(store, path)
    if size is None:
        return "is missing"
    if size != stored.size:
        return f"has {size} bytes, not {stored.size}"
    return None if inspect_in(store, path, size) == stored else "does not match its checksum"


def _check_part(store: Store, part: Part) -> Iterator[Damage]:
    problems = list(file_problems(store, part))
    for path, problem in problems:
        yield Damage(f"dataset/{path}", problem, part=part.name)
    if problems or not part.rows:
        return
    in_ledger = pc.sum(read_ledger(store, part.name, ["rows"]).table["rows"]).as_py()
    in_file = pq.read_metadata(pa.BufferReader(store.mapped(rows_path(part.name)))).num_rows
    if not part.rows == in_ledger == in_file:
        problem = f"has {in_file} rows; its ledger says {in_ledger} and the manifest {part.rows}"
        yield Damage(f"dataset/{rows_path(part.name)}", problem, part=part.name)


def _check_exports(store: Store, manifest: Manifest) -> Iterator[Damage]:
    out = store.at("..").snapshot()
    for name, record in read_records(store).items():
        if record.released:
            continue
        if record.made_from != dataset_stamp(manifest):
            problem = f"the {name} export is unfinished or older than the dataset"
            yield Damage(f"dataset/exports/{name}.json", problem, export=name)
        files = [(path, output.stored) for path, output in record.files.items() if output.stored]
        for (path, _), found in zip(files, overlapped(out, lambda one: _file_problem(out, *one), files), strict=True):
            if found:
                yield Damage(path, found, export=name)
