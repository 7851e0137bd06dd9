"""Where a dataset stands, and which items have no rows. Both can be read while a build runs."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from tensormill.dataset.export_records import dataset_stamp, read_records
from tensormill.dataset.ledger import FAILED, Entry, entries_of, read_ledger
from tensormill.dataset.manifest import (
    Counts,
    Journal,
    Manifest,
    read_journal,
    read_manifest,
    require_manifest,
)
from tensormill.dataset.parts import run_of
from tensormill.store import disk
from tensormill.store.lock import holder_of

EARLIER = "earlier"
"""The folder, inside a dataset's, of the dataset that its pipeline reads."""


@dataclass(frozen=True)
class Summary:
    """`state` is finished, running or unfinished. Until a build finishes, some items are in no count."""

    state: str
    pipeline: str
    items: Counts
    rows: int
    digest: str | None
    mixed: bool = False
    stage: str | None = None
    exports: tuple[str, ...] = ()


def status(folder: Path) -> Summary:
    state = "running" if holder_of(folder) else "unfinished"
    if journal := _journal_below(folder):
        return Summary(state, journal.pipeline, journal.items, journal.rows, None, stage=journal.stage or None)
    if state == "running" and read_manifest(folder) is None:
        return Summary(state, "", Counts(), 0, None, stage="planning")
    return summary_of(folder, require_manifest(folder), running=state == "running")


def summary_of(folder: Path, manifest: Manifest, *, running: bool = False) -> Summary:
    records = {name: record for name, record in read_records(folder).items() if not record.released}
    exports = tuple(name for name, record in records.items() if record.made_from == dataset_stamp(manifest))
    finished = all(record.made_from for record in records.values())
    state = "running" if running else "finished" if finished else "unfinished"
    return Summary(
        state,
        manifest.pipeline,
        manifest.items,
        manifest.rows,
        manifest.digest,
        manifest.mixed,
        exports=exports,
    )


def failures(folder: Path, outcome: str = FAILED) -> list[dict[str, Any]]:
    """The failed (or skipped) items. An unfinished build's parts count over the manifest's."""
    if _journal_below(folder / EARLIER):
        return failures(folder / EARLIER, outcome)
    journal = read_journal(folder)
    manifest = read_manifest(folder) if journal or holder_of(folder) else require_manifest(folder)
    found: dict[str, Entry] = {}
    for name in live_part_names(folder, manifest):
        with contextlib.suppress(FileNotFoundError):  # a running build may have just swept it
            table = read_ledger(folder, name).table
            if journal and found:
                for key in table["key"].to_pylist():
                    found.pop(key, None)
            for entry in entries_of(table.filter(pc.equal(table["outcome"], outcome))):
                if not journal or (run_of(name), entry.kind) not in journal.pardoned:
                    found[entry.key] = entry
    return [_described(entry) for entry in found.values()]


def live_part_names(folder: Path, manifest: Manifest | None) -> list[str]:
    """The manifest's parts, then those that later runs wrote, oldest run first."""
    names = [entry.removesuffix(".parquet") for entry in disk.names_in(folder / "ledgers")]
    later = [name for name in names if (run_of(name) or 0) > (manifest.run if manifest else 0)]
    committed = [part.name for part in manifest.parts] if manifest else []
    return committed + sorted(later, key=lambda name: run_of(name) or 0)


def _journal_below(folder: Path) -> Journal | None:
    earlier = _journal_below(folder / EARLIER) if (folder / EARLIER).is_dir() else None
    return earlier or read_journal(folder)


def _described(entry: Entry) -> dict[str, Any]:
    more = {"kind": entry.kind, "traceback": entry.detail} if entry.outcome == FAILED else {"detail": entry.detail}
    return {"key": entry.key, "reason": entry.reason, **more, "note": json.loads(entry.note or "null")}
