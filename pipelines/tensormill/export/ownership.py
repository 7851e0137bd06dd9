"""Exports replace and delete only files that tensormill made."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from tensormill.dataset.export_records import Output, read_records
from tensormill.errors import Refused
from tensormill.export.contract import Export, ItemExport
from tensormill.store.contract import Store, size_in


def refuse_foreign_files(
    store: Store, exports: Mapping[str, Export | ItemExport], keys: pa.ChunkedArray | None = None
) -> None:
    """Before any work. `keys` is an Arrow array of the items' keys, if they have been listed."""
    out = store.at("..")
    if set(out.names()) <= {"dataset"}:
        return
    for export in exports.values():
        if isinstance(export, Export):
            refuse_unowned(store, (path for pattern in export.paths for path in out.matching(pattern)))
        elif keys is not None:
            refuse_unowned(store, map(export.path, keys.to_pylist()))


def refuse_unowned(store: Store, paths: Iterable[str]) -> None:
    ours = {path for record in read_records(store).values() for path in record.files}
    for path in paths:
        if path not in ours and store.at("..").stat(path):
            raise Refused(
                f"{store.at('..')}/{path} exists, and tensormill did not make it. "
                "Move it, use another --out-dir, or add --overwrite to replace it."
            )


def is_there(out: Store, path: str, output: Output) -> bool:
    return output.stored is not None and size_in(out, path) == output.stored.size
