"""An array's rows, in any order, from a bucket. All that one batch lacks is asked for at once."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.parts import rows_path
from tensormill.dataset.sequence import PartSequence
from tensormill.store.contract import overlapped
from tensormill.training.mapped_arrays import Indices, MappedArray, by_part, locate
from tensormill.training.part_cache import LONGEST_RUN, CachedFile, cached_file

_NEAR_BYTES, _LONGEST_BYTES = 32 << 10, 8 << 20
_MISSES_A_DOUBLING = 16

_Piece = tuple[int, NDArray[Any], Sequence[int]]
"""The step at which some of a shard's values start, the values, and which of the wanted rows lie in them."""


class _Gap(NamedTuple):
    reader: PartReader
    path: str
    start: int
    into: memoryview
    file: CachedFile | None


class RemoteArray(MappedArray):
    """A shard that has a place in the cache is mapped from there. Of any other, just the wanted rows are fetched.

    A reader that keeps missing the cache will want the whole shard in the end, so its requests are made ever wider.
    """

    def __init__(self, parts: PartSequence, name: str) -> None:
        super().__init__(parts, name)
        self._files: dict[int, CachedFile | None] = {}
        self._misses, self._all_complete, self._check_at = 0, False, 0.0
        self._step_bytes = math.prod(self._field.tail) * np.dtype(self._field.dtype).itemsize

    def stacked(self, rows: Indices, length: int) -> NDArray[Any]:
        if not length * self._step_bytes or self._are_complete(rows):
            return super().stacked(rows, length)
        return np.stack(self.views(rows, locate(self._parts, rows)[1] * length, np.full(len(rows), length)))

    def views(self, rows: Indices, starts: Indices, lengths: Indices) -> list[NDArray[Any]]:
        if self._are_complete(rows):
            return super().views(rows, starts, lengths)
        views: list[NDArray[Any]] = [np.empty(0)] * len(rows)
        gaps: list[_Gap] = []
        pieces: list[_Piece]
        for part, wanted in by_part(locate(self._parts, rows)[0]):
            reader, file = self._parts.new_reader(part), self._file(part)
            path, total = reader.shard_path(self._name), reader.part.arrays[self._name].total
            first, stop = starts[wanted], np.minimum(starts[wanted] + lengths[wanted], total)
            if part in self._shards:
                missing = file.gaps(first * self._step_bytes, stop * self._step_bytes, self._width) if file else ()
                gaps += [_Gap(reader, path, start, into, file) for start, into in missing]
                pieces = [(0, self._shards[part], range(len(wanted)))]
            else:
                pieces = self._pieces(first, stop)
                gaps += [_Gap(reader, path, at * self._step_bytes, _bytes_of(one), None) for at, one, _ in pieces]
            for at, values, members in pieces:
                for member in members:
                    views[wanted[member]] = values[first[member] - at : stop[member] - at]
        _fill(gaps)
        self._misses += len(gaps)
        return views

    def _pieces(self, first: Indices, stop: Indices) -> list[_Piece]:
        """Memory for ranges of steps. Near ranges share one request."""
        runs: list[tuple[int, int, list[int]]] = []
        for member in first.argsort().tolist():
            start, end = int(first[member]), int(stop[member])
            is_near = runs and (start - runs[-1][1]) * self._step_bytes <= _NEAR_BYTES
            if is_near and (end - runs[-1][0]) * self._step_bytes <= _LONGEST_BYTES:
                runs[-1][2].append(member)
                runs[-1] = runs[-1][0], max(end, runs[-1][1]), runs[-1][2]
            else:
                runs.append((start, end, [member]))
        return [(at, np.empty((end - at, *self._field.tail), self._field.dtype), some) for at, end, some in runs]

    @property
    def _width(self) -> int:
        return min(LONGEST_RUN, 1 << min(self._misses // _MISSES_A_DOUBLING, 8))

    def _are_complete(self, rows: Indices) -> bool:
        """Whether the shards of these rows are wholly in the cache. Once all shards are, this takes no time."""
        if time.monotonic() > self._check_at:
            self._check_at, files = time.monotonic() + 1, dict(self._files)
            for file in filter(None, files.values()):
                file.touch()
            self._all_complete = len(files) == len(self._parts.parts) and all(map(self._is_complete, files))
        return self._all_complete or all(map(self._is_complete, set(locate(self._parts, rows)[0].tolist())))

    def _is_complete(self, part: int) -> bool:
        return file.is_complete if (file := self._file(part)) else part in self._shards

    def _file(self, part: int) -> CachedFile | None:
        if part not in self._files:
            reader, file = self._parts.new_reader(part), None
            shape = (reader.part.arrays[self._name].total, *self._field.tail)
            if not math.prod(shape):
                self._shards.setdefault(part, np.empty(shape, self._field.dtype))
            elif len(self._shards) < self._most:
                stored = reader.part.files[reader.shard_path(self._name)]
                file = cached_file(replace(stored, size=shape[0] * self._step_bytes))  # without the shard's index
            # Two threads may get here at once, and must end up with the same file, or both with none.
            self._files.setdefault(part, file)
        if (file := self._files[part]) and part not in self._shards:
            shape = (self._parts.parts[part].arrays[self._name].total, *self._field.tail)
            self._shards[part] = np.frombuffer(file.data, self._field.dtype, math.prod(shape)).reshape(shape)
        return file


def cached_parquet(reader: PartReader) -> pa.Buffer | None:
    """A part's whole Parquet file, if the cache has room for it."""
    stored = reader.part.files[path := rows_path(reader.part.name)]
    if not (file := cached_file(stored)):
        return None
    _fill([_Gap(reader, path, start, into, file) for start, into in file.gaps(np.array([0]), np.array([stored.size]))])
    return pa.py_buffer(file.data)


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def _fill(gaps: Sequence[_Gap]) -> None:
    def fill(gap: _Gap) -> None:
        gap.reader.read_into(gap.path, gap.start, gap.into)
        if gap.file:
            gap.file.filled(gap.start, gap.into.nbytes)

    if gaps:
        list(overlapped(gaps[0].reader.store, fill, gaps))
