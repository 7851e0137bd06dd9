"""Decoded samples in a .npy file that any number of processes on one machine fill and read together.

    CACHE        the samples
    CACHE.rows   what they were made with, then for each row its source's stamp (0: not here) and its checksum
    CACHE.done   there once every row is
    CACHE.lock   held to create or to write; readers need no lock

A cache that was made with something else is replaced by new files, never emptied, so whoever still has the
old ones open goes on using those.
"""

import contextlib
import fcntl
import io
import math
import mmap
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tensormill.media.columns.indexing import Rows
from tensormill.media.columns.paths import Stamps
from tensormill.media.columns.sample_checks import SampleType
from tensormill.toolkit import write_atomically

_IDENTITY_BYTES = 32


class Cache:
    def __init__(self, path: Path, count: int, sample: SampleType, made_with: str, released: str = "") -> None:
        """A cache that was made with `released`, an earlier release's form of `made_with`, is taken over."""
        self._path, self._header = path, _npy_header((count, *sample.shape), sample.dtype)
        self._rows_path, self._done_path = Path(f"{path}.rows"), Path(f"{path}.done")
        self._identity = self._identity_of(made_with)
        self._row_bytes = math.prod(sample.shape) * sample.dtype.itemsize
        self._size, self._rows_size = len(self._header) + count * self._row_bytes, _IDENTITY_BYTES + 16 * count
        self._first_gap = 0
        with self._locked():
            if released not in ("", made_with) and self._has_identity(self._identity_of(released)):
                self._take_over(self._identity_of(released))
            if not self._has_identity(self._identity):
                self._create()
            self._descriptor = os.open(path, os.O_RDWR)
            weakref.finalize(self, os.close, self._descriptor)
            mapped = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
            self._samples = np.ndarray((count, *sample.shape), sample.dtype, mapped, len(self._header))
            with open(self._rows_path, "r+b") as file:
                marks = np.ndarray((2, count), "<u8", mmap.mmap(file.fileno(), 0), _IDENTITY_BYTES)
            self._stamps, self._checksums = marks

    def read(self, rows: Rows, stamps: Stamps) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A copy of these rows, and which of them were made from sources with these stamps."""
        found = self._stamps[rows] == stamps
        if not found.any():
            return np.empty((len(rows), *self._samples.shape[1:]), self._samples.dtype), found
        samples = self._samples[rows]
        return samples, found & (self._stamps[rows] == stamps)  # a writer takes a row's stamp away first

    def write(self, samples: list[tuple[int, int, NDArray[Any]]]) -> None:
        """Each is (row, its source's stamp, sample)."""
        with self._locked():
            for row, stamp, sample in samples:
                if self._stamps[row] != stamp:
                    self._forget(np.array([row]))
                    content = sample.tobytes()
                    self._write_at(len(self._header) + row * self._row_bytes, content)
                    self._checksums[row], self._stamps[row] = xxhash.xxh3_64_intdigest(content), stamp
            self._mark_if_done()

    def held(self) -> Rows:
        return np.flatnonzero(self._stamps.copy())  # numpy refuses an array that changes under it

    def forget(self, rows: Rows, stamps: Stamps) -> None:
        """Drop those of these rows that were not made from sources with these stamps."""
        held = self._stamps[rows]
        if (stale := (held != 0) & (held != stamps)).any():
            with self._locked():
                self._forget(rows[stale & (self._stamps[rows] == held)])

    def recover(self) -> None:
        """Drop the rows that a power cut or another program has damaged, unless `.done` vouches for the file."""
        with self._locked():
            with contextlib.suppress(FileNotFoundError):
                if self._done_path.read_bytes() == self._seal() and self._stamps.all():
                    return
            rows = self.held()
            found = [xxhash.xxh3_64_intdigest(self._samples[row : row + 1].tobytes()) for row in rows.tolist()]
            self._forget(rows[np.array(found, np.uint64) != self._checksums[rows]])
            self._unmark()
            self._mark_if_done()

    def _forget(self, rows: Rows) -> None:
        if self._stamps[rows].any():
            self._unmark()
            self._stamps[rows] = 0

    def _write_at(self, offset: int, content: bytes) -> None:
        """Not through the map, where a full disk is a crash and not an error."""
        rest = memoryview(content)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, offset + len(content) - len(rest)) :]

    def _mark_if_done(self) -> None:
        # Remembering one empty row saves a look at all of them after nearly every batch.
        if len(self._stamps) and self._stamps[self._first_gap]:
            self._first_gap = int((self._stamps == 0).argmax())
        if self._stamps[self._first_gap : self._first_gap + 1].all() and self._is_current():
            os.fsync(self._descriptor)
            write_atomically(self._done_path, self._seal())

    def _unmark(self) -> None:
        if self._is_current():
            self._done_path.unlink(missing_ok=True)

    def _seal(self) -> bytes:
        return b"%b %d\n" % (self._identity, os.fstat(self._descriptor).st_mtime_ns)

    def _is_current(self) -> bool:
        """Whether the path still names the file that is open here."""
        try:
            return os.path.samestat(os.stat(self._path), os.fstat(self._descriptor))
        except FileNotFoundError:
            return False

    def _identity_of(self, made_with: str) -> bytes:
        return xxhash.xxh3_128_hexdigest(made_with.encode() + self._header).encode()

    def _take_over(self, identity: bytes) -> None:
        with open(self._rows_path, "r+b") as file:
            file.write(self._identity)
        with contextlib.suppress(FileNotFoundError):
            write_atomically(self._done_path, self._done_path.read_bytes().replace(identity, self._identity))

    def _has_identity(self, identity: bytes) -> bool:
        sizes = [path.stat().st_size for path in (self._path, self._rows_path) if path.exists()]
        if sizes != [self._size, self._rows_size]:
            return False
        with open(self._path, "rb") as samples, open(self._rows_path, "rb") as rows:
            return samples.read(len(self._header)) == self._header and rows.read(_IDENTITY_BYTES) == identity

    def _create(self) -> None:
        """`.rows` goes first and comes last, so an interruption leaves nothing that passes for a cache."""
        for path in (self._done_path, self._rows_path, self._path):
            path.unlink(missing_ok=True)
        with open(self._path, "xb") as file:
            file.write(self._header)
            file.truncate(self._size)
        write_atomically(self._rows_path, self._identity.ljust(self._rows_size, b"\0"))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Opened anew each time, so it also keeps out this process's other threads and its forks."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{self._path}.lock", "ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, had a fork copied the descriptor


def _npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
