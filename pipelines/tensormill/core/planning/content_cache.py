"""Decide by content whether inputs with a new size, mtime or path have changed, and remember the answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.input_files import content_of
from tensormill.core.planning.listing import Listing
from tensormill.dataset.digest import Hashes
from tensormill.dataset.parts import parquet_bytes, read_parquet
from tensormill.store.contract import Store

_CACHE = "stamps.parquet"
_THREADS = 8


def current_contents(store: Store, listing: Listing, positions: NDArray[np.int64], *, trust_cache: bool) -> Hashes:
    """The content hash of the items at these positions."""
    contents, unknown = np.zeros(len(positions), np.uint64), np.ones(len(positions), bool)
    if trust_cache and len(positions) and (cache := _read_cache(store)) is not None:
        found = pc.index_in(pa.array(listing.stamps[positions]), cache["stamp"]).fill_null(-1).to_numpy()
        unknown = found < 0
        contents[~unknown] = cache["content"].to_numpy()[found[~unknown]]

    def hash_share(places: NDArray[np.int64]) -> None:
        for place in places:
            contents[place] = content_of(listing.item(int(positions[place])).files)

    with ThreadPoolExecutor(_THREADS) as pool:
        shares = np.array_split(np.flatnonzero(unknown), max(1, min(int(unknown.sum()), 1024)))
        try:
            list(pool.map(hash_share, shares))
        finally:
            pool.shutdown(cancel_futures=True)
    return contents


def remember(store: Store, stamps: Hashes, contents: Hashes) -> None:
    """Ledgers are immutable, so this cache is what keeps a touched input from being hashed at every build."""
    table = pa.table({"stamp": stamps, "content": contents})
    if not len(table):
        store.delete(_CACHE)
    elif (cache := _read_cache(store)) is None or not cache.equals(table):
        store.put(_CACHE, [parquet_bytes(table)])


def _read_cache(store: Store) -> pa.Table | None:
    try:
        return read_parquet(store.read(_CACHE))
    except (OSError, ValueError):
        return None
