"""The files to decode and the columns beside them, from a manifest or from class folders.

An item's value is its row's cells, in the order of `fields` with `path` first; or, as text, why it is no row.
"""

import heapq
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from tensormill import Field, Item, Refused
from tensormill.media.folders import COLUMNS, layout_warning, levels_of
from tensormill.tables import Chunk, Dialect, local_path, open_table, plain_path
from tensormill.toolkit import (
    arrow_type,
    carried_fields,
    carried_names,
    carried_values,
    find_files,
    harmless,
    path_of,
    printable,
)

# Some of these cannot be decoded. They are listed so that they fail by name and are not passed over.
SUFFIXES = {
    "image": ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .gif .bmp .tif .tiff .ppm .pgm .pbm .pnm .avif .jp2 .j2k "
    ".qoi .ico .pcx .tga .heic .heif .jxl",
    "audio": ".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .caf .w64 .rf64 .sph .m4a .aac .wma",
}


class ManifestListing:
    def __init__(self, path: Path, dialect: Dialect, ours: Sequence[str]) -> None:
        self._folder, self._table = path.parent, open_table(path, dialect, expect=["path", "label"])
        self._path = self._table.require("path")
        others = [name for name in self._table.columns if name != self._path]
        self._carried = carried_fields(self._table, others)
        names = dict(carried_names(others, ["path", *ours]))
        if label := self._table.find("label"):
            names[label] = "label"
        self.fields = {"path": Field("string"), **{names[name]: field for name, field in self._carried.items()}}

    def items(self) -> Iterator[Item]:
        """A key is the path. One that comes again gets a number, and a row with none is named by its line."""
        keys: set[str] = set()
        repeats: Counter[str] = Counter()
        for chunk in self._table.chunks():
            bad = ((row.line, Item(f"line {row.line}", f"not a row: {row.reason}")) for row in chunk.bad)
            for _, item in heapq.merge(self._rows(chunk), bad, key=itemgetter(0)):
                key = item.key
                while key in keys:
                    repeats[item.key] += 1
                    key = f"{item.key} #{repeats[item.key] + 1}"
                keys.add(key)
                yield item._replace(key=key)

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, Item]]:
        columns = [_plain(carried_values(chunk, name, field)) for name, field in self._carried.items()]
        for line, text, *cells in zip(chunk.lines.tolist(), chunk.text(self._path).to_pylist(), *columns, strict=True):
            if path := plain_path(text or ""):
                yield line, Item(path, [path, *cells], [self._file(text)])
            else:
                yield line, Item(f"line {line}", "the path is empty")

    def _file(self, text: str) -> Path:
        is_url = text.startswith(("s3://", "gs://", "az://"))
        return path_of(text) if is_url else local_path(text, self._folder)


class FolderListing:
    """`folders` says which columns the folders of a file's path give. By default the first folder is the label."""

    def __init__(self, inputs: str, kind: str, folders: str | None = None) -> None:
        levels = ["label"] if folders is None else levels_of(folders)
        self._files = find_files(inputs, "--inputs")
        if path_of(os.path.expanduser(inputs)).exists():  # a glob says for itself which files it means
            self._files = _of_kind(self._files, inputs, kind)
        found = [
            printable(folder).split(os.sep) for folder in {os.path.dirname(key) for key, _ in self._files} if folder
        ]
        depth = max(map(len, found), default=0)
        if folders is None and (warning := layout_warning(found)):
            logging.getLogger("tensormill").warning("%s", harmless(warning))
        elif folders is not None and any(level in COLUMNS for level in levels[depth:]):
            raise Refused(f"--folders {folders}: no file lies more than {depth} folder(s) below --inputs {inputs}.")
        self._levels = {name: levels.index(name) for name in COLUMNS if name in levels[:depth]}
        self.fields = dict.fromkeys(["path", *self._levels], Field("string"))

    def items(self) -> Iterator[Item]:
        for key, path in self._files:
            *folders, _ = printable(key).split(os.sep)
            cells = [folders[level] if level < len(folders) else None for level in self._levels.values()]
            yield Item(key, [printable(key), *cells], [path])


def columns_of(rows: Sequence[Sequence[Any]], fields: dict[str, Field]) -> dict[str, Any]:
    """Items' cells as Arrow arrays again."""
    kinds = {name: arrow_type(field.dtype) for name, field in fields.items()}
    return {
        name: pa.array([row[place] for row in rows], _plain_type(kind)).cast(kind)
        for place, (name, kind) in enumerate(kinds.items())
    }


def _of_kind(files: list[tuple[str, Path]], inputs: str, kind: str) -> list[tuple[str, Path]]:
    suffixes = set(SUFFIXES[kind].split())
    kept = [(key, path) for key, path in files if path.suffix.lower() in suffixes]
    others = Counter(path.suffix.lower() or "no suffix" for _, path in files if path.suffix.lower() not in suffixes)
    found = harmless(", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(8)))
    if not kept:
        raise Refused(f"--inputs {inputs}: no {kind} files, only {found}. Check --kind; a table goes with --manifest.")
    if others:
        logging.getLogger("tensormill").warning("Left out of --inputs, as not %s files: %s.", kind, found)
    return kept


def _plain(column: Any) -> list[Any]:
    return list(column.cast(_plain_type(column.type)).to_pylist())


def _plain_type(kind: Any) -> Any:
    """One that MessagePack carries to the workers exactly."""
    if pa.types.is_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return pa.float64() if pa.types.is_floating(kind) else kind
