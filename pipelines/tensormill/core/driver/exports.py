"""Which exports a command writes, and running them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensormill.core.changes.recipe import hash_of
from tensormill.core.contract.events import Notice
from tensormill.core.contract.pipeline import Pipeline, name_of
from tensormill.core.contract.settings import as_json
from tensormill.core.driver.session import Session
from tensormill.dataset.export_records import Record, dataset_stamp, forget_record, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.export.contract import Export, ItemExport
from tensormill.export.per_item import export_items
from tensormill.export.standard import STANDARD_EXPORTS
from tensormill.export.whole import export_whole
from tensormill.store.contract import Store

Exports = Mapping[str, Export | ItemExport]


def offered_by(pipeline: Pipeline) -> Exports:
    return {**STANDARD_EXPORTS, **pipeline.exports()}


def named_exports(pipeline: Pipeline, names: Sequence[str]) -> Exports:
    offered = offered_by(pipeline)
    wanted = [name.strip() for listed in names for name in listed.split(",") if name.strip() not in ("", "none")]
    for name in wanted:
        if name not in offered:
            raise Refused(f'{name_of(pipeline)} has no export "{name}"; {nearest(name, offered)}')
    return {name: offered[name] for name in wanted}


def choose_exports(pipeline: Pipeline, store: Store, asked: Sequence[str] | None) -> Exports:
    """Those asked for, or the usual ones, and also those written before, which would otherwise go stale."""
    offered = offered_by(pipeline)
    chosen = dict(named_exports(pipeline, pipeline.usual_exports() if asked is None else asked))
    if chosen or asked is None:
        records = read_records(store)
        chosen |= {name: offered[name] for name in records if name in offered and _in_use(store, records[name])}
    return chosen | {name: export for name, export in offered.items() if isinstance(export, Export) and export.always}


def run_exports(
    stored: StoredDataset, pipeline: Pipeline, exports: Exports, session: Session, *, overwrite: bool
) -> None:
    write_exports(stored, exports, session, overwrite=overwrite)
    offered = offered_by(pipeline)
    for name, record in read_records(stored.store).items():
        if name in exports or record.released:
            continue
        if not _in_use(stored.store, record):
            forget_record(stored.store, name)
        elif name not in offered:
            write_record(stored.store, name, replace(record, released=True))
        elif record.made_from != dataset_stamp(stored.manifest):
            session.emit(Notice(f"The {name} export is now out of date; --export {name} redoes it.", warning=True))


def write_exports(stored: StoredDataset, exports: Exports, session: Session, *, overwrite: bool) -> None:
    for name, export in exports.items():
        settings = hash_of(as_json(export.made_with))
        if isinstance(export, ItemExport):
            export_items(stored, name, export, settings, session, overwrite=overwrite)
        else:
            export_whole(stored, name, export, settings, session, overwrite=overwrite)


def _in_use(store: Store, record: Record) -> bool:
    """A user who deleted every file of an export does not want it back unasked."""
    if not record.made_from:
        return True
    return any(store.at("..").stat(path) for path in record.files)
