"""An archive's regular files, in memory. Nothing is unpacked past a limit, and nothing is written to disk."""

import contextlib
import io
import struct
import tarfile
import zipfile
import zlib
from typing import Any, TypeAlias

import pyarrow as pa
import zstandard

from tensormill import Refused
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.tables import is_packed, read_blocks

Content: TypeAlias = Any
"""Bytes, or an Arrow buffer: a slice of the unpacked archive that is not copied, and unlike a memoryview pickles."""

_ZSTD, _SKIPPABLE = b"\x28\xb5\x2f\xfd", b"\x2a\x4d\x18"
_HELD_BYTES = 64 << 20
"""Content of unknown size is only counted beyond this, and is unpacked again if it turns out to fit."""

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError)
_BEYOND_ZIPFILE = (NotImplementedError, RuntimeError)  # another compression method, or a password


def zstd_tar_members(packed: bytes, name: str, limit: int) -> dict[str, Content]:
    while packed[1:4] == _SKIPPABLE:  # as pzstd writes
        packed = packed[8 + int.from_bytes(packed[4:8], "little") :]
    if not packed.startswith(_ZSTD):
        raise Rejected(UNREADABLE, f"{name} is {'not zstd' if packed else 'empty'}. Copy the file again.")
    with contextlib.suppress(zstandard.ZstdError):  # one frame that states its size needs a single call
        if (size := zstandard.frame_content_size(packed)) > 0:
            check_size(size, name, limit)
            return _tar_members(zstandard.ZstdDecompressor().decompress(packed, allow_extra_data=False), name, limit)
    return tar_members(packed, name, limit)


def tar_members(packed: bytes, name: str, limit: int) -> dict[str, Content]:
    return _tar_members(unpacked(packed, name, limit), name, limit)


def zip_members(packed: bytes, name: str, limit: int) -> dict[str, Content]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            check_size(sum(entry.file_size for entry in entries), name, limit)
            return {entry.filename.replace("\\", "/"): _zip_member(archive, entry) for entry in entries}
    except Rejected:
        raise
    except (*_DAMAGE, *_BEYOND_ZIPFILE, OverflowError) as error:
        raise Rejected(UNREADABLE, f"{name} is not a whole, plain zip archive ({error}).") from None


def unpacked(packed: bytes, name: str, limit: int) -> bytes:
    """The content of gzip or zstd frames, each of which must end properly. Anything else is returned as it is."""
    if not is_packed(packed):
        check_size(len(packed), name, limit)
        return packed
    blocks, size = [], 0
    try:
        for block in read_blocks(packed, name):
            check_size(size := size + len(block), name, limit)
            if size <= _HELD_BYTES:
                blocks.append(block)
    except Refused as error:
        raise Rejected(UNREADABLE, str(error)) from None
    return b"".join(blocks if size <= _HELD_BYTES else read_blocks(packed, name))


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise Rejected(UNREADABLE, f"{name} unpacks past the limit of {limit:,} bytes (--max-unpacked-bytes).")


def check_parquet_size(content: bytes, name: str, limit: int) -> None:
    """From its footer. Runs of one value take no room in the file, so each cell counts as 8 bytes at least."""
    if content.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        with contextlib.suppress(pa.ArrowException, OSError, UnicodeError):  # the table reader says what is wrong
            footer = pq.read_metadata(pa.BufferReader(content))
            encoded = sum(footer.row_group(group).total_byte_size for group in range(footer.num_row_groups))
            check_size(max(encoded, 8 * footer.num_rows * footer.num_columns), name, limit)


def _zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """zipfile holds only these two methods to the size asked for, whatever the entry claims."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError(f"{entry.filename} is not packed with deflate")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)


def _tar_members(content: bytes, name: str, limit: int) -> dict[str, Content]:
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
            entries = [entry for entry in tar if entry.isreg()]
            if content[tar.offset : tar.offset + tarfile.BLOCKSIZE].strip(b"\0"):
                raise tarfile.ReadError("a damaged header")  # at which tarfile stops without a word
            check_size(sum(entry.size for entry in entries), name, limit)
            return {entry.name.removeprefix("./"): _tar_member(tar, entry, content) for entry in entries}
    except Rejected:
        raise
    except (*_DAMAGE, OverflowError, RecursionError) as error:
        raise Rejected(UNREADABLE, f"{name} does not hold a whole tar archive ({error}).") from None


def _tar_member(tar: tarfile.TarFile, entry: tarfile.TarInfo, content: bytes) -> Content:
    if entry.issparse() and (member := tar.extractfile(entry)):
        return member.read()
    return pa.py_buffer(content)[entry.offset_data : entry.offset_data + entry.size]
