"""Open what a ready decoder is given: a path, or a file's content."""

import io
import os
import stat
from typing import BinaryIO, TypeAlias

from tensormill import ItemError

Source: TypeAlias = str | bytes | os.PathLike[str]

_LONGEST_PATH = 4096


def open_source(source: Source) -> BinaryIO:
    """Bytes are content, unless they are the path of a file."""
    if isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
        if content and (len(content) > _LONGEST_PATH or not os.path.isfile(content)):
            return io.BytesIO(content)
        source = os.fsdecode(content)
    if not isinstance(source, str | os.PathLike) or not os.fspath(source).strip():
        raise ItemError("the path is empty" if isinstance(source, str) else f"{source!r:.60} is not a path")
    try:
        status = os.stat(source)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise ItemError(f"{source} is not a file")
        if not status.st_size:
            raise ItemError("the file is empty")
        return open(source, "rb")
    except FileNotFoundError as error:
        raise ItemError(f"the file is missing: {source} does not exist") from error
    except (OSError, ValueError) as error:
        raise ItemError(f"{source} cannot be read: {getattr(error, 'strerror', error)}") from error
