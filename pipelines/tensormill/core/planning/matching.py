"""Match listed items with the entries of the ledgers, one share of the keys at a time.

Items and entries are shared out by the hash of their key, so each share is independent of the others and fits in
memory. A large build matches its shares on the workers. Everything here is done on whole columns.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.input_files import CHANGING, MISSING, NO_FILES, stamp_of_opened
from tensormill.core.planning.content_cache import ContentCache
from tensormill.core.planning.listing import Listing
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import BUILT, FAILED, MISFIT, SKIPPED, read_entries
from tensormill.dataset.parts import run_of
from tensormill.store import disk
from tensormill.store.contract import Store
from tensormill.store.listings import listings_kept
from tensormill.store.urls import is_url
from tensormill_cluster.execution.executor import LOST

COPY, RESTAGE, COMPUTE = range(1, 4)
"""What a task does with an item: copy its rows to the new part, compute only its stale stages, or compute it all."""

REASONS = ("new", "input changed", "settings or code changed", "failed before", "forced")

MATCH = np.dtype([("position", "<i8"), ("entry", "<i8"), ("repeat", "<u4"), ("action", "u1")])
"""An item that has an earlier entry to use, or whose key is a repeat. All other items are simply computed."""

WINDOW_ITEMS = 65_536

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Rules:
    """Which entries may be used again, if their inputs are unchanged."""

    accepted: tuple[str, ...]  # the ids of recipes whose rows stand
    restageable: tuple[str, ...] = ()  # and of those that have some stage in common with the current one
    format1: tuple[str, ...] = ()  # and of those whose schema misfits are tried again
    extended: tuple[str, ...] = ()  # and of those whose items are tried again if their reason starts with one of these:
    retried_reasons: tuple[str, ...] = ()
    unfit_parts: frozenset[str] = frozenset()  # parts that have another schema than the declared one
    winners: tuple[str, ...] = ()  # signatures whose misfits would now fit
    losers: tuple[str, ...] = ()  # signatures whose built items no longer do
    pardoned: tuple[tuple[int, str], ...] = ()
    forced: tuple[tuple[int, Hashes | None], ...] = ()  # before this run, the entries of these keys, or all, are void
    retry_failed: bool = False
    retry_lost: bool = True
    checksum: bool = False


@dataclass(frozen=True)
class Matching:
    """All that matching a share needs. `store` has the ledgers, and results are written to `scratch`."""

    store: Store
    scratch: Store
    listing: Listing
    parts: list[str]
    starts: Indices
    rules: Rules
    numbers_repeats: bool
    shares: int


@dataclass(frozen=True)
class Share:
    """The totals of one share. Its `MATCH` records lie in a file, sorted by position."""

    path: str
    windows: Indices  # where the records of each WINDOW_ITEMS positions start in that file
    repeated: list[tuple[int, int]]  # a few pairs of positions whose keys have one hash
    reasons: Indices  # how many items are computed for each of REASONS
    kept: Indices  # how many are copied as built, skipped and failed
    copied: Indices  # [parts]: how many of a part's entries are copied,
    least_shift: Indices  # and the least and the most by which their positions differ from their entries' numbers
    most_shift: Indices
    built: int  # distinct keys that have rows
    dropped: int  # those of them that are no longer among the inputs
    first_dropped: int | None  # an entry's number
    unfit_kept: bool  # whether a kept recipe's rows have other columns than the declared ones
    found_keys: Hashes  # those of the forced keys that are listed
    rehashed: tuple[Hashes, Hashes]  # stamps and contents, for the content cache


def match_share(matching: Matching, share: int) -> Share:
    items, entries = _items(matching, share), _entries(matching, share)
    repeats, repeated = _repeats(items["key_hash"], items["position"])
    keys = items["key_hash"] + repeats if matching.numbers_repeats else items["key_hash"]
    owner = _owners(entries["key_hash"], keys)
    listed = owner >= 0
    cache = ContentCache(matching.store, trusted=not matching.rules.checksum)
    unchanged = _unchanged(matching, items, entries, owner, cache)
    usable = unchanged & ~entries["forced"]

    # Where several entries could serve an item, the later assignment wins: the better kind, and then the newer.
    chosen, actions = np.full(len(keys), -1, np.int64), np.full(len(keys), COMPUTE, np.uint8)
    reusable = usable & entries["accepted"] & entries["fits"]
    for action, mask in ((RESTAGE, usable & entries["restageable"]), (COPY, reusable)):
        chosen[owner[mask]], actions[owner[mask]] = np.flatnonzero(mask), action
    retried = reusable & entries["retried"]
    retried[retried] = chosen[owner[retried]] == np.flatnonzero(retried)
    chosen[owner[retried]], actions[owner[retried]] = -1, COMPUTE

    why = np.zeros(len(keys), np.uint8)
    for reason, mask in enumerate((listed, unchanged, retried, unchanged & entries["forced"]), start=1):
        why[owner[mask]] = reason
    gone = ~listed
    gone[listed] = items["stamp"][owner[listed]] == MISSING
    gone &= entries["outcome"] == 0
    copied = chosen[actions == COPY]
    parts = np.searchsorted(matching.starts, entries["entry"][copied], "right") - 1
    shifts = items["position"][actions == COPY] - entries["entry"][copied]
    least, most = (np.full(len(matching.parts), start, np.int64) for start in (2**62, -(2**62)))
    np.minimum.at(least, parts, shifts)
    np.maximum.at(most, parts, shifts)

    noted = (chosen >= 0) | ((repeats > 0) & matching.numbers_repeats)
    records = np.empty(int(noted.sum()), MATCH)
    records["position"], records["repeat"], records["action"] = items["position"][noted], repeats[noted], actions[noted]
    records["entry"] = np.append(entries["entry"], -1)[chosen[noted]]
    matching.scratch.put(path := f"matches-{disk.token()}{disk.token()}", [records.view(np.uint8).data], sync=False)
    named = np.concatenate([np.empty(0, np.uint64), *(some for _, some in matching.rules.forced if some is not None)])
    return Share(
        path=path,
        windows=np.searchsorted(
            records["position"], np.arange(0, len(matching.listing) + 2 * WINDOW_ITEMS, WINDOW_ITEMS)
        ),
        repeated=[] if matching.numbers_repeats else repeated,
        reasons=np.bincount(why[actions != COPY], minlength=len(REASONS)),
        kept=np.bincount(entries["outcome"][copied], minlength=3),
        copied=np.bincount(parts, minlength=len(matching.parts)),
        least_shift=least,
        most_shift=most,
        built=_distinct(entries["key_hash"][entries["outcome"] == 0]),
        dropped=_distinct(entries["key_hash"][gone]),
        first_dropped=int(entries["entry"][gone][0]) if gone.any() else None,
        unfit_kept=bool((usable & entries["accepted"] & ~entries["fits"] & (entries["outcome"] == 0)).any()),
        found_keys=keys[np.isin(keys, named)],
        rehashed=cache.worth_keeping(),
    )


def _owners(entries: Hashes, keys: Hashes) -> Indices:
    """For each entry, the index of its item in this share, or -1. After edits and appends, no lookup is needed."""
    if np.array_equal(entries, keys[: len(entries)]):
        return np.arange(len(entries))
    return np.array(pc.index_in(pa.array(entries), pa.array(keys)).fill_null(-1), np.int64)


def _in_share(matching: Matching, share: int, hashes: Hashes) -> Indices:
    """The high bits decide, so that a repeated key, whose hash is the first one's plus its number, stays with it."""
    return np.arange(len(hashes)) if matching.shares == 1 else np.flatnonzero((hashes >> 40) % matching.shares == share)


def _joined(pieces: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}


def _items(matching: Matching, share: int) -> dict[str, NDArray[Any]]:
    pieces = []
    for page, start in zip(matching.listing.pages, matching.listing.starts.tolist(), strict=False):
        table = page.read(["key_hash", "version", "stamp"])
        places = _in_share(matching, share, table["key_hash"].to_numpy())
        pieces.append({"position": start + places} | {n: table[n].to_numpy()[places] for n in table.column_names})
    return _joined(pieces)


def _entries(matching: Matching, share: int) -> dict[str, NDArray[Any]]:
    """The share's entries as numbers, and as flags that say what the rules make of them."""
    none: dict[str, NDArray[Any]] = {
        name: np.empty(0, np.uint64) for name in ("key_hash", "version", "stamp", "content")
    }
    none |= {name: np.empty(0, bool) for name in ("accepted", "restageable", "fits", "retried", "forced", "opened")}
    none["entry"], none["outcome"] = np.empty(0, np.int64), np.empty(0, np.uint8)
    pieces = [none]
    columns = ["key_hash", "version", "stamp", "content", "recipe", "outcome", "kind", "signature", "opened_stamp"]
    for name, start in zip(matching.parts, matching.starts.tolist(), strict=False):
        table = read_entries(matching.store, name, columns + ["reason"] * bool(matching.rules.extended))
        places = _in_share(matching, share, table["key_hash"].to_numpy())
        pieces.append({"entry": start + places} | _judged(matching.rules, name, table.take(places)))
    return _joined(pieces)


def _judged(rules: Rules, part: str, table: pa.Table) -> dict[str, NDArray[Any]]:
    def holds(column: str, *values: str) -> Mask:
        if not values:
            return np.zeros(len(table), bool)
        words, wanted = table[column].combine_chunks(), pa.array(values, pa.string())
        if isinstance(words, pa.DictionaryArray):  # Each distinct word is compared once.
            found = pc.is_in(words.dictionary, wanted).take(words.indices).fill_null(False)
        else:
            found = pc.is_in(words, wanted)
        return np.array(found.to_numpy(zero_copy_only=False), bool)

    numbers = {name: table[name].to_numpy() for name in ("key_hash", "version", "stamp", "content")}
    run, built, failed, misfit = (
        run_of(part) or 0,
        holds("outcome", BUILT),
        holds("outcome", FAILED),
        holds("kind", MISFIT),
    )
    # A lost worker, or a streak that stopped a build, is no fault of the item.
    blameless = [LOST] * rules.retry_lost + [kind for number, kind in rules.pardoned if number == run]
    retried = (failed if rules.retry_failed else holds("kind", *blameless)) | misfit & (
        holds("recipe", *rules.format1) | holds("signature", *rules.winners)
    )
    for reason in rules.retried_reasons if rules.extended else ():
        is_for_it = pc.starts_with(table["reason"].cast(pa.string()), reason).fill_null(False).to_numpy()
        retried |= ~built & holds("recipe", *rules.extended) & is_for_it
    forced = np.zeros(len(table), bool)
    for since, keys in rules.forced:
        forced |= (run < since) & (keys is None or np.isin(numbers["key_hash"], keys))
    return numbers | {
        "outcome": (holds("outcome", SKIPPED) + 2 * failed).astype(np.uint8),
        "accepted": holds("recipe", *rules.accepted),
        "restageable": built & holds("recipe", *rules.restageable),
        "fits": ~((built | misfit) & (part in rules.unfit_parts)) & ~(built & holds("signature", *rules.losers)),
        "retried": retried,
        "forced": forced,
        "opened": np.array(table["opened_stamp"].is_valid().to_numpy(), bool),
    }


def _repeats(hashes: Hashes, positions: Indices) -> tuple[Hashes, list[tuple[int, int]]]:
    """For each item, how many earlier ones have its key; and the positions of the first few pairs that share one."""
    repeats = np.zeros(len(hashes), np.uint64)
    ordered = np.sort(hashes)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return repeats, []
    places = np.flatnonzero(np.isin(hashes, shared))
    places = places[np.argsort(hashes[places], kind="stable")]
    firsts = np.searchsorted(hashes[places], hashes[places])
    repeats[places] = np.arange(len(places)) - firsts
    seconds = np.flatnonzero(repeats[places] == 1)
    seconds = seconds[np.argsort(places[seconds])[:3]]
    return repeats, list(zip(positions[places[seconds - 1]].tolist(), positions[places[seconds]].tolist(), strict=True))


def _distinct(hashes: Hashes) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + bool(len(hashes))


def _unchanged(
    matching: Matching,
    items: dict[str, NDArray[Any]],
    entries: dict[str, NDArray[Any]],
    owner: Indices,
    cache: ContentCache,
) -> Mask:
    """[entries]: whether the item is still listed, with the same value, and the same contents in all its files."""
    same: Mask = (owner >= 0) & (entries["stamp"] != CHANGING)
    same[same] = entries["version"][same] == items["version"][owner[same]]
    stamps = np.append(items["stamp"], np.uint64(NO_FILES))[owner]
    unsure = np.flatnonzero(same & ((stamps != entries["stamp"]) | (matching.rules.checksum & (stamps != NO_FILES))))
    unsure = unsure[np.argsort(owner[unsure], kind="stable")]
    files = matching.listing.files(items["position"][owner[unsure]].tolist())
    same[unsure] = cache.has_contents(stamps[unsure], files, entries["content"][unsure])

    opened = np.flatnonzero(same & entries["opened"])
    for places, table in _opened_by_part(matching, entries["entry"], opened):
        order = np.argsort(owner[places], kind="stable")
        places, table = places[order], table.take(order)
        own_files = matching.listing.files(items["position"][owner[places]].tolist())
        paths = [
            [path if is_url(path) else os.path.join(os.path.dirname(own[0]) if own else "", path) for path in names]
            for own, names in zip(own_files, table["opened"].to_pylist(), strict=True)
        ]
        with listings_kept():
            now = np.fromiter(map(stamp_of_opened, paths), np.uint64, len(paths))
        unsure = np.flatnonzero((now != table["opened_stamp"].to_numpy()) | matching.rules.checksum)
        contents = table["opened_content"].to_numpy()[unsure]
        same[places[unsure]] = cache.has_contents(now[unsure], (paths[i] for i in unsure), contents)
    return same


def _opened_by_part(matching: Matching, numbers: Indices, places: Indices) -> Iterator[tuple[Indices, pa.Table]]:
    parts = np.searchsorted(matching.starts, numbers[places], "right") - 1
    for part in np.unique(parts).tolist():
        table = read_entries(matching.store, matching.parts[part], ["opened", "opened_stamp", "opened_content"])
        yield places[parts == part], table.take(numbers[places[parts == part]] - matching.starts[part])
