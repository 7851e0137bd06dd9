"""Run an export of the whole dataset, so that each of its files appears whole or not at all."""

from dataclasses import replace
from itertools import groupby

from tensormill.dataset.export_records import Output, Record, dataset_stamp, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.export.contract import Export, Work
from tensormill.export.intact import require_intact_parts
from tensormill.export.ownership import is_there, refuse_edited, refuse_unowned
from tensormill.store import disk
from tensormill.store.contract import overlapped


def export_whole(
    stored: StoredDataset, name: str, export: Export, blank: Record, work: Work, *, overwrite: bool
) -> None:
    """`blank` is a record that has the export's settings and no files yet."""
    store, out, stamp = stored.store, stored.store.at("..").snapshot(), dataset_stamp(stored.manifest)
    old = read_records(store).get(name, Record())
    current = (old.made_from, old.settings, old.released) == (stamp, blank.settings, False)
    if current and all(is_there(out, path, output) for path, output in old.files.items()):
        if not old.made_with:
            write_record(store, name, replace(old, made_with=blank.made_with))
        return
    if not overwrite:
        refuse_edited(out, old.files)
    require_intact_parts(stored, work, arrays=export.reads_arrays)
    write_record(store, name, replace(blank, files=old.files))
    staging = work.scratch / disk.token()
    staging.mkdir()
    export.write(stored, staging, work)
    # Deepest first: a layout's index or manifest lies at its top, and so arrives last.
    written = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
    paths = [
        path.as_posix() for path in sorted(written, key=lambda path: (-len(path.parts), path.suffix == ".json", path))
    ]
    files = {path: Output(stamp, disk.inspect(staging / path)) for path in paths}
    if not overwrite:
        refuse_unowned(store, paths)
    replaced = [*old.files, *(path for pattern in export.paths if overwrite for path in out.matching(pattern))]
    write_record(store, name, replace(blank, files=dict.fromkeys([*replaced, *paths], Output())))
    # Old and new files must never be seen together; a single file is simply replaced.
    out.discard(path for path in reversed(replaced) if [path] != paths)
    for _, alike in groupby(paths, key=lambda path: (path.count("/"), path.endswith(".json"))):
        list(overlapped(out, lambda path: out.put_file(path, staging / path), alike))
    write_record(store, name, replace(blank, made_from=stamp, files=files))
    disk.remove(staging)
