"""WebDataset: tar files in which the members of a row share a name up to the first dot."""

import base64
import io
import json
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.nested import python_values
from tensormill.export.sharded.contract import Contents, Layout, ShardedExport
from tensormill.export.sharded.images import png_of
from tensormill.export.sharded.reading import Piece

_JSON = "json"
_LONGEST_NAME = 30  # Characters of up to four bytes, so that a key and a suffix fit in a file's name.


def suffixes_of(layout: Layout) -> dict[str, str]:
    """The member that holds each field. Arrays and bytes get one each, and all other columns share "json".

    Readers turn suffixes to lower case and take a leading "__" for their own, so names are made to survive that.
    """
    suffixes: dict[str, str] = {}
    taken = set()
    for name, field in layout.fields.items():
        suffixes[name] = _JSON
        if field.is_array or field.dtype == "binary":
            kind = "png" if name in layout.images else "npy" if field.is_array else "bin"
            stem = re.sub(r"^__+", "_", re.sub(r"[^\w-]", "_", name.lower()))[:_LONGEST_NAME]
            suffixes[name], number = f"{stem}.{kind}", 1
            while suffixes[name] in taken:
                suffixes[name] = f"{stem}-{(number := number + 1)}.{kind}"
            taken.add(suffixes[name])
    return suffixes


def _write(path: Path, pieces: Iterable[Piece], layout: Layout) -> None:
    """Every row has its JSON member, so that a row of nulls is still a sample."""
    suffixes = suffixes_of(layout)
    shared = [name for name, suffix in suffixes.items() if suffix == _JSON]
    own = {name: suffix for name, suffix in suffixes.items() if suffix != _JSON}
    with open(path, "wb", buffering=1 << 20) as file:
        for piece in pieces:
            values: dict[str, Any] = {name: python_values(one) for name, one in piece.rows.columns.items()}
            values |= piece.rows.arrays
            for row, key in enumerate(piece.keys()):
                text = json.dumps({name: values[name][row] for name in shared}, ensure_ascii=False, default=_as_text)
                file.writelines(_member(f"{key}.{_JSON}", text.encode()))
                for name, suffix in own.items():
                    if (value := values[name][row]) is not None:
                        file.writelines(_member(f"{key}.{suffix}", _encoded(value, name, layout)))
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def _member(name: str, content: bytes) -> tuple[bytes, ...]:
    """A `TarFile` would keep every header in memory. The header has no time or owner, so files are reproducible."""
    header = tarfile.TarInfo(name)
    header.size = len(content)
    return header.tobuf(encoding="utf-8"), content, bytes(-len(content) % tarfile.BLOCKSIZE)


def _encoded(value: NDArray[Any] | bytes, name: str, layout: Layout) -> bytes:
    if isinstance(value, bytes):
        return value
    if name in layout.images:
        return png_of(value, channels_first=name in layout.channels_first)
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return file.getvalue()


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value if isinstance(value, np.datetime64) else value.isoformat())


def _depends(layout: Layout) -> Any:
    return [suffixes_of(layout), layout.channels_first]


def _describe(contents: Contents) -> tuple[str]:
    suffixes = suffixes_of(contents.layout)
    index = {
        "name": contents.title,
        "digest": contents.digest,
        "splits": {
            split: {"rows": sum(one.rows for one in shards), "shards": {one.path: one.rows for one in shards}}
            for split, shards in contents.splits.items()
        },
        "fields": {name: {"type": str(one), "member": suffixes[name]} for name, one in contents.layout.fields.items()},
        "classes": contents.classes,
    }
    if "channel_names" in contents.info:
        index["channel_names"] = contents.info["channel_names"]
    return (json.dumps(index, indent=1, ensure_ascii=False) + "\n",)


WEBDATASET = ShardedExport("webdataset", "{split}-{number}.tar", ("index.json",), _write, _depends, _describe)
