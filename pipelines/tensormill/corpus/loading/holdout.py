"""Records held out by a hash of their id, and the letters elsewhere that repeat them."""

import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from tensormill.corpus.planes import Ints, Plane
from tensormill.corpus.runs import RUN, Hashes, Window, windows_over
from tensormill.corpus.shards import Shard
from tensormill.toolkit import offsets_of, write_atomically

_WINDOW_LETTERS = 1 << 18
_MOST_FILTER_BITS = 28


class Holdout(NamedTuple):
    """Of one shard: the held-out `rows`, and the ascending ranges of letters that training must not see."""

    rows: Ints
    starts: Ints
    stops: Ints


NO_HOLDOUT = Holdout(*np.empty((3, 0), np.int64))


def find_holdout(shards: Sequence[Shard], share: float, cache: str | os.PathLike[str] | None) -> list[Holdout]:
    """Reads every letter once, unless `cache` is a folder in which an earlier call left its answer."""
    held = [_held_rows(shard, share) for shard in shards]
    if cache is None:
        return _with_overlaps(shards, held)
    key = repr([(_digest(shard.length), _digest(rows), shard.stamp) for shard, rows in zip(shards, held, strict=True)])
    path = Path(cache) / f"holdout-{xxh3_64_hexdigest(key.encode())}.npz"
    try:
        with np.load(path) as saved:
            return [Holdout(rows, *saved[f"arr_{place}"]) for place, rows in enumerate(held)]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        found, buffer = _with_overlaps(shards, held), io.BytesIO()
    np.savez(buffer, *(np.stack([one.starts, one.stops]) for one in found))
    write_atomically(path, buffer.getvalue())
    return found


def _digest(array: Ints) -> str:
    return xxh3_64_hexdigest(array.tobytes())


def _held_rows(shard: Shard, share: float) -> Ints:
    ids = (text for chunk in shard.ids.chunks for text in chunk.to_pylist())
    hashes = np.fromiter((xxh3_64_intdigest(text.encode()) for text in ids), np.uint64, len(shard))
    return np.flatnonzero(hashes / 2.0**64 < share)


def _with_overlaps(shards: Sequence[Shard], held: Sequence[Ints]) -> list[Holdout]:
    """A held-out record repeats itself, so the ranges that are found include the records themselves."""
    hashes = [
        hashes
        for shard, rows in zip(shards, held, strict=True)
        for _, _, hashes in _runs(_letters_of(shard, rows), shard.length[rows])
    ]
    if not hashes:
        return [NO_HOLDOUT for _ in shards]
    known = _HashSet(np.concatenate(hashes))
    found = []
    for shard, rows in zip(shards, held, strict=True):
        ranges = [_merged(*w.covered(places[known.has(runs)])) for w, places, runs in _runs(shard.chars, shard.length)]
        starts, stops = np.concatenate([np.empty((2, 0), np.int64), *ranges], axis=1)
        found.append(Holdout(rows, *_merged(starts, stops)))
    return found


def _letters_of(shard: Shard, rows: Ints) -> Plane:
    spans = zip(shard.offset[rows].tolist(), shard.length[rows].tolist(), strict=True)
    return np.concatenate([shard.chars[:0], *(shard.chars[start : start + length] for start, length in spans)])


def _runs(chars: Plane, lengths: Ints) -> Iterator[tuple[Window, Ints, Hashes]]:
    for window in windows_over(offsets_of(lengths), _WINDOW_LETTERS):
        yield window, *window.runs(chars[window.start : window.stop])


def _merged(starts: Ints, stops: Ints) -> Ints:
    """[2, ranges]: ascending ranges, joined where they touch, without the empty ones."""
    starts, stops = starts[stops > starts], stops[stops > starts]
    apart = np.flatnonzero(starts[1:] > stops[:-1])
    return np.stack([np.concatenate([starts[:1], starts[apart + 1]]), np.concatenate([stops[apart], stops[-1:]])])


class _HashSet:
    """A table of the hashes' top bits turns most strangers away before the slow search."""

    def __init__(self, hashes: Hashes) -> None:
        self._sorted = np.sort(hashes)
        bits = min(_MOST_FILTER_BITS, (len(hashes) * RUN).bit_length() + 1)
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(1 << bits, bool)
        self._filter[self._sorted >> self._shift] = True

    def has(self, hashes: Hashes) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._filter.take((hashes >> self._shift).view(np.int64))
        asked = hashes[found]
        found[found] = self._sorted.take(np.searchsorted(self._sorted, asked), mode="clip") == asked
        return found
