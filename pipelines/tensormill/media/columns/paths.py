"""A column's paths, and telling when the files behind them have changed."""

import os
import pickle
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tensormill.media.columns.indexing import Rows
from tensormill.toolkit import is_outage

Stamps = NDArray[np.uint64]

_TEXT, _PATH, _BYTES, _OTHER = b"t", b"p", b"b", b"o"
_LONGEST_PATH = 4096
_NO_FILE = 1
"""The stamp of a path that names no file, such as encoded bytes. No stamp is 0."""


class Paths:
    """All in one buffer: reading a list's items would change their reference counts, and so copy it in each fork.

    Each comes back with the type that it was given in.
    """

    def __init__(self, paths: Iterable[Any]) -> None:
        if isinstance(paths, str | bytes | os.PathLike):
            raise TypeError(f"paths is a list with an entry for each row, not the single {paths!r:.60}")
        self._buffer, self._offsets = bytearray(), array("q", [0])
        for path in paths:
            self._buffer += _packed(path.as_py() if hasattr(path, "as_py") else path)
            self._offsets.append(len(self._buffer))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> Any:
        entry = memoryview(self._buffer)[self._offsets[row] : self._offsets[row + 1]]
        kind, content = bytes(entry[:1]), bytes(entry[1:])
        if kind in (_TEXT, _PATH):
            return os.fsdecode(content) if kind == _TEXT else Path(os.fsdecode(content))
        return content if kind == _BYTES else pickle.loads(content)

    def name(self, row: int) -> str:
        """For messages."""
        path = self[row]
        return f"row {row} ({len(path):,} bytes)" if isinstance(path, bytes) else f"row {row} ({path!s:.300})"

    def digest(self) -> str:
        """Differs if any path does, or their order."""
        return xxhash.xxh3_128_hexdigest(self._buffer, xxhash.xxh3_64_intdigest(self._offsets.tobytes()))

    def stamps(self, rows: Rows) -> Stamps:
        """A hash of each file's size and times. Its ctime is among them, since copying can restore an mtime."""
        return np.fromiter(map(self._stamp, rows.tolist()), np.uint64, len(rows))

    def _stamp(self, row: int) -> int:
        start, stop = self._offsets[row] + 1, self._offsets[row + 1]
        if stop - start > _LONGEST_PATH:
            return _NO_FILE
        try:
            status = os.stat(bytes(self._buffer[start:stop]))
        except (OSError, ValueError) as error:
            if is_outage(error):
                raise
            return _NO_FILE
        return xxhash.xxh3_64_intdigest(b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)) | 2


def _packed(path: Any) -> bytes:
    if isinstance(path, bytes | bytearray | memoryview):
        return _BYTES + bytes(path)
    if isinstance(path, str | os.PathLike):
        return (_TEXT if isinstance(path, str) else _PATH) + os.fsencode(path)
    return _OTHER + pickle.dumps(path, 4)
