"""Check a dataset and its exports against what was recorded when they were written."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from tensormill.dataset.export_records import Output, dataset_stamp, read_records, write_record
from tensormill.dataset.ledger import read_ledger
from tensormill.dataset.manifest import (
    FORMAT_VERSION,
    JOURNAL,
    Journal,
    Manifest,
    read_journal,
    require_manifest,
)
from tensormill.dataset.parts import Part, rows_path
from tensormill.store import disk
from tensormill.store.lock import Lock


@dataclass(frozen=True)
class Damage:
    """`path` is below the output folder. `part` (or combining stage) or `export` is what must be redone."""

    path: str
    problem: str
    part: str | None = None
    export: str | None = None


def verify(folder: Path) -> list[Damage]:
    manifest = require_manifest(folder)
    with ThreadPoolExecutor(4) as pool:
        found = [d for damage in pool.map(lambda p: list(_check_part(folder, p)), manifest.parts) for d in damage]
    if sum(part.rows for part in manifest.parts) != manifest.rows:
        found.append(Damage("dataset/manifest.json", "its row count is not the sum of its parts'"))
    for name, combined in manifest.combined.items():
        for part in combined.parts:
            for path, problem in file_problems(folder / combined.folder, part):
                found.append(Damage(f"dataset/{combined.folder}/{path}", problem, part=name))
    return found + list(_check_exports(folder, manifest))


def mark_for_repair(folder: Path, found: list[Damage]) -> None:
    """Make the next build redo the damaged parts and exported files, and nothing else."""
    with Lock(folder):
        manifest = require_manifest(folder)
        if parts := {damage.part for damage in found if damage.part}:
            journal = read_journal(folder) or Journal(
                FORMAT_VERSION,
                manifest.pipeline,
                manifest.run,
                manifest.recipes,
                manifest.items,
                manifest.rows,
            )
            disk.write_json(folder / JOURNAL, replace(journal, damaged=(*journal.damaged, *sorted(parts))))
        for name, record in read_records(folder).items():
            if claims := {d.path: Output() for d in found if d.export == name and d.path in record.files}:
                write_record(folder, name, replace(record, made_from="", files=record.files | claims))


def file_problems(folder: Path, part: Part) -> Iterator[tuple[str, str]]:
    for path, stored in part.files.items():
        if problem := _file_problem(folder / path, stored):
            yield path, problem


def _file_problem(path: Path, stored: disk.Stored) -> str | None:
    size = disk.size_of(path)
    if size is None:
        return "is missing"
    if size != stored.size:
        return f"has {size} bytes, not {stored.size}"
    return None if disk.inspect(path) == stored else "does not match its checksum"


def _check_part(folder: Path, part: Part) -> Iterator[Damage]:
    problems = list(file_problems(folder, part))
    for path, problem in problems:
        yield Damage(f"dataset/{path}", problem, part=part.name)
    if problems or not part.rows:
        return
    in_ledger = pc.sum(read_ledger(folder, part.name, ["rows"]).table["rows"]).as_py()
    in_file = pq.read_metadata(rows_path(folder, part.name)).num_rows
    if not part.rows == in_ledger == in_file:
        problem = f"has {in_file} rows; its ledger says {in_ledger} and the manifest {part.rows}"
        yield Damage(rows_path(Path("dataset"), part.name).as_posix(), problem, part=part.name)


def _check_exports(folder: Path, manifest: Manifest) -> Iterator[Damage]:
    for name, record in read_records(folder).items():
        if record.released:
            continue
        if record.made_from != dataset_stamp(manifest):
            problem = f"the {name} export is unfinished or older than the dataset"
            yield Damage(f"dataset/exports/{name}.json", problem, export=name)
        for path, output in record.files.items():
            if output.stored and (found := _file_problem(folder.parent / path, output.stored)):
                yield Damage(path, found, export=name)
