"""Compare the list of items with the ledgers, and decide for each item: leave, copy, restage or compute."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tensormill.core.contract.source import Source
from tensormill.core.planning.history import History
from tensormill.core.planning.listing import Listing
from tensormill.core.planning.matching import (
    COMPUTE,
    MATCH,
    REASONS,
    WINDOW_ITEMS,
    Matching,
    Rules,
    Share,
    match_share,
)
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import Header, read_entries
from tensormill.dataset.manifest import Counts
from tensormill.errors import Refused
from tensormill.export.contract import Work
from tensormill.store.contract import Store

_DRIVER_SHARE_ITEMS, _WORKER_SHARE_ITEMS = 350_000, 2_000_000


@dataclass(frozen=True)
class Dropped:
    """The built items that are no longer among the inputs."""

    count: int
    of_built: int
    first_key: Callable[[], str]


@dataclass(frozen=True)
class Plan:
    """What to do with each listed item. Only totals are held in memory; `window` reads the rest as it is needed."""

    listing: Listing
    history: History
    whole_parts: dict[int, Header]  # the parts that are left as they are, by their first item's position
    ranges: list[tuple[int, int]]  # the positions that lie in none of them
    copied_from: list[Header]  # every part that has an entry which stands
    settled: Counts  # of the items that are left or copied
    reasons: dict[str, int]  # why the others are computed
    dropped: Dropped
    scratch: Store
    shares: list[Share]
    _windows: dict[int, NDArray[np.void]] = field(default_factory=dict)

    @property
    def to_compute(self) -> int:
        return sum(self.reasons.values())

    @property
    def rehashed(self) -> tuple[Hashes, Hashes]:
        stamps, contents = zip(*(share.rehashed for share in self.shares), strict=True)
        return np.concatenate(stamps), np.concatenate(contents)

    def window(self, start: int, stop: int) -> NDArray[np.void]:
        """A `MATCH` record for each position in [start, stop)."""
        first = start // WINDOW_ITEMS
        records = [self._window(index) for index in range(first, (stop - 1) // WINDOW_ITEMS + 1)]
        joined = records[0] if len(records) == 1 else np.concatenate(records)
        return joined[start - first * WINDOW_ITEMS : stop - first * WINDOW_ITEMS]

    def _window(self, index: int) -> NDArray[np.void]:
        if index not in self._windows:
            for old in list(self._windows)[:-2]:
                del self._windows[old]
            records = self._windows[index] = np.zeros(min(WINDOW_ITEMS, len(self.listing)), MATCH)
            records["action"], records["entry"] = COMPUTE, -1
            for share in self.shares:
                first, last = share.windows[index : index + 2].tolist()
                if len(found := np.empty(last - first, MATCH)):
                    self.scratch.read_into(share.path, first * MATCH.itemsize, found.view(np.uint8).data)
                    records[found["position"] - index * WINDOW_ITEMS] = found
        return self._windows[index]


def make_plan(
    store: Store,
    scratch: Store,
    source: Source,
    listing: Listing,
    history: History,
    rules: Rules,
    work: Work,
    rewrite: Collection[str] = (),
) -> Plan:
    """Decide what to do with each listed item, given what earlier runs left in the store.

    An item is reused if some ledger has an entry with its key, its value and the contents of its files are unchanged,
    and the rules accept that entry. Parts of builds that were killed count like any others, which is how a build
    resumes. A part is left as it is if all its entries are reused and still lie side by side, unless it is named in
    `rewrite`. Only `scratch` is written to.
    """
    size = max(len(listing), int(history.starts[-1]))
    on_workers = not source.lists_on_driver and size > _DRIVER_SHARE_ITEMS
    count = max(2, math.ceil(size / _WORKER_SHARE_ITEMS)) if on_workers else math.ceil(size / _DRIVER_SHARE_ITEMS)
    names = [header.part.name for header in history.parts]
    matching = Matching(store, scratch, listing, names, history.starts, rules, source.numbers_repeats, count)
    match = partial(match_share, matching)
    shares = list(work.map("plan", match, range(count)) if on_workers else map(match, range(count)))
    _refuse_repeated_keys(source, listing, shares)

    copied = sum((share.copied for share in shares), np.zeros(len(names), np.int64))
    least, most = np.min([s.least_shift for s in shares], axis=0), np.max([s.most_shift for s in shares], axis=0)
    sizes = np.diff(history.starts)
    left = [p for p in np.flatnonzero((copied == sizes) & (least == most)).tolist() if names[p] not in rewrite]
    firsts = sorted((int(history.starts[part] + least[part]), part) for part in left)
    edges = [0, *(edge for first, part in firsts for edge in (first, first + int(sizes[part]))), len(listing)]
    reused, skipped, failed = np.sum([share.kept for share in shares], axis=0).tolist()
    reasons = np.sum([share.reasons for share in shares], axis=0).tolist()
    gone = [share.first_dropped for share in shares if share.first_dropped is not None]
    return Plan(
        listing=listing,
        history=history,
        whole_parts={first: history.parts[part] for first, part in firsts},
        ranges=[(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop],
        copied_from=[history.parts[part] for part in np.flatnonzero(copied).tolist()],
        settled=Counts(total=len(listing), reused=reused, skipped=skipped, failed=failed),
        reasons={name: count for name, count in zip(REASONS, reasons, strict=True) if count},
        dropped=Dropped(
            count=sum(share.dropped for share in shares),
            of_built=sum(share.built for share in shares),
            first_key=lambda: _key_of_entry(store, history, min(gone)),
        ),
        scratch=scratch,
        shares=shares,
    )


def _key_of_entry(store: Store, history: History, entry: int) -> str:
    part = int(np.searchsorted(history.starts, entry, "right")) - 1
    return str(read_entries(store, history.parts[part].part.name, ["key"])["key"][entry - history.starts[part]])


def _refuse_repeated_keys(source: Source, listing: Listing, shares: list[Share]) -> None:
    for pair in sorted((pair for share in shares for pair in share.repeated), key=max):
        if (key := listing.key(pair[0])) == listing.key(pair[1]):
            places = [source.place(page.block, page.first) for page in listing.take(pair).pages if page.block]
            where = f" ({' and '.join(places)})" if places else ""
            raise Refused(f'two items have the key "{key}"{where}. Give each item a key of its own.')
