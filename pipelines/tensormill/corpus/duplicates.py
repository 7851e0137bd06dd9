"""dup_frac: the share of a record's letters that lie in a run which an earlier record has too.

Three rounds of tasks pass files through the scratch folder, so no process holds more than a few million runs:

1. Each window of the corpus hashes its runs, and spills the distinct ones, sorted by bucket.
2. Each bucket of hashes finds the first place in the corpus of every hash that came from several windows.
3. Each window marks the runs whose first place lies before their own record, and counts the letters in them.
"""

import math
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from tensormill import Combiner, Field
from tensormill.corpus.planes import Ints
from tensormill.corpus.runs import RUN, Window, group_equal, windows_over
from tensormill.toolkit import StoredDataset, Work, offsets_of

_WINDOW_LETTERS = 1 << 22
_FEWEST_WINDOWS, _SHORTEST_WINDOW = 8, 1 << 19


class _Spill(NamedTuple):
    """A file of two arrays, one after the other, that belong side by side. `edges` cut them into shares."""

    path: Path
    edges: NDArray[np.int32]

    def share(self, index: int) -> "_Share":
        return _Share(str(self.path), int(self.edges[index]), int(self.edges[index + 1]), int(self.edges[-1]))


class _Share(NamedTuple):
    path: str
    start: int
    stop: int
    total: int


def duplicate_shares(
    stored: StoredDataset, work: Work, window_letters: int | None = None
) -> Iterator[dict[str, NDArray[np.float32]]]:
    """The result does not depend on `window_letters`, which sets the size of a task."""
    lengths = np.concatenate([stored.read(*span, ["length"]).columns["length"].to_numpy() for span in stored.ranges()])
    offsets, folder = offsets_of(lengths), work.scratch / f"duplicates-{uuid4().hex}"
    usual = min(_WINDOW_LETTERS, max(_SHORTEST_WINDOW, int(offsets[-1]) // _FEWEST_WINDOWS + 1))
    windows = windows_over(offsets, window_letters or usual)
    bits = math.ceil(math.log2(len(windows)))

    spilled = list(work.map("hash-runs", partial(_spill_runs, stored, folder, bits), windows))
    runs = [distinct for distinct, _ in spilled]
    starts = np.array([window.start for window in windows])
    matches = list(work.map("match-runs", partial(_match_bucket, folder, bits, runs, starts), range(1 << bits)))
    for spill in runs:
        spill.path.unlink(missing_ok=True)
    covered = np.zeros(len(lengths), np.int64)
    tasks = [(index, window, spilled[index][1]) for index, window in enumerate(windows)]
    for window, counts in zip(windows, work.map("cover-runs", partial(_cover, matches), tasks), strict=True):
        covered[window.first_row : window.first_row + len(counts)] += counts
    shutil.rmtree(folder, ignore_errors=True)
    yield {"dup_frac": (covered / lengths).astype(np.float32)}


STAGE = Combiner("duplicates", {"dup_frac": Field("float32")}, duplicate_shares, {"run": RUN})


def _spill_runs(stored: StoredDataset, folder: Path, bits: int, window: Window) -> tuple[_Spill, _Spill]:
    """The distinct hashes with their first places, by bucket; and each repeat's first place with its own."""
    unsorted, hashes = window.runs(stored.sequence("chars").values("chars", window.start, window.stop))
    grouped = group_equal(hashes)
    places = unsorted.astype(np.uint32).take(grouped.order)
    distinct = np.ones(len(places), bool)
    distinct[grouped.repeats] = False
    hashes = grouped.hashes[distinct]
    lowest = np.array([bucket << (64 - bits) for bucket in range(1 << bits)], np.uint64)
    edges = [*np.searchsorted(hashes, lowest), len(hashes)]
    firsts = places[grouped.firsts].astype(np.int64)
    return (
        _write(folder, hashes, places[distinct], edges),
        _write(folder, firsts, places[grouped.repeats], [0, len(firsts)]),
    )


def _match_bucket(folder: Path, bits: int, runs: Sequence[_Spill], starts: Ints, bucket: int) -> _Spill:
    """By window: the first place in the corpus of each run that an earlier window has, with its place in its own."""
    shares = [spill.share(bucket) for spill in runs]
    hashes, places = _read(shares)
    edges = offsets_of([share.stop - share.start for share in shares])
    grouped = group_equal(hashes.view(np.uint64), bits)
    earliest = np.full(len(places), -1)
    in_corpus = np.repeat(starts, np.diff(edges)) + places
    earliest[grouped.order[grouped.repeats]] = in_corpus[grouped.order[grouped.firsts]]
    found = np.flatnonzero(earliest >= 0)
    return _write(folder, earliest[found], places[found], np.searchsorted(found, edges))


def _cover(matches: Sequence[_Spill], task: tuple[int, Window, _Spill]) -> Ints:
    """[records of the window]: how many of their letters within it are covered."""
    index, window, repeats = task
    first = np.arange(window.start, window.high)
    earliest, places = _read([spill.share(index) for spill in matches])
    first[places] = earliest
    earliest, places = _read([repeats.share(0)])
    first[places] = first[earliest]
    own_record = np.repeat(window.edges[:-1], np.diff(window.edges.clip(window.start, window.high)))
    hits = np.flatnonzero(first < own_record)
    starts, stops = window.covered(hits)
    return np.diff(offsets_of(stops - starts)[np.searchsorted(hits, window.edges - window.start)])


def _write(folder: Path, wide: NDArray[Any], places: NDArray[np.uint32], edges: Any) -> _Spill:
    """Under a name of this attempt's own, so that nothing reads the file before it is whole."""
    folder.mkdir(exist_ok=True)
    path = folder / uuid4().hex
    with open(path, "wb") as file:
        file.writelines([wide.data, places.data])
    return _Spill(path, np.array(edges, np.int32))


def _read(shares: Sequence[_Share]) -> tuple[Ints, NDArray[np.uint32]]:
    edges = offsets_of([share.stop - share.start for share in shares]).tolist()
    wide, places = np.empty(edges[-1], np.int64), np.empty(edges[-1], np.uint32)
    for share, (low, high) in zip(shares, pairwise(edges), strict=True):
        if high == low:
            continue
        with open(share.path, "rb") as file:
            for base, into in ((0, wide[low:high]), (share.total * wide.itemsize, places[low:high])):
                file.seek(base + share.start * into.itemsize)
                if file.readinto(into.data) != into.nbytes:
                    raise OSError(f"{share.path} is cut short")
    return wide, places
