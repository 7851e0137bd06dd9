"""A `Path` that names a file or a folder in a bucket, so that code which lists and reads inputs serves both."""

import errno
import io
import os
import stat
import sys
from collections.abc import Generator, Iterator
from pathlib import Path, PosixPath
from typing import IO, Any, Self

from xxhash import xxh32_intdigest

from tensormill.store import globs
from tensormill.store.client import client_for
from tensormill.store.contract import Listed
from tensormill.store.copies import COPIES, absolute, copies_holding, copy_of
from tensormill.store.listings import children_of, file_at, is_folder_at
from tensormill.store.ranged_file import RangedFile
from tensormill.store.urls import is_url, joined, split_url, text_of


def path_of(path: str | os.PathLike[str]) -> Path:
    """A `Path` for a local path or for a URL. One for a URL can be listed and read, but not written."""
    if isinstance(path, BucketPath):
        return path
    if is_url(path):
        return BucketPath(joined(*split_url(path)))
    return path if isinstance(path, Path) else Path(path)  # Parsing it again would cost as much as a small file's hash.


def in_bucket(path: str | bytes | os.PathLike[str]) -> "BucketPath | None":
    """The file in a bucket that a URL or the path of a local copy stands for, or None for any other path."""
    if isinstance(path, BucketPath):
        return path
    text = str(path) if isinstance(path, Path) else os.fsdecode(path)
    if ":/" not in text and COPIES not in text:  # This is asked of every local input.
        return None
    return BucketPath(url) if is_url(url := absolute(text)) else None


class BucketPath(PosixPath):
    """`str` gives its URL, and `os.fspath` the path of a local copy, which is fetched for that.

    One that comes from a listing remembers its size and ETag, and reads only that version of the file.
    """

    _listed: Listed | None = None

    def __str__(self) -> str:
        return super().__str__().replace(":/", "://", 1) if len(self.parts) > 1 else super().__str__()

    def __fspath__(self) -> str:
        return str(copy_of(str(self))) if is_url(self) else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return listed_path, (str(self), self._listed)

    def __truediv__(self, other: Any) -> Any:
        text = text_of(other)
        return path_of(text if os.path.isabs(text) or is_url(text) else f"{self}/{text}")

    def relative_to(self, *other: Any, **options: Any) -> Any:
        return Path(str(self)).relative_to(*map(text_of, other), **options)

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return self

    def listed(self) -> Listed | None:
        """The file's size and ETag, or None if this is no file."""
        if copies := copies_holding(str(self)):
            return copies.fetch(str(self))
        return self._listed or (file_at(*split_url(self)) if is_url(self) else None)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        if listed := self.listed():
            times = {"st_mtime": listed.modified_s, "st_mtime_ns": round(listed.modified_s * 1e9)}
            times["st_ctime_ns"] = xxh32_intdigest(listed.version.encode())  # Its time counts only whole seconds.
            return os.stat_result((stat.S_IFREG | 0o444, 0, 0, 1, 0, 0, listed.size, 0, listed.modified_s, 0), times)
        if is_url(self) and is_folder_at(*split_url(self)):
            return os.stat_result((stat.S_IFDIR | 0o555, 0, 0, 1, 0, 0, 0, 0, 0, 0))
        raise self._missing()

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.listed() is not None

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        is_known_file = self._listed or (copies_holding(str(self)) and self.listed())
        return not is_known_file and is_url(self) and is_folder_at(*split_url(self))

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self.is_file() or self.is_dir()

    def is_symlink(self) -> bool:
        return False

    def iterdir(self) -> Generator[Any, None, None]:
        children = children_of(*split_url(self))
        yield from (listed_path(f"{self}/{name}", children[name]) for name in sorted(children))

    def glob(self, pattern: Any, **options: Any) -> Generator[Any, None, None]:
        """As a local path's, this finds hidden names and folders too."""
        words, found = str(pattern).split("/"), set[str]()
        for below, file in self.files(deep=len(words) > 1):
            names = below.split("/")
            for count in range(1, len(names) + 1):
                if (path := "/".join(names[:count])) not in found and globs.matches(words, names[:count], hidden=True):
                    found.add(path)
                    yield file if count == len(names) else self / path

    def rglob(self, pattern: Any, **options: Any) -> Generator[Any, None, None]:
        return self.glob(f"**/{pattern}")

    def files(self, *, deep: bool) -> Iterator[tuple[str, "BucketPath"]]:
        """Every file below this folder with its path from here, in sorted order; or, if not `deep`, its children."""
        bucket, key = split_url(self)
        if not deep:
            return ((child.name, child) for child in self.iterdir())
        return ((below, listed_path(f"{self}/{below}", listed)) for below, listed in client_for(bucket).walk(key))

    def open(  # type: ignore[override]
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        if set(mode) - set("rbt"):
            raise PermissionError(errno.EACCES, "An input in a bucket cannot be written", str(self))
        if copies := copies_holding(str(self)):
            return open(copies.provide(str(self)), mode, buffering, encoding, errors, newline)
        sys.audit("open", str(self), mode, os.O_RDONLY)  # Files that users' code opens are tracked by this event.
        if not (listed := self.listed()):
            raise self._missing()
        file = io.BufferedReader(RangedFile(*split_url(self), listed))
        return file if "b" in mode else io.TextIOWrapper(file, encoding, errors, newline)

    def _missing(self) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))


def listed_path(url: str, listed: Listed | None) -> BucketPath:
    path = BucketPath(url)
    path._listed = listed
    return path
