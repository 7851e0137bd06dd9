"""Undo a build, and give back the space that old versions take."""

import os
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

from tensormill.api.building import listening, pipeline_of
from tensormill.core.contract.cluster_config import check_run_options
from tensormill.core.contract.events import Notice
from tensormill.core.contract.options import RunOptions, ShardOptions
from tensormill.core.contract.pipeline import Pipeline
from tensormill.core.contract.settings import make_settings
from tensormill.core.driver.commit import now
from tensormill.core.driver.compaction import merged_parts
from tensormill.core.driver.exports import Exports, exports_in_use, write_exports
from tensormill.core.driver.locked import locked_session
from tensormill.core.driver.session import Executors
from tensormill.core.driver.sharding import with_sharding
from tensormill.core.planning.history import present, read_history, read_state
from tensormill.dataset.export_records import dataset_stamp, read_records
from tensormill.dataset.manifest import Manifest, dataset_store, require_manifest, version_numbers
from tensormill.dataset.moved_parts import following_moves
from tensormill.dataset.status import Summary, summary_of
from tensormill.dataset.stored import StoredDataset
from tensormill.dataset.versions import bring_back, commit_version, find_version, tidy
from tensormill.errors import Refused
from tensormill.export.contract import AnyExport, ItemExport
from tensormill.export.ownership import refuse_foreign_files
from tensormill.store.bucket_path import path_of
from tensormill.store.contract import Store
from tensormill.store.lock import Lock


def restore(
    out_dir: str | os.PathLike[str],
    version: int | str,
    client: Any = None,
    *,
    overwrite: bool = False,
    executors: Executors | None = None,
    **settings: Any,
) -> Summary:
    """Commit an old version as the newest one, and bring the exports along. An unfinished build is given up."""
    store, options = dataset_store(out_dir), make_settings(RunOptions, settings)
    check_run_options(options)
    find_version(store, version)
    with (
        listening(options, path_of(out_dir)) as listeners,
        locked_session(store, options, listeners, client, executors) as locked,
    ):
        store, session = locked
        state, old = read_state(store), find_version(store, version)
        if not present(following_moves(store.snapshot()), old.parts):
            raise Refused(
                f"{store.at('..')}: some files of version {old.version} are missing, so it cannot be restored."
            )
        exports = _exports_to_redo(store, old)
        if not overwrite:
            refuse_foreign_files(store, exports)
        manifest = require_manifest(store)
        if old.version != manifest.version:
            bring_back(store, old.parts)
            run = read_history(store, state).last_run + 1
            draft = _successor(old, run, f"restore of {old.version}", manifest.keep_versions)
            manifest = commit_version(store, draft, manifest)
        elif not state.damaged:
            tidy(store, manifest)
        write_exports(StoredDataset(store, manifest), exports, session, overwrite=overwrite)
        for name, record in read_records(store).items():
            if not record.released and record.made_from != dataset_stamp(manifest):
                session.emit(Notice(f"The {name} export needs the pipeline's code; the next build redoes it.", True))
    return summary_of(store, manifest)


def clean(out_dir: str | os.PathLike[str]) -> dict[str, Any]:
    """Merge small parts, and drop every older version that has no tag. Returns what it did."""
    require_manifest(dataset_store(out_dir))
    with Lock(dataset_store(out_dir)) as lock:
        store = lock.store
        state, before = read_state(store), require_manifest(store)
        if state.journal:
            raise Refused(f"{store.at('..')}: a build here has not finished. Finish it first, or restore a version.")
        run, versions, manifest = read_history(store, state).last_run + 1, version_numbers(store), before
        if (parts := merged_parts(store, before, run)) != before.parts:
            draft = _successor(replace(before, parts=parts), run, "clean", before.keep_versions)
            manifest = commit_version(store, draft, before)
        tidy(store, manifest, keep=0)
    return {
        "version": manifest.version,
        "dropped": sorted({*versions, before.version} - {*version_numbers(store), manifest.version}),
        "parts_before": len(before.parts),
        "parts": len(manifest.parts),
    }


def _successor(manifest: Manifest, run: int, made_by: str, keep_versions: int) -> Manifest:
    items = replace(manifest.items, built=0, reused=manifest.items.built + manifest.items.reused)
    return replace(manifest, items=items, run=run, made_by=made_by, keep_versions=keep_versions, finished_at=now())


def _exports_to_redo(store: Store, manifest: Manifest) -> Exports:
    """Without its file, a user's pipeline has only the standard exports, and may have given their names to its own."""
    pipeline, records = pipeline_of(store, manifest, {}), read_records(store)

    def wrote_its_files(name: str, export: AnyExport) -> bool:
        globs = [] if isinstance(export, ItemExport) else [glob.replace("**/", "") for glob in export.paths]
        return bool(globs) and all(any(fnmatch(path, glob) for glob in globs) for path in records[name].files)

    in_use = exports_in_use(pipeline, store)
    known = {name: one for name, one in in_use.items() if type(pipeline) is not Pipeline or wrote_its_files(name, one)}
    return with_sharding(known, store, ShardOptions())
