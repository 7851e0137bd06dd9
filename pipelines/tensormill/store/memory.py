"""What the holder of a dataset's lock need not ask a bucket for twice, since nobody else changes it meanwhile."""

import posixpath
import re
import threading
from collections.abc import Callable, Iterable

_REMEMBERED = re.compile(r"(^|/)dataset/(exports/|ledgers/|rows/|scratch/items-)[^/]+$")
_MOST_BYTES, _LARGEST_BYTES = 64 << 20, 4 << 20


class Memory:
    """The records of exports, which only the driver writes, and small files that are never written twice."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}
        self._names: dict[str, list[str]] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def content(self, key: str) -> bytes | None:
        return self._files.get(key)

    def keep(self, key: str, content: bytes | bytearray | memoryview) -> None:
        if len(content) <= _LARGEST_BYTES and _REMEMBERED.search(key):
            with self._lock:
                if self._bytes + len(content) <= _MOST_BYTES and key not in self._files:
                    self._files[key], self._bytes = bytes(content), self._bytes + len(content)

    def names(self, folder: str, ask: Callable[[], list[str]]) -> list[str]:
        if not folder.endswith("dataset/exports"):
            return ask()
        if folder not in self._names:
            self._names[folder] = ask()
        return list(self._names[folder])

    def forget(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                self._bytes -= len(self._files.pop(key, b""))
                self._names.pop(posixpath.dirname(key), None)
