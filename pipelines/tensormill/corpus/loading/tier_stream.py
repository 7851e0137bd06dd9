"""A tier as an endless line of letters: epoch after epoch, each with its pieces in an order of its own.

Any stretch of the line follows from its position alone, which is what lets a loader start at any step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from tensormill.corpus.config import Tier
from tensormill.corpus.loading.holdout import Holdout
from tensormill.corpus.planes import Ints, end_to_end
from tensormill.corpus.runs import RUN
from tensormill.toolkit import mix, offsets_of

_LONGEST_WORD = 64


class Span(NamedTuple):
    """The letters [start, start + length) of the record at `index_row` in a tier's shard."""

    tier: str
    index_row: int
    start: int
    length: int


class _Epoch(NamedTuple):
    """`order` is [pieces]; `offsets` is [pieces + 1], where each starts within the epoch."""

    number: int
    order: Ints
    offsets: Ints


class TierStream:
    """A piece is a record, or a part of one that the holdout has cut or that is longer than `longest`.

    Cutting up a long record spreads it over the epoch, where it would otherwise fill whole batches.
    """

    def __init__(self, tier: Tier, holdout: Holdout, longest: int, seed: str) -> None:
        self.tier, self._seed = tier, seed
        rows = tier.rows(exclude_holdout=False)
        starts, stops = _cut_up(tier, *_outside(tier, rows, holdout), longest)
        self._starts, self._lengths = starts, stops - starts
        self._rows = np.searchsorted(tier.shard.offset, starts, "right") - 1
        self._opens_record = np.diff(self._rows, prepend=-1) > 0
        self.letters, self.records = int(self._lengths.sum()), int(self._opens_record.sum())
        self._last: _Epoch | None = None
        digest = xxh3_64(f"{seed} {tier.shard.fingerprint}".encode())
        digest.update(np.stack([starts, stops]).tobytes())
        self.fingerprint = digest.hexdigest()

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        """What lies at [start, stop) of the line."""
        offsets = self.tier.shard.offset
        while start < stop:
            epoch = self._epoch(start // self.letters)
            low = start % self.letters
            high = min(self.letters, low + stop - start)
            first, last = epoch.offsets.searchsorted((low, high - 1), "right") - 1
            pieces, edges = epoch.order[first : last + 1], epoch.offsets[first : last + 2]
            inside, rows = edges.clip(low, high), self._rows[pieces]
            starts = self._starts[pieces] - offsets[rows] + (inside - edges)[:-1]
            for span in zip(rows.tolist(), starts.tolist(), (inside[1:] - inside[:-1]).tolist(), strict=True):
                yield Span(self.tier.name, *span)
            start += high - low

    def word_start(self, position: int, slack: int) -> int:
        """The nearest start of a word or piece at most `slack` letters back, or else the position itself."""
        epoch, within = self._epoch(position // self.letters), position % self.letters
        place = int(epoch.offsets.searchsorted(within, "right")) - 1
        depth = within - int(epoch.offsets[place])
        at = int(self._starts[epoch.order[place]]) + depth
        found = self.tier.shard.after_last_word(at - min(depth, slack + 1), at)
        return position - (at - found if found else depth if depth <= slack else 0)

    def records_before(self, position: int) -> int:
        """How many records have had their first piece begun."""
        epoch = self._epoch(position // self.letters)
        begun = epoch.order[: epoch.offsets.searchsorted(position % self.letters)]
        return epoch.number * self.records + int(self._opens_record[begun].sum())

    def _epoch(self, number: int) -> _Epoch:
        """Sorted by hash, since numpy does not promise the same permutation in every version."""
        epoch = self._last
        if epoch is None or epoch.number != number:
            salt = np.uint64(xxh3_64_intdigest(f"{self._seed} {number}".encode()))
            order = np.argsort(mix(mix(np.arange(len(self._starts), dtype=np.uint64)) ^ salt))
            epoch = self._last = _Epoch(number, order, offsets_of(self._lengths[order]))
        return epoch


def _outside(tier: Tier, rows: Ints, holdout: Holdout) -> tuple[Ints, Ints]:
    """What the holdout leaves of these records. Scraps shorter than a run are mostly its variants, and go too."""
    begins, ends = tier.shard.offset[rows], tier.shard.offset[rows] + tier.shard.length[rows]
    first = np.searchsorted(holdout.stops, begins, "right")
    cuts = np.searchsorted(holdout.starts, ends) - first
    counts = np.maximum(cuts, 0) + 1
    gaps = end_to_end(first, counts)  # gap g lies between the ranges g - 1 and g
    starts = np.maximum(np.repeat(begins, counts), np.concatenate([[0], holdout.stops])[gaps])
    stops = np.minimum(np.repeat(ends, counts), np.concatenate([holdout.starts, [len(tier.shard.chars)]])[gaps])
    kept = stops - starts >= np.repeat(np.where(cuts > 0, RUN, 1), counts)
    return starts[kept], stops[kept]


def _cut_up(tier: Tier, starts: Ints, stops: Ints, longest: int) -> tuple[Ints, Ints]:
    """Cut each long range into even parts, between words where there is such a place nearby."""
    long, reach = np.flatnonzero(stops - starts > longest), min(_LONGEST_WORD, longest // 4)
    cuts = []
    for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
        parts = -((start - stop) // longest)
        places = (start + (stop - start) * part // parts for part in range(1, parts))
        cuts += [tier.shard.after_last_word(place - reach, place) or place for place in places]
    more = np.array(cuts, np.int64)
    return np.sort(np.concatenate([starts, more])), np.sort(np.concatenate([stops, more]))
