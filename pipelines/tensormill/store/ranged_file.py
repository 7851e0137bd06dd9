"""Read a file in a bucket as if it were open, by requests for ranges of it."""

import io
import os
import threading
from typing import Any

from tensormill.store.client import client_for
from tensormill.store.contract import Listed

_CHUNK_BYTES = 256 << 10
_MOST_AHEAD, _MOST_HELD = 16, 96  # chunks


class _Chunks(threading.local):
    """The latest chunks, since a table is opened several times to find its format, its encoding and its rows."""

    def __init__(self) -> None:
        self.held: dict[tuple[str, str, str, int], memoryview] = {}


_chunks = _Chunks()


class RangedFile(io.RawIOBase):
    """It reads only the version that was listed. Requests grow for as long as the reading goes straight on."""

    def __init__(self, bucket: str, key: str, listed: Listed) -> None:
        self._bucket, self._key, self._listed = bucket, key, listed
        self._position, self._next_chunk, self._ahead = 0, -1, 1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._listed.size}[whence]
        if position < 0:
            raise OSError(f"{self._bucket}/{self._key}: cannot seek to before its start")
        self._position = position
        return position

    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, self._listed.size)
        return bytes(self._range(start, self._listed.size))

    def readinto(self, buffer: Any) -> int:
        into = memoryview(buffer).cast("B")
        if self._position >= self._listed.size or not into.nbytes:
            return 0
        index, skip = divmod(self._position, _CHUNK_BYTES)
        data = self._chunk(index, wanted=-(-(skip + into.nbytes) // _CHUNK_BYTES))[skip : skip + into.nbytes]
        into[: data.nbytes] = data
        self._position += data.nbytes
        return data.nbytes

    def _chunk(self, index: int, wanted: int) -> memoryview:
        held, file = _chunks.held, (self._bucket, self._key, self._listed.version)
        if (*file, index) not in held:
            self._ahead = min(_MOST_AHEAD, max(wanted, 2 * self._ahead if index == self._next_chunk else 1))
            self._next_chunk = index + self._ahead
            data = memoryview(self._range(index * _CHUNK_BYTES, self._next_chunk * _CHUNK_BYTES))
            for old in list(held)[: -_MOST_HELD or None]:
                del held[old]
            for number, start in enumerate(range(0, data.nbytes, _CHUNK_BYTES), index):
                held[*file, number] = data[start : start + _CHUNK_BYTES]
        return held[*file, index]

    def _range(self, start: int, stop: int) -> Any:
        return client_for(self._bucket).read_version(self._key, start, min(stop, self._listed.size), self._listed)
