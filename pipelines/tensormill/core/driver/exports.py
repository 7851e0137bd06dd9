"""Which exports a command writes, and running them."""

import contextlib
import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import tensormill
from tensormill.core.changes.recipe import hash_of, released_form
from tensormill.core.contract.events import Notice
from tensormill.core.contract.options import Options
from tensormill.core.contract.pipeline import Pipeline, name_of
from tensormill.core.contract.settings import as_json, convert, describe
from tensormill.core.driver.session import Session
from tensormill.core.driver.sharding import with_sharding
from tensormill.dataset.export_records import Record, dataset_stamp, forget_record, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.export.contract import AnyExport, Export, ItemExport
from tensormill.export.installed import installed_export, installed_names
from tensormill.export.per_item import Prepared, export_items
from tensormill.export.sharded.contract import ShardedExport
from tensormill.export.sharded.writing import export_shards
from tensormill.export.standard import STANDARD_EXPORTS
from tensormill.export.whole import export_whole
from tensormill.store.contract import Damaged, Store, read_json, write_json

Exports = Mapping[str, AnyExport]

_REMEMBERED = "export-settings.json"


def offered_by(pipeline: Pipeline, wanted: Iterable[str] = ()) -> Exports:
    """The standard exports and the pipeline's own. Installed packages are asked for the rest of those `wanted`."""
    offered = {**STANDARD_EXPORTS, **pipeline.exports()}
    return offered | {name: one for name in wanted if name not in offered and (one := installed_export(name))}


def named_exports(pipeline: Pipeline, names: Sequence[str]) -> Exports:
    wanted = [name.strip() for listed in names for name in listed.split(",") if name.strip() not in ("", "none")]
    offered = offered_by(pipeline, wanted)
    for name in wanted:
        if name not in offered:
            raise Refused(
                f'{name_of(pipeline)} has no export "{name}"; {nearest(name, [*offered, *installed_names()])}'
            )
    return {name: offered[name] for name in wanted}


def exports_in_use(pipeline: Pipeline, store: Store) -> Exports:
    """Those that were written before, and would go stale if they were not redone."""
    names = [name for name, record in read_records(store).items() if _in_use(store, record)]
    offered = offered_by(pipeline, names)
    return {name: offered[name] for name in names if name in offered}


def choose_exports(pipeline: Pipeline, store: Store, options: Options) -> dict[str, AnyExport]:
    """Those asked for, or the usual ones, and also those in use."""
    asked = options.export
    chosen = dict(named_exports(pipeline, pipeline.usual_exports() if asked is None else asked))
    if chosen or asked is None:
        chosen |= exports_in_use(pipeline, store)
    chosen |= {name: one for name, one in offered_by(pipeline).items() if isinstance(one, Export) and one.always}
    return with_sharding(chosen, store, options)


def remembered_settings(store: Store) -> dict[str, Any]:
    """The export settings that `tensormill export` was given."""
    with contextlib.suppress(Damaged):
        return read_json(store, _REMEMBERED, dict[str, Any]) or {}
    return {}


def remember_settings(store: Store, settings: Mapping[str, Any]) -> None:
    if settings:
        write_json(store, _REMEMBERED, remembered_settings(store) | as_json(settings))


def with_remembered_settings(pipeline: Pipeline, store: Store) -> Pipeline:
    """A build keeps what `tensormill export` was given, for each export setting that it leaves at its default."""
    described = describe(pipeline.Settings)
    kept = {
        name: convert(described[name], value)
        for name, value in remembered_settings(store).items()
        if name in described and value is not None and getattr(pipeline.settings, name) == described[name].default
    }
    if kept:
        pipeline = copy.copy(pipeline)
        pipeline.settings = replace(pipeline.settings, **kept)
    return pipeline


def run_exports(
    stored: StoredDataset,
    pipeline: Pipeline,
    exports: Exports,
    session: Session,
    prepared: Mapping[tuple[str, str], Prepared],
    *,
    overwrite: bool,
) -> None:
    """Write a build's exports, and say which others it has made stale."""
    write_exports(stored, exports, session, prepared, overwrite=overwrite)
    offered = offered_by(pipeline)
    for name, record in read_records(stored.store).items():
        if name in exports or record.released:
            continue
        if not _in_use(stored.store, record):
            forget_record(stored.store, name)
        elif name not in offered and name not in installed_names():
            write_record(stored.store, name, replace(record, released=True))
        elif record.made_from != dataset_stamp(stored.manifest):
            session.emit(Notice(f"The {name} export is now out of date; --export {name} redoes it.", warning=True))


def write_exports(
    stored: StoredDataset,
    exports: Exports,
    session: Session,
    prepared: Mapping[tuple[str, str], Prepared] | None = None,
    *,
    overwrite: bool,
) -> None:
    for name, export in exports.items():
        old, made_with = read_records(stored.store).get(name, Record()), as_json(export.made_with)
        # An export of format 1 is compared once by the old code hash, and keeps that stamp while its settings last.
        same = (
            old.made_with == hash_of(made_with) if old.made_with else old.settings == hash_of(released_form(made_with))
        )
        blank = Record(
            settings=old.settings if same and old.settings else hash_of(made_with), made_with=hash_of(made_with)
        )
        if isinstance(export, ItemExport):
            own = {key: file for (owner, key), file in (prepared or {}).items() if owner == name}
            export_items(stored, name, export, blank, session, own, overwrite=overwrite)
        elif isinstance(export, ShardedExport):
            opener = partial(tensormill.open_dataset, str(stored.store.at("..")))
            export_shards(stored, name, export, blank, session, opener, overwrite=overwrite)
        else:
            export_whole(stored, name, export, blank, session.beside_scratch(), overwrite=overwrite)


def _in_use(store: Store, record: Record) -> bool:
    """A user who deleted every file of an export does not want it back unasked."""
    if not record.made_from:
        return True
    return any(map(store.at("..").snapshot().stat, record.files))
