"""A file's bytes, unpacked if they are gzip or zstd, whatever its name says."""

import io
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from tensormill.errors import Refused

Source: TypeAlias = Path | bytes

BLOCK_BYTES = 1 << 20
_PACKED_BYTES = 4096  # which zstd can turn into 128 MiB at most
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def name_of(source: Source, name: str | None) -> str:
    return name or (str(source) if isinstance(source, Path) else "the table")


def open_source(source: Source, name: str | None = None) -> BinaryIO:
    """Open a path, or bytes, for reading. A file that is missing or may not be read is refused by name."""
    try:
        if isinstance(source, bytes):
            return io.BytesIO(source)
        return source.open("rb") if isinstance(source, Path) else open(source, "rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise Refused(f"{name_of(source, name)}: {error.strerror}. Check the path.") from error


def is_packed(source: Source) -> bool:
    """Whether the content is compressed with gzip or zstd."""
    with open_source(source) as file:
        return file.read(4).startswith((_GZIP, _ZSTD))


def read_blocks(source: Source, name: str | None = None) -> Iterator[bytes]:
    """The content, a block at a time. Packed content that is cut short or damaged is refused at that point."""
    with open_source(source, name) as file:
        magic = file.read(4)
        file.seek(0)
        if magic.startswith(_GZIP):
            from isal import isal_zlib

            yield from _unpacked(file, partial(isal_zlib.decompressobj, 31), isal_zlib.error, name_of(source, name))
        elif magic == _ZSTD:
            import zstandard

            unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 31)
            yield from _unpacked(file, unpacker.decompressobj, zstandard.ZstdError, name_of(source, name))
        else:
            yield from iter(partial(file.read, BLOCK_BYTES), b"")


def _unpacked(file: BinaryIO, begin: Callable[[], Any], damage: Any, name: str) -> Iterator[bytes]:
    """Each frame must end properly; the libraries' own stream readers say nothing when one does not."""
    frame, block = None, bytearray()
    for packed in iter(partial(file.read, _PACKED_BYTES), b""):
        while packed := packed if frame else packed.lstrip(b"\0"):
            frame = frame or begin()
            try:
                block += frame.decompress(packed)
            except (damage, zlib.error) as error:
                raise Refused(f"{name}: the compressed data is damaged ({error}). Copy the file again.") from None
            frame, packed = (None, frame.unused_data) if frame.eof else (frame, b"")
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    yield bytes(block)
    if frame:
        raise Refused(f"{name}: the compressed data is cut short. Copy the file again.")
