"""Exports replace and delete only files that tensormill made."""

from collections.abc import Callable, Iterable, Mapping

from tensormill.dataset.export_records import Output, Record, read_records
from tensormill.errors import Refused
from tensormill.export.contract import AnyExport, ItemExport
from tensormill.store.contract import Store, inspect_in, overlapped, size_in


def refuse_foreign_files(
    store: Store, exports: Mapping[str, AnyExport], keys: Callable[[], Iterable[str]] | None = None
) -> None:
    """Refuse before any work what an export would refuse after it. `keys` gives the items' keys, if known."""
    out = store.at("..").snapshot()
    if not exports or set(out.names()) <= {"dataset"}:
        return
    records = read_records(store)
    for name, export in exports.items():
        if not isinstance(export, ItemExport):
            refuse_unowned(store, (path for pattern in export.paths for path in out.matching(pattern)))
        elif keys is not None:
            refuse_unowned(store, map(export.path, keys()))
        files = records.get(name, Record()).files
        refuse_edited(out, {path: output for path, output in files.items() if not is_there(out, path, output)})


def refuse_edited(out: Store, files: Mapping[str, Output]) -> None:
    """A file that lies where an export wrote one, but is not the one that it wrote, may be the user's own."""

    def check(path: str) -> None:
        output = files[path]
        size = size_in(out, path) if output.stored else None
        if (
            output.stored
            and size is not None
            and (size != output.stored.size or inspect_in(out, path) != output.stored)
        ):
            raise Refused(
                f"{out}/{path} is not the file that tensormill made. If it is yours, move it. If it is damaged, "
                "delete it, run tensormill verify --repair, or add --overwrite to replace it."
            )

    list(overlapped(out, check, files))


def refuse_unowned(store: Store, paths: Iterable[str]) -> None:
    ours = {path for record in read_records(store).values() for path in record.files}
    out = store.at("..").snapshot()
    for path in paths:
        if path not in ours and out.stat(path):
            raise Refused(
                f"{out}/{path} exists, and tensormill did not make it. "
                "Move it, use another --out-dir, or add --overwrite to replace it."
            )


def is_there(out: Store, path: str, output: Output) -> bool:
    return output.stored is not None and size_in(out, path) == output.stored.size
