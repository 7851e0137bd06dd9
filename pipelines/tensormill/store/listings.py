"""Answer questions about a bucket's files and folders from a few long listings, in place of a request for each."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from itertools import islice

from tensormill.store.client import client_for
from tensormill.store.contract import Listed

Children = Mapping[str, Listed | None]
"""The files in a folder, and with None its folders."""

_MOST_KEYS = 200_000
_SINGLE_REQUESTS = 8


class _Listings:
    """What is known of one bucket. It holds one tree of folders, and apart from that the last folder it listed."""

    def __init__(self, bucket: str) -> None:
        self._client = client_for(bucket)
        self._root: str | None = None
        self._tree: dict[str, dict[str, Listed | None]] = {}
        self._too_large: list[str] = []
        self._last: dict[str, Children] = {}
        self._asked: list[str] = []

    def children(self, folder: str) -> Children:
        if not self._holds(folder):
            self._list_tree(folder)
        if self._holds(folder):
            return self._tree.get(folder, {})
        if folder not in self._last:
            self._last = {folder: self._client.children(folder)}
        return self._last[folder]

    def file(self, key: str) -> Listed | None:
        """A few files are asked for one by one. After that, the folder that holds them all is listed."""
        folder, name = posixpath.split(key)
        if not self._holds(folder) and folder not in self._last:
            self._asked.append(folder)
            if len(self._asked) <= _SINGLE_REQUESTS:
                return self._client.stat(key)
            self._list_tree(posixpath.commonpath(self._asked[-_SINGLE_REQUESTS:]))
            del self._asked[0]
        return self.children(folder).get(name)

    def is_folder(self, key: str) -> bool:
        return key in self._tree if self._holds(key) else _is_folder(self._client.bucket, key)

    def _holds(self, folder: str) -> bool:
        return self._root is not None and _is_within(folder, self._root)

    def _list_tree(self, root: str) -> None:
        if any(_is_within(large, root) for large in self._too_large):
            return
        found = list(islice(self._client.walk(root), _MOST_KEYS))
        if len(found) == _MOST_KEYS:
            self._too_large.append(root)
            return
        self._root, self._tree = root, {}
        for path, listed in found:
            folder, name = posixpath.split(posixpath.join(root, path))
            self._tree.setdefault(folder, {})[name] = listed
            while folder != root:
                folder, name = posixpath.split(folder)
                self._tree.setdefault(folder, {}).setdefault(name, None)


_kept: ContextVar[dict[str, _Listings] | None] = ContextVar("listings", default=None)


@contextlib.contextmanager
def listings_kept() -> Iterator[None]:
    """In this block, answers may come from earlier listings, and so miss later changes."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def file_at(bucket: str, key: str) -> Listed | None:
    return listings.file(key) if (listings := _listings(bucket)) else client_for(bucket).stat(key)


def is_folder_at(bucket: str, key: str) -> bool:
    return listings.is_folder(key) if (listings := _listings(bucket)) else _is_folder(bucket, key)


def children_of(bucket: str, folder: str) -> Children:
    return listings.children(folder) if (listings := _listings(bucket)) else client_for(bucket).children(folder)


def _listings(bucket: str) -> _Listings | None:
    if (kept := _kept.get()) is None:
        return None
    return kept.get(bucket) or kept.setdefault(bucket, _Listings(bucket))


def _is_folder(bucket: str, key: str) -> bool:
    """A bucket has a folder only while a file lies below it."""
    return not key or next(client_for(bucket).walk(key), None) is not None


def _is_within(folder: str, root: str) -> bool:
    return not root or f"{folder}/".startswith(f"{root}/")
