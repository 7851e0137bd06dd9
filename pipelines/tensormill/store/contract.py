"""The seam between a dataset and the place where its bytes are kept."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import msgspec
import xxhash

from tensormill.errors import Refused

T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    """What a file held when it was written. The checksum is XXH3-64, in hexadecimal."""

    size: int
    checksum: str


@dataclass(frozen=True)
class Listed:
    """What a listing says about a file. Its `version` changes whenever it is written or touched."""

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

    def at(self, folder: str) -> Self:
        """The store of a folder below this one, or of the one above for ".."."""

    def read(self, path: str) -> bytes: ...

    def read_into(self, path: str, start: int, buffer: memoryview) -> int:
        """Fill a buffer from a range of a file, and return how many bytes there were."""

    def mapped(self, path: str) -> Any:
        """A whole file as a read-only Arrow buffer, which takes memory only where it is read."""

    def put(self, path: str, pieces: Iterable[Any], *, sync: bool = True) -> Stored:
        """Write buffers end to end. With `sync`, the bytes have reached lasting storage when this returns."""

    def put_file(self, path: str, finished: Path) -> None:
        """Move a finished local file into the store."""

    def put_if_absent(self, path: str, data: bytes) -> bool:
        """Create a file unless it exists, and say whether this call did. Of writers that race, exactly one does."""

    def sync_names(self, paths: Iterable[str]) -> None:
        """Make sure that these files, whose bytes are synced, will still have their names after a power cut."""

    def move(self, path: str, to: str) -> None:
        """Rename a file or a whole folder."""

    def touch(self, path: str) -> None: ...

    def stat(self, path: str) -> Listed | None: ...

    def names(self, folder: str = "") -> list[str]:
        """The sorted names of the files and folders in a folder, which need not exist."""

    def matching(self, pattern: str) -> list[str]:
        """The paths of the files that match a glob."""

    def delete(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there."""

    def discard(self, paths: Iterable[str]) -> None:
        """Delete those of these paths that are files, and the folders that this leaves empty."""


def size_in(store: Store, path: str) -> int | None:
    """A file's size, or None if it is not there."""
    listed = store.stat(path)
    return listed.size if listed else None


def inspect_in(store: Store, path: str) -> Stored:
    """A file's size and checksum as they are now."""
    checksum, size, buffer = xxhash.xxh3_64(), 0, memoryview(bytearray(min(4 << 20, (size_in(store, path) or 0) + 1)))
    while count := store.read_into(path, size, buffer):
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
        return msgspec.json.decode(store.read(path), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(f"{store}/{path}: damaged, or not made by tensormill ({error}).") from None
