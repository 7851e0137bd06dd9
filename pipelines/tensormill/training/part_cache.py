"""A local cache of the files of datasets in buckets. Its size is bounded, and all of a user's processes share it.

A cached file has the length of the real one, and after that one byte for each block, which says whether that block has
been fetched. Readers map it as they would a local file. Parts never change, so a file is known by its checksum.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.errors import Refused
from tensormill.store.contract import Stored

FOLDER, SIZE = "TENSORMILL_CACHE", "TENSORMILL_BUCKET_CACHE_GB"

BLOCK_BYTES = 256 << 10
LONGEST_RUN = 16  # blocks in one request
_IN_USE_S, _TOUCH_EVERY_S = 600.0, 60.0


class CachedFile:
    def __init__(self, path: Path, size: int) -> None:
        self._path, self._touched_at = path, 0.0
        with pa.memory_map(str(path), "r+") as file:  # Unlike Python's own mmap, this keeps no descriptor open.
            buffer = file.read_buffer()
        memory: Any = (ctypes.c_uint8 * buffer.size).from_address(buffer.address)
        memory.owner = buffer
        whole = np.frombuffer(memory, np.uint8)
        self._data, self._has = whole[:size], whole[size:]
        self.data = self._data.view()
        self.data.flags.writeable = False
        self._is_complete = False
        self.touch()

    def touch(self) -> None:
        """Tell other processes that this file is in use."""
        if time.monotonic() > self._touched_at + _TOUCH_EVERY_S or not self._touched_at:
            self._touched_at = time.monotonic()
            with contextlib.suppress(OSError):
                os.utime(self._path)

    def gaps(
        self, starts: NDArray[np.int64], stops: NDArray[np.int64], width: int = 1
    ) -> Iterator[tuple[int, memoryview]]:
        """What is missing of these ranges of bytes: where each gap starts, and the memory to fill.

        A range that lacks a block is widened to multiples of `width` blocks.
        """
        wanted = np.zeros(len(self._has), bool)
        for first, last in zip((starts // BLOCK_BYTES).tolist(), ((stops - 1) // BLOCK_BYTES).tolist(), strict=True):
            if not self._has[first : last + 1].all():
                wanted[first - first % width : last - last % width + width] = True
        edges = np.flatnonzero(np.diff(wanted & (self._has == 0), prepend=False, append=False)).tolist()
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            for block in range(first, stop, LONGEST_RUN):
                start = block * BLOCK_BYTES
                yield start, self._data[start : min(block + LONGEST_RUN, stop) * BLOCK_BYTES].data

    def filled(self, start: int, nbytes: int) -> None:
        self._has[start // BLOCK_BYTES : -(-(start + nbytes) // BLOCK_BYTES)] = 1

    @property
    def is_complete(self) -> bool:
        self._is_complete = self._is_complete or bool(self._has.all())
        return self._is_complete


def cached_file(stored: Stored) -> CachedFile | None:
    """The cache's file for this content, or None if there is no room for it.

    Files that are in use are never evicted. For shuffled epochs that gives as many hits as any other rule.
    """
    limit, folder = _limit_bytes(), _folder()
    # After a power cut, a block's mark may be on disk without its bytes. So no file is trusted after a restart.
    path = folder / f"{int(stored.checksum, 16):016x}-{stored.size}-{_boot()}"
    length = stored.size + -(-stored.size // BLOCK_BYTES)
    try:
        if length > limit or not (_has_length(path, length) or _create(path, length, limit)):
            return None
        return CachedFile(path, stored.size)
    except OSError:  # Without a cache, reading is only slower.
        return None


def _has_length(path: Path, length: int) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_size == length
    return False


def _create(path: Path, length: int, limit: int) -> bool:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(path.parent / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if _has_length(path, length):
                return True
            if not _make_room(path.parent, limit - length):
                return False
            with open(path.parent / "new", "wb") as file:
                file.truncate(length)
                if hasattr(os, "posix_fallocate"):  # A full disk would otherwise end the process when it writes.
                    os.posix_fallocate(file.fileno(), 0, length)
            os.replace(path.parent / "new", path)
            return True
        finally:
            (path.parent / "new").unlink(missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_UN)  # A child that was forked meanwhile holds the same lock.


def _make_room(folder: Path, most_bytes: int) -> bool:
    with os.scandir(folder) as entries:
        ours = [one for one in entries if re.match(r"[0-9a-f]{16}-\d+-", one.name)]
    files = sorted((one.stat().st_mtime, one.stat().st_size, one.path) for one in ours)
    total = sum(size for _, size, _ in files)
    for used_at, size, path in files:
        if total > most_bytes and used_at < time.time() - _IN_USE_S:
            os.unlink(path)
            total -= size
    return total <= most_bytes


def _folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tensormill")
    return Path(os.environ.get(FOLDER) or usual).expanduser() / "bucket-parts"


def _boot() -> str:
    """What tells this start of this machine from every other, so that machines also share no file over NFS."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{os.uname().nodename}-{psutil.boot_time():.0f}"


def _limit_bytes() -> int:
    text = os.environ.get(SIZE) or "20"
    with contextlib.suppress(ValueError, OverflowError):
        if (limit := int(float(text) * 1e9)) >= 0:
            return limit
    raise Refused(f"{SIZE} must be a number of gigabytes, or 0 for no cache, not {text!r}.")
