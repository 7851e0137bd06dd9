"""Write local files so that they appear whole or not at all, and tell which errors are outages."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from tensormill.store.contract import Stored

_WRITE_BEHIND_BYTES = 2 << 20
_OUTAGE_NAMES = "ENOSPC EDQUOT EIO ESTALE ENOTCONN EROFS EHOSTDOWN ENODEV ENFILE ESHUTDOWN ETIMEDOUT EREMOTEIO"
_OUTAGES = frozenset(getattr(errno, name) for name in _OUTAGE_NAMES.split() if hasattr(errno, name))


def token() -> str:
    """A name that no other attempt will pick."""
    return secrets.token_hex(4)


def write(path: Path, pieces: Iterable[Any], *, sync: bool = True) -> Stored:
    """Write buffers end to end, into a hidden file that is renamed to `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent / f".{token()}.tmp"
    checksum, size = xxhash.xxh3_64(), 0
    try:
        with open(temporary, "wb") as file:
            sent = 0
            for piece in pieces:
                size += file.write(piece)
                checksum.update(piece)
                if sync and size - sent >= _WRITE_BEHIND_BYTES:
                    sent = write_behind(file, sent)
        publish(temporary, path, sync=sync)
    except BaseException:
        remove(temporary)
        raise
    return Stored(size, checksum.hexdigest())


def write_behind(file: BinaryIO, start: int) -> int:
    """Have the disk begin on what was just written from `start` on, so that `publish` waits less. Returns its end.

    On Linux this advice starts the writing of changed pages, and leaves those in the cache.
    """
    file.flush()
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
    return os.fstat(file.fileno()).st_size


def publish(finished: Path, path: Path, *, sync: bool = True) -> None:
    """Give a finished file its final name, once its bytes are safely on disk."""
    if sync:
        sync_file(finished)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(finished, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open(finished, "rb") as file:  # the target's folder is another mount
            write(path, iter(lambda: file.read(1 << 20), b""))
        remove(finished)


def sync_file(path: Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Write a folder's list of names to disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot, and need not.
            raise
    finally:
        os.close(descriptor)


def uncache(path: Path) -> None:
    """Give back the page cache of a file that is on disk, and that this command will not read again.

    The next write then reuses those pages. On a virtual machine, fresh ones can cost more than the write itself.
    """
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def inspect(path: Path | str) -> Stored:
    """A file's size and checksum as they are now."""
    checksum, size = xxhash.xxh3_64(), 0
    descriptor = os.open(path, os.O_RDONLY)  # A file object would make hashing a small file two fifths slower.
    try:
        while block := os.read(descriptor, 1 << 20):
            checksum.update(block)
            size += len(block)
    finally:
        os.close(descriptor)
    return Stored(size, checksum.hexdigest())


def map_file(path: Path | str) -> Any:
    """A file's bytes as an Arrow buffer. Unlike Python's own mmap, this keeps no file descriptor open."""
    import pyarrow as pa

    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def is_outage(error: BaseException | None) -> bool:
    """Whether an error, or one that led to it, says that storage is full or away."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in _OUTAGES:
            return True
        error = error.__cause__ or error.__context__
    return False
