"""The seam between a dataset and the place where its bytes are kept."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar

import msgspec
import xxhash

from tensormill.errors import Refused

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 32


@dataclass(frozen=True)
class Stored:
    """What a file held when it was written. The checksum is XXH3-64, in hexadecimal."""

    size: int
    checksum: str


@dataclass(frozen=True)
class Listed:
    """What a listing says about a file. Its `version` changes whenever its bytes do."""

    size: int
    version: str
    modified_s: float


class Damaged(Refused):
    """One of a dataset's own files cannot be understood."""


class Store(Protocol):
    """Files below one root, named by relative paths with slashes. Reading a missing file raises FileNotFoundError.

    A file appears whole or not at all, so the arrival of one file can commit a part or a whole dataset. A store is
    pickled for the workers, and `str(store)` names its root for messages.
    """

    is_remote: ClassVar[bool]
    """Whether each call waits for a server, so that it pays to make many at once."""

    def at(self, folder: str) -> Self:
        """The store of a folder below this one, or of the one above for ".."."""

    def snapshot(self) -> Self:
        """A store for many calls of `stat`. It may answer them from one listing, and so miss later changes."""

    def for_lock_holder(self) -> Self:
        """A store that may remember what only the holder of the lock changes."""

    def putting_together(self) -> AbstractContextManager[Self]:
        """A store whose `put` may return early. All files have arrived when the block ends, in any order."""

    def read(self, path: str) -> bytes: ...

    def read_into(self, path: str, start: int, buffer: memoryview) -> int:
        """Fill a buffer from a range of a file, and return how many bytes there were."""

    def mapped(self, path: str) -> Any:
        """A whole file as a read-only Arrow buffer, which takes memory only where it is read."""

    def put(self, path: str, pieces: Iterable[Any], *, sync: bool = True) -> Stored:
        """Write buffers end to end. With `sync`, the bytes have reached lasting storage when this returns."""

    def staging(self) -> Path:
        """A local folder in which to write files for `put_file`."""

    def put_file(self, path: str, finished: Path) -> None:
        """Move a finished local file into the store."""

    def put_if_absent(self, path: str, data: bytes) -> bool:
        """Create a file unless it exists, and say whether this call did.

        Of writers that race, each with data of its own, exactly one does.
        """

    def sync_names(self, paths: Iterable[str]) -> None:
        """Make sure that these files, whose bytes are synced, will still have their names after a power cut."""

    def move(self, moves: Mapping[str, str]) -> None:
        """Give files or whole folders new paths. A move that was cut short can be repeated."""

    def touch(self, path: str, data: bytes) -> None:
        """Renew a file's time, if it still holds this data."""

    def stat(self, path: str) -> Listed | None: ...

    def names(self, folder: str = "") -> list[str]:
        """The sorted names of the files and folders in a folder, which need not exist."""

    def matching(self, pattern: str) -> list[str]:
        """The paths of the files that match a glob."""

    def delete(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there."""

    def discard(self, paths: Iterable[str]) -> None:
        """Delete those of these paths that are files, and the folders that this leaves empty."""


def overlapped(store: Store, function: Callable[[T], R], arguments: Iterable[T]) -> Iterator[R]:
    """As `map`, for a function that uses a store. If that is remote, several calls wait for it at once."""
    if not store.is_remote:
        yield from map(function, arguments)
        return
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for argument in arguments:
            waiting.append(pool.submit(function, argument))
            if len(waiting) > REQUESTS_AT_ONCE:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def size_in(store: Store, path: str) -> int | None:
    """A file's size, or None if it is not there."""
    listed = store.stat(path)
    return listed.size if listed else None


def inspect_in(store: Store, path: str, expected_size: int | None = None) -> Stored:
    """A file's size and checksum as they are now."""
    expected_size = size_in(store, path) or 0 if expected_size is None else expected_size
    buffer = memoryview(bytearray(min(4 << 20, expected_size + 1)))
    checksum, size, count = xxhash.xxh3_64(), 0, len(buffer)
    while count == len(buffer):
        count = store.read_into(path, size, buffer)
        checksum.update(buffer[:count])
        size += count
    return Stored(size, checksum.hexdigest())


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_json(store: Store, path: str, value: object) -> None:
    store.put(path, [json_bytes(value)])


def read_json(store: Store, path: str, kind: type[T]) -> T | None:
    """One of the dataset's own JSON files, or None if it is not there."""
    try:
        return decode_json(store.read(path), kind, f"{store}/{path}")
    except (FileNotFoundError, NotADirectoryError):
        return None


def decode_json(data: bytes, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"{place}: damaged, or not made by tensormill ({error}).") from None
