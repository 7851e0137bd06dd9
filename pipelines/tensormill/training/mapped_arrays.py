"""An array's rows, in any order, copied straight out of memory-mapped shards."""

import mmap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.sequence import PartSequence

Indices = NDArray[np.int64]

_MOST_MAPS = 16_384  # for one dataset: a quarter of what Linux allows a process by default


def locate(parts: PartSequence, rows: Indices) -> tuple[Indices, Indices]:
    """Each row's part, and its place in that part."""
    owners = parts.starts.searchsorted(rows, "right") - 1
    return owners, rows - parts.starts[owners]


def by_part(owners: Indices) -> Iterator[tuple[int, Indices]]:
    """Each part that is named, with the places that name it."""
    order = owners.argsort(kind="stable")
    edges = np.flatnonzero(np.diff(owners[order], prepend=-1, append=-1)).tolist()
    return ((int(owners[order[start]]), order[start:stop]) for start, stop in pairwise(edges))


def untouched(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that take memory only where they are written. numpy's own would come in huge pages, or used ones."""
    return np.frombuffer(mmap.mmap(-1, max(1, count * dtype.itemsize), access=mmap.ACCESS_COPY), dtype, count)


class MappedArray:
    """One array of a sequence of parts. A shard is mapped when its first row is asked for."""

    def __init__(self, parts: PartSequence, name: str) -> None:
        self._parts, self._name, self._field = parts, name, parts.schema[name]
        self._shards: dict[int, NDArray[Any]] = {}
        self._most = _MOST_MAPS // sum(field.is_array for field in parts.schema.values())

    def shard(self, part: int) -> NDArray[Any]:
        """[sum of the part's lengths, ...], read-only."""
        shard = self._shards.get(part)
        if shard is None:
            shard = self._parts.new_reader(part).mapped(self._name)
            if len(self._shards) < self._most:  # later ones are mapped anew each time, as good as any rule if shuffled
                self._shards[part] = shard
        return shard

    def stacked(self, rows: Indices, length: int) -> NDArray[Any]:
        """[rows, length, ...] of an array that has one length in every row."""
        owners, places = locate(self._parts, rows)
        shape = (length, *self._field.tail)
        batch = np.empty((len(rows), *shape), self._field.dtype)
        if not batch.size:
            return batch
        if owners.min() == owners.max():  # "clip" spares numpy a second copy, made in case an index is bad
            return self.shard(int(owners[0])).reshape(-1, *shape).take(places, 0, batch, "clip")
        for row, part, start in zip(batch, owners.tolist(), (places * length).tolist(), strict=True):
            row[...] = self.shard(part)[start : start + length]
        return batch

    def views(self, rows: Indices, starts: Indices, lengths: Indices) -> list[NDArray[Any]]:
        """For each row, a read-only [length, ...] from `start` on in the shard of that row's part."""
        spans = zip(locate(self._parts, rows)[0].tolist(), starts.tolist(), lengths.tolist(), strict=True)
        return [self.shard(part)[start : start + length] for part, start, length in spans]
