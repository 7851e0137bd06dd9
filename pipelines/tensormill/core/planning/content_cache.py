"""Decide by content whether inputs with a new size, mtime or path have changed, and remember the answer.

Ledgers never change, so this cache is what keeps a touched or moved input from being hashed at every build.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.input_files import MISSING, content_of
from tensormill.dataset.digest import Hashes
from tensormill.dataset.parts import parquet_bytes, read_parquet
from tensormill.store.contract import Store

_CACHE = "stamps.parquet"
_THREADS, _ITEMS_AT_ONCE = 8, 8_192


class ContentCache:
    def __init__(self, store: Store, *, trusted: bool) -> None:
        self._store, self._trusted = store, trusted
        self._confirmed = [np.empty((2, 0), np.uint64)]

    def has_contents(self, stamps: Hashes, files: Iterable[Sequence[str]], expected: Hashes) -> NDArray[np.bool_]:
        """For each item, whether its files, which now have this stamp, still have the expected content hash."""
        contents, unknown = np.zeros(len(stamps), np.uint64), np.ones(len(stamps), bool)
        if self._trusted and len(stamps) and self._table is not None:
            found = pc.index_in(pa.array(stamps), self._table["stamp"]).fill_null(-1).to_numpy()
            unknown = found < 0
            contents[~unknown] = self._table["content"].to_numpy()[found[~unknown]]
        wanted = ((place, paths) for place, paths in enumerate(files) if unknown[place])

        def hash_some(some: Sequence[tuple[int, Sequence[str]]]) -> None:
            for place, paths in some:
                contents[place] = content_of(paths)

        with ThreadPoolExecutor(_THREADS) as pool:
            try:
                while some := list(islice(wanted, _ITEMS_AT_ONCE)):
                    list(pool.map(hash_some, (some[start::64] for start in range(64))))
            finally:
                pool.shutdown(cancel_futures=True)
        same: NDArray[np.bool_] = contents == expected
        self._confirmed.append(np.stack([stamps, contents])[:, same & (stamps != MISSING)])
        return same

    def worth_keeping(self) -> tuple[Hashes, Hashes]:
        stamps, contents = np.concatenate(self._confirmed, axis=1)
        return stamps, contents

    @cached_property
    def _table(self) -> pa.Table | None:
        return _read_cache(self._store)


def remember(store: Store, stamps: Hashes, contents: Hashes) -> None:
    table = pa.table({"stamp": stamps, "content": contents})
    if not len(table):
        store.discard([_CACHE])
    elif (cache := _read_cache(store)) is None or not cache.equals(table):
        store.put(_CACHE, [parquet_bytes(table)])


def _read_cache(store: Store) -> pa.Table | None:
    try:
        return read_parquet(store.read(_CACHE))
    except (OSError, ValueError):
        return None
