"""Runs of 32 letters, by which texts are compared: their hashes, and which of them are equal.

A record that is shorter has one run, itself, which equals no run of a longer record.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.planes import Ints, Plane, end_to_end
from tensormill.toolkit import mix

Hashes = NDArray[np.uint64]

RUN = 32
_BLOCK = 1 << 14  # runs hashed at a time, so that each temporary stays in the cache
_NO_LETTER = 255
_NEAR, _FAR = np.uint64(0x9E3779B97F4A7C17), np.uint64(0xD6E8FEB86659FD93)


@dataclass(frozen=True)
class Window:
    """The runs that touch the letters [low, high) of records that lie end to end.

    They lie within [start, stop), and `edges` are the offsets of the records there, from row `first_row`.
    """

    low: int
    high: int
    first_row: int
    edges: Ints

    @property
    def start(self) -> int:
        return max(int(self.edges[0]), self.low - RUN + 1)

    @property
    def stop(self) -> int:
        return min(int(self.edges[-1]), self.high + RUN - 1)

    def runs(self, chars: Plane) -> tuple[Ints, Hashes]:
        """From the letters [start, stop): where each run begins, counted from `start`, and its hash."""
        padded = np.concatenate([chars, np.full(RUN, _NO_LETTER, np.uint8)])
        hashes = _sliding_hashes(padded, self.high - self.start)
        begins, lengths = self.edges[:-1] - self.start, np.diff(self.edges)
        short = (lengths < RUN) & (lengths > 0)
        hashes[begins[short]] = _short_hashes(padded, begins[short], lengths[short])
        firsts = np.maximum(begins, 0)
        stops = np.minimum(begins + np.where(short, 1, lengths - RUN + 1), len(hashes))
        places = end_to_end(firsts, np.maximum(stops - firsts, 0))
        return places, hashes.take(places)

    def covered(self, places: Ints) -> tuple[Ints, Ints]:
        """The letters of [low, high) within the runs at these ascending places, as ranges that do not overlap."""
        starts = places + self.start
        stops = np.minimum(starts + RUN, self.edges[np.searchsorted(self.edges, starts, "right")])
        stops[:-1] = np.minimum(stops[:-1], starts[1:])
        return starts.clip(self.low, self.high), stops.clip(self.low, self.high)


def windows_over(offsets: Ints, letters: int) -> list[Window]:
    """Cut records, given as [records + 1] offsets, into windows of so many letters. One may span many windows."""
    total, found = int(offsets[-1]), []
    for low in range(0, total, letters):
        high = min(low + letters, total)
        first, last = int(np.searchsorted(offsets, low, "right")) - 1, int(np.searchsorted(offsets, high))
        found.append(Window(low, high, first, offsets[first : last + 1]))
    return found


@dataclass(frozen=True)
class Grouped:
    """Hashes sorted so that equal ones are neighbours, the earliest first, and their top bits ascend.

    `order` is where each came from. `repeats` are places in it, and `firsts` those of each one's earliest equal.
    """

    order: NDArray[np.intp]
    hashes: Hashes
    repeats: NDArray[np.intp]
    firsts: NDArray[np.intp]


def group_equal(hashes: Hashes, shared_bits: int = 0) -> Grouped:
    """`shared_bits` are those at the top that all the hashes have alike.

    Sorting values is several times faster than argsort, so each hash gives up its lowest bits to carry its place.
    The few that then fall together by chance are told apart by a second sort, of neighbours alone.
    """
    low_bits = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = hashes << np.uint64(shared_bits)
    keys &= ~low_bits
    keys |= np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    order = (keys & low_bits).view(np.int64)
    ordered = hashes.take(order)
    together, equal = (keys[1:] ^ keys[:-1]) <= low_bits, ordered[1:] == ordered[:-1]
    if (mixed := together & ~equal).any():
        tops = np.unique(keys[1:][mixed] & ~low_bits)
        starts = np.searchsorted(keys, tops)
        places = end_to_end(starts, np.searchsorted(keys, tops | low_bits, "right") - starts)
        sorted_places = places[np.argsort(ordered[places], kind="stable")]
        order[places], ordered[places] = order[sorted_places], ordered[sorted_places]
        equal = ordered[1:] == ordered[:-1]
    repeats = np.flatnonzero(equal) + 1
    opens_group = np.diff(repeats, prepend=-1) > 1
    return Grouped(order, ordered, repeats, np.maximum.accumulate(np.where(opens_group, repeats - 1, 0)))


def _sliding_hashes(padded: Plane, count: int) -> Hashes:
    """A run is four 8-byte words. Each word is mixed once, and then serves four runs."""
    words = np.ndarray(len(padded) - 7, "<u8", padded.data, strides=(1,))
    hashes = np.empty(count, np.uint64)
    for start in range(0, count, _BLOCK):
        stop = min(start + _BLOCK, count)
        mixed = mix(words[start : stop + RUN - 8].copy())
        pairs = mixed[:-8] * _NEAR + mixed[8:]
        np.add(pairs[:-16] * _FAR, pairs[16:], out=hashes[start:stop])
    return hashes


def _short_hashes(padded: Plane, begins: Ints, lengths: Ints) -> Hashes:
    letters = np.lib.stride_tricks.sliding_window_view(padded, RUN)[begins]
    letters[np.arange(RUN) >= lengths[:, None]] = _NO_LETTER
    a, b, c, d = mix(letters.view("<u8")).T
    return np.asarray((a * _NEAR + b) * _FAR + c * _NEAR + d)
