"""Fetch the files of a task's items from buckets, ahead of the item that is being worked on."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tensormill.core.contract.pipeline import Item
from tensormill.core.contract.timing import timed
from tensormill.store.bucket_path import BucketPath
from tensormill.store.copies import Copies, copies_of_thread

_AHEAD_BYTES, _MOST_AHEAD = 128 << 20, 128


class Fetcher:
    """`items_between` gives the task's items by their places, with no files for those that are not computed."""

    def __init__(self, items_between: Callable[[int, int], Sequence[Item]]) -> None:
        self._items_between = items_between
        self._copies: Copies | None = None
        self._largest = 0  # the bytes of one item, so far
        self._held: set[str] = set()

    @contextlib.contextmanager
    def local(self, start: int, stop: int) -> Iterator[Sequence[Item]]:
        """The items from `start` to `stop`, with local copies in place of their files in buckets."""
        items = self._items_between(start, stop)
        copies = self._copies = self._copies or copies_of_thread()
        self._hold(copies, start, stop)
        with timed("fetch"):
            self._largest = max(self._largest, *(sum(_size(copies, url) for url in urls_of(item)) for item in items))
        self._hold(copies, start, stop)
        with copies.in_use():
            yield [item._replace(files=[_place(copies, file) for file in item.files]) for item in items]

    def close(self) -> None:
        if self._copies:
            self._copies.clear()

    def _hold(self, copies: Copies, start: int, stop: int) -> None:
        """Keep the files of these items and of the next few, and delete those of earlier ones."""
        ahead = min(_MOST_AHEAD, max(1, _AHEAD_BYTES // self._largest)) if self._largest else 1
        wanted = [url for item in self._items_between(start, stop + ahead) for url in urls_of(item)]
        copies.drop(self._held.difference(wanted))
        self._held = set(wanted)
        for url in wanted:
            copies.start(url)


def urls_of(item: Item) -> list[str]:
    return [str(file) for file in item.files if isinstance(file, BucketPath)]


def _size(copies: Copies, url: str) -> int:
    return listed.size if (listed := copies.fetch(url)) else 0


def _place(copies: Copies, file: Path) -> Path:
    return copies.place_of(str(file)) if isinstance(file, BucketPath) else file
