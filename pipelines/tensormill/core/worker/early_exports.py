"""Write an item's exported files in the task that made its rows, while they are still in memory.

The files wait in the scratch folder, since the finished dataset's exports must stay as they are until the commit.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tensormill.dataset.rows import Rows, concatenate
from tensormill.export.contract import ItemExport
from tensormill.export.per_item import Prepared
from tensormill.store import disk
from tensormill.store.contract import REQUESTS_AT_ONCE, Store


def prepare_files(
    exports: Mapping[str, ItemExport],
    info: Mapping[str, Any],
    scratch: Store,
    pieces: Sequence[Rows],
    items: Sequence[tuple[str, int, int, bool]],
) -> dict[tuple[str, str], Prepared]:
    """`items` has each one's key, row count, digest and whether it was computed. Returns files by export and key."""
    prepared = {}
    with ThreadPoolExecutor(REQUESTS_AT_ONCE if scratch.is_remote else 1) as syncer:
        synced = []
        for (key, _, digest, computed), rows in zip(items, _cut(pieces, [item[1] for item in items]), strict=True):
            for name, export in exports.items() if computed and rows else ():
                path = scratch.staging() / f"{disk.token()}{disk.token()}"
                with contextlib.suppress(Exception):  # The export step tries again, and reports what is wrong.
                    stored = disk.write(path, export.encode(concatenate(rows), info), sync=False)
                    file = Prepared(digest, path.name, stored)
                    synced.append((name, key, file, syncer.submit(scratch.put_file, path.name, path)))
        for name, key, file, done in synced:
            if done.exception() is None:
                prepared[name, key] = file
    return prepared


def _cut(pieces: Sequence[Rows], counts: Sequence[int]) -> Iterator[list[Rows]]:
    index = start = 0
    for count in counts:
        own = []
        while count:
            taken = min(count, pieces[index].count - start)
            own.append(pieces[index].slice(start, start + taken))
            count, start = count - taken, start + taken
            if start == pieces[index].count:
                index, start = index + 1, 0
        yield own
