"""Run an export of the whole dataset, so that each of its files appears whole or not at all."""

from tensormill.dataset.export_records import Output, Record, dataset_stamp, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.export.contract import Export, Work
from tensormill.export.ownership import is_there, refuse_unowned
from tensormill.store import disk


def export_whole(
    stored: StoredDataset, name: str, export: Export, settings: str, work: Work, *, overwrite: bool
) -> None:
    store, out, stamp = stored.store, stored.store.at(".."), dataset_stamp(stored.manifest)
    old = read_records(store).get(name, Record())
    current = (old.made_from, old.settings, old.released) == (stamp, settings, False)
    if current and all(is_there(out, path, output) for path, output in old.files.items()):
        return
    write_record(store, name, Record(files=old.files))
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
    write_record(store, name, Record(files=dict.fromkeys([*replaced, *paths], Output())))
    # Old and new files must never be seen together; a single file is simply replaced.
    out.discard(path for path in reversed(replaced) if [path] != paths)
    for path in paths:
        out.put_file(path, staging / path)
    write_record(store, name, Record(stamp, settings, files))
    disk.remove(staging)
