"""The block that a worker is reading. Sources are pickled with each task, so what they have opened is kept here."""

import atexit
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar, cast

from tensormill.errors import Outage, Refused
from tensormill.store import disk
from tensormill.store.bucket_path import BucketPath

T = TypeVar("T")

_thread = threading.local()


def held(key: Hashable, open_block: Callable[[], T]) -> T:
    """What this thread last opened, if that had the same key. Otherwise that is dropped and this block is opened."""
    if getattr(_thread, "key", None) != key:
        release()
        _thread.value, _thread.key = open_block(), key
    return cast(T, _thread.value)


@atexit.register
def release() -> None:
    _thread.key = _thread.value = None


def size_and_stamp(path: Path) -> tuple[int, str]:
    """A file's size, and a stamp that differs whenever its content may."""
    try:
        if isinstance(path, BucketPath) and (listed := path.listed()):
            return listed.size, f"{path} {listed.size} {listed.version}"
        status = path.stat()
    except OSError as error:
        if disk.is_outage(error):
            raise
        raise Refused(f"{path}: {error.strerror}. Mend or remove it.") from None
    return status.st_size, f"{path} {status.st_size} {status.st_mtime_ns}"


def read_unchanged(path: Path, stamp: str, read: Callable[[], T]) -> T:
    """Read from a file that was listed earlier. Since listing could read it, no item is to blame if this cannot."""
    try:
        try:
            return read()
        finally:
            if size_and_stamp(path)[1] != stamp:
                raise Outage(f"{path} changed while the build was reading it", lasting=True)
    except BaseException as error:
        release()
        if isinstance(error, Refused | OSError):
            raise Outage(f"{path} was listed, and then could not be read: {error}") from error
        raise
