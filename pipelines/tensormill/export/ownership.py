"""Exports replace and delete only files that tensormill made."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensormill.dataset.export_records import Output, read_records
from tensormill.errors import Refused
from tensormill.export.contract import Export, ItemExport
from tensormill.store import disk


def refuse_foreign_files(folder: Path, exports: Mapping[str, Export | ItemExport], keys: Any = None) -> None:
    """Before any work. `keys` is an Arrow array of the items' keys, if they have been listed."""
    out_dir = folder.parent
    if set(disk.names_in(out_dir)) <= {folder.name}:
        return
    for export in exports.values():
        if isinstance(export, Export):
            found = (path for pattern in export.paths for path in out_dir.glob(pattern))
            refuse_unowned(folder, (path.relative_to(out_dir).as_posix() for path in found if not path.is_dir()))
        elif keys is not None:
            refuse_unowned(folder, map(export.path, keys.to_pylist()))


def refuse_unowned(folder: Path, paths: Iterable[str]) -> None:
    ours = {path for record in read_records(folder).values() for path in record.files}
    for path in paths:
        if path not in ours and os.path.lexists(f"{folder.parent}/{path}"):
            raise Refused(
                f"{folder.parent / path} exists, and tensormill did not make it. "
                "Move it, use another --out-dir, or add --overwrite to replace it."
            )


def is_there(out_dir: Path, path: str, output: Output) -> bool:
    return output.stored is not None and disk.size_of(f"{out_dir}/{path}") == output.stored.size


def delete(out_dir: Path, paths: Iterable[str]) -> None:
    """Delete exported files, and the folders that this leaves empty."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (out_dir / path).unlink()
        with contextlib.suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (out_dir / parent).rmdir()
