"""Where a dataset stands, and which items have no rows. Both can be read while a build runs."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from tensormill.dataset.export_records import dataset_stamp, read_records
from tensormill.dataset.ledger import FAILED, Outcome, outcomes_in, read_ledger
from tensormill.dataset.manifest import (
    Counts,
    Journal,
    Manifest,
    read_journal,
    read_manifest,
    require_manifest,
)
from tensormill.dataset.parts import run_of
from tensormill.store.contract import Store
from tensormill.store.lock import holder_of
from tensormill.text import html_table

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
    version: int | None = None

    def _repr_html_(self) -> str:
        counts = {"items" if name == "total" else name: count for name, count in vars(self.items).items()}
        cells = {name: f"{count:,}" for name, count in (counts | {"rows": self.rows}).items()}
        cells |= {"digest": self.digest or "", "exports": ", ".join(self.exports)}
        cells = {name: text for name, text in cells.items() if text}
        caption = f"{self.pipeline}: {self.state}" + f", version {self.version}" * bool(self.version)
        return html_table(caption + ", mixed" * self.mixed, list(cells), [list(cells.values())])


def status(store: Store) -> Summary:
    state = "running" if holder_of(store) else "unfinished"
    if journal := _journal_below(store):
        return Summary(state, journal.pipeline, journal.items, journal.rows, None, stage=journal.stage or None)
    if state == "running" and read_manifest(store) is None:
        return Summary(state, "", Counts(), 0, None, stage="planning")
    return summary_of(store, require_manifest(store), running=state == "running")


def summary_of(store: Store, manifest: Manifest, *, running: bool = False) -> Summary:
    records = {name: record for name, record in read_records(store).items() if not record.released}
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
        version=manifest.version,
    )


def failures(store: Store, outcome: str = FAILED) -> list[dict[str, Any]]:
    """The failed (or skipped) items. An unfinished build's parts count over the manifest's."""
    if _journal_below(store.at(EARLIER)):
        return failures(store.at(EARLIER), outcome)
    journal = read_journal(store)
    manifest = read_manifest(store) if journal or holder_of(store) else require_manifest(store)
    found: dict[str, Outcome] = {}
    for name in live_part_names(store, manifest):
        with contextlib.suppress(FileNotFoundError):  # a running build may have just swept it
            table = read_ledger(store, name).table
            if journal and found:
                for key in table["key"].to_pylist():
                    found.pop(key, None)
            for _, key, entry in outcomes_in(table.filter(pc.equal(table["outcome"], outcome))):
                if not journal or (run_of(name), entry.kind) not in journal.pardoned:
                    found[key] = entry
    return [_described(key, entry) for key, entry in found.items()]


def live_part_names(store: Store, manifest: Manifest | None) -> list[str]:
    """The manifest's parts, then those that later runs wrote, oldest run first."""
    names = [entry.removesuffix(".parquet") for entry in store.names("ledgers")]
    later = [name for name in names if (run_of(name) or 0) > (manifest.run if manifest else 0)]
    committed = [part.name for part in manifest.parts] if manifest else []
    return committed + sorted(later, key=lambda name: run_of(name) or 0)


def _journal_below(store: Store) -> Journal | None:
    earlier = _journal_below(store.at(EARLIER)) if store.names(EARLIER) else None
    return earlier or read_journal(store)


def _described(key: str, entry: Outcome) -> dict[str, Any]:
    more = {"kind": entry.kind, "traceback": entry.detail} if entry.outcome == FAILED else {"detail": entry.detail}
    return {"key": key, "reason": entry.reason, **more, "note": json.loads(entry.note or "null")}
