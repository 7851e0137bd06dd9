"""Run an export of the whole dataset, so that each of its files appears whole or not at all."""

from tensormill.dataset.export_records import Output, Record, dataset_stamp, read_records, write_record
from tensormill.dataset.stored import StoredDataset
from tensormill.export.contract import Export, Work
from tensormill.export.ownership import delete, is_there, refuse_unowned
from tensormill.store import disk


def export_whole(
    stored: StoredDataset, name: str, export: Export, settings: str, work: Work, *, overwrite: bool
) -> None:
    folder, out_dir, stamp = stored.folder, stored.folder.parent, dataset_stamp(stored.manifest)
    old = read_records(folder).get(name, Record())
    current = (old.made_from, old.settings, old.released) == (stamp, settings, False)
    if current and all(is_there(out_dir, path, output) for path, output in old.files.items()):
        return
    write_record(folder, name, Record(files=old.files))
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
        refuse_unowned(folder, paths)
    matching = (path for pattern in export.paths for path in out_dir.glob(pattern) if overwrite and path.is_file())
    replaced = [*old.files, *(path.relative_to(out_dir).as_posix() for path in matching)]
    write_record(folder, name, Record(files=dict.fromkeys([*replaced, *paths], Output())))
    # Old and new files must never be seen together; a single file is simply replaced.
    delete(out_dir, (path for path in reversed(replaced) if [path] != paths))
    for path in paths:
        disk.publish(staging / path, out_dir / path)
    write_record(folder, name, Record(stamp, settings, files))
    disk.remove(staging)
