"""A `Store` that is a prefix in a bucket. It pickles as its URL alone: each process has its own credentials."""

import contextlib
import glob
import posixpath
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import xxhash

from tensormill.store import disk, globs
from tensormill.store.client import Client, client_for
from tensormill.store.contract import REQUESTS_AT_ONCE, Listed, Stored, overlapped
from tensormill.store.memory import Memory
from tensormill.store.temporary import process_folder
from tensormill.store.urls import joined

_MOST_HELD_BYTES = 128 << 20


@dataclass(frozen=True)
class Bucket:
    bucket: str  # as in "s3://sets"
    prefix: str
    _listings: dict[str, Mapping[str, Listed | None]] | None = field(default=None, compare=False)  # of a snapshot
    _uploads: tuple[ThreadPoolExecutor, list[Future[None]]] | None = field(default=None, compare=False)
    _memory: Memory | None = field(default=None, compare=False)
    _listing: threading.Lock = field(default_factory=threading.Lock, compare=False)

    is_remote: ClassVar[bool] = True

    def __str__(self) -> str:
        return joined(self.bucket, self.prefix)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.bucket, self.prefix)

    def at(self, folder: str) -> Self:
        prefix = posixpath.dirname(self.prefix) if folder == ".." else self._key(folder)
        return type(self)(self.bucket, prefix, _memory=self._memory)

    def for_lock_holder(self) -> Self:
        return replace(self, _memory=Memory())

    def snapshot(self) -> Self:
        return replace(self, _listings={}, _listing=threading.Lock())

    @contextlib.contextmanager
    def putting_together(self) -> Iterator[Self]:
        uploads: list[Future[None]] = []
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            yield replace(self, _uploads=(pool, uploads))
        for upload in uploads:
            upload.result()

    def read(self, path: str) -> bytes:
        return bytes(self._whole(self._key(path)))

    def read_into(self, path: str, start: int, buffer: memoryview) -> int:
        data = memoryview(self._client.read_range(self._key(path), start, start + buffer.nbytes)).cast("B")
        if self._memory and not start and data.nbytes < buffer.nbytes:
            self._memory.keep(self._key(path), data)
        if data.nbytes:
            buffer.cast("B")[: data.nbytes] = data
        return data.nbytes

    def mapped(self, path: str) -> Any:
        import pyarrow as pa

        return pa.py_buffer(self._whole(self._key(path)))

    def put(self, path: str, pieces: Iterable[Any], *, sync: bool = True) -> Stored:
        """An upload may have to start again, so its bytes wait in memory, or in a local file if they are many."""
        held, rest = bytearray(), iter(pieces)
        self._forget([self._key(path)])
        for piece in rest:
            if len(held) + memoryview(piece).nbytes > _MOST_HELD_BYTES:
                spilled = self.staging() / disk.token()
                stored = disk.write(spilled, (one for some in ([held, piece], rest) for one in some), sync=False)
                self.put_file(path, spilled)
                return stored
            held += memoryview(piece)
        if self._uploads:
            self._uploads[1].append(self._uploads[0].submit(self._client.put, self._key(path), held))
        else:
            self._client.put(self._key(path), held)
            if self._memory:
                self._memory.keep(self._key(path), held)
        return Stored(len(held), xxhash.xxh3_64_hexdigest(held))

    def staging(self) -> Path:
        return process_folder()

    def put_file(self, path: str, finished: Path) -> None:
        self._forget([self._key(path)])
        try:
            self._client.put(self._key(path), finished)
        finally:
            disk.remove(finished)

    def put_if_absent(self, path: str, data: bytes) -> bool:
        """A request whose answer was lost is repeated, and then finds its own write."""
        with contextlib.suppress(FileNotFoundError):
            return self._client.put_if(self._key(path), data, None) or self.read(path) == data
        return False

    def sync_names(self, paths: Iterable[str]) -> None:
        """An upload that has been answered is safe."""

    def move(self, moves: Mapping[str, str]) -> None:
        """The server copies every file before any is deleted, so a reader finds each in one place or the other."""
        folders = sorted({posixpath.dirname(path) for path in moves})
        children = dict(zip(folders, overlapped(self, self._children, folders), strict=True))

        def files_of(path: str) -> list[tuple[str, str, int]]:
            listed = children[posixpath.dirname(path)].get(posixpath.basename(path))
            found = [("", listed)] if listed else list(self._client.walk(self._key(path)))
            if not found:
                raise FileNotFoundError(f"{self}/{path} is gone")
            return [(self._key(path, below), self._key(moves[path], below), one.size) for below, one in found]

        copies = [one for files in overlapped(self, files_of, moves) for one in files]
        self._forget([key for one in copies for key in one[:2]])
        list(overlapped(self, lambda one: self._client.copy(*one), copies))
        self._client.delete([key for key, _, _ in copies])

    def touch(self, path: str, data: bytes) -> None:
        listed = self.stat(path)
        if listed and self.read(path) == data:
            self._client.put_if(self._key(path), data, f'"{listed.version}"')

    def stat(self, path: str) -> Listed | None:
        if self._listings is None:
            return self._client.stat(self._key(path))
        top, _, below = path.partition("/") if "/" in path else ("", "", path)
        with self._listing:
            if top not in self._listings:
                self._listings[top] = dict(self._client.walk(self._key(top))) if top else self._children("")
        return self._listings[top].get(below)

    def names(self, folder: str = "") -> list[str]:
        def ask() -> list[str]:
            return sorted(self._children(folder))

        return self._memory.names(self._key(folder), ask) if self._memory else ask()

    def matching(self, pattern: str) -> list[str]:
        words = pattern.split("/")
        if not glob.has_magic(pattern):
            return [pattern] if self.stat(pattern) else []
        if words[0] == "**":
            return [path for path, _ in self._client.walk(self.prefix) if globs.matches(words, path.split("/"))]
        found = self._children("") if glob.has_magic(words[0]) else {words[0]: None}
        names = [name for name in found if globs.matches(words[:1], [name]) and (not found[name]) == (len(words) > 1)]
        if len(words) == 1:
            return names
        inner = overlapped(self, lambda name: self.at(name).matching("/".join(words[1:])), names)
        return [f"{name}/{path}" for name, paths in zip(names, inner, strict=True) for path in paths]

    def delete(self, path: str) -> None:
        self.discard([path, *(f"{path}/{below}" for below, _ in self._client.walk(self._key(path)))])

    def discard(self, paths: Iterable[str]) -> None:
        self._forget(keys := [self._key(path) for path in paths])
        self._client.delete(keys)

    def _whole(self, key: str) -> Any:
        if self._memory and (known := self._memory.content(key)) is not None:
            return known
        content = self._client.read(key)
        if self._memory:
            self._memory.keep(key, memoryview(content))
        return content

    def _forget(self, keys: list[str]) -> None:
        if self._memory:
            self._memory.forget(keys)

    @property
    def _client(self) -> Client:
        return client_for(self.bucket)

    def _key(self, *paths: str) -> str:
        return joined(self.prefix, *paths)

    def _children(self, folder: str) -> dict[str, Listed | None]:
        return self._client.children(self._key(folder))
