"""Tar files, plain or packed, read forwards with little memory."""

import bz2
import io
import lzma
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import xxhash

from tensormill.errors import Refused
from tensormill.sources.archives.members import Cut, Member
from tensormill.store import disk
from tensormill.tables import is_packed, open_source, read_blocks

_READ_BYTES = 1 << 20
_OTHER_PACKINGS: dict[bytes, Any] = {b"BZh91A": bz2.open, b"\xfd7zXZ\0": lzma.open}
_OTHER_PACKINGS |= {b"BZh%d1A" % level: bz2.open for level in range(1, 9)}


class Unpacked:
    """A file's unpacked bytes. It seeks only forwards, and ends early with a `problem` where the data is damaged."""

    def __init__(self, path: Path) -> None:
        self._blocks, self._block, self._position = _blocks(path), io.BytesIO(), 0
        self.problem, self.last_read = "", b""

    def read(self, size: int) -> bytes:
        parts = [self._block.read(size)]
        missing = size - len(parts[0])
        while missing and self._next_block():
            parts.append(self._block.read(missing))
            missing -= len(parts[-1])
        self._position += size - missing
        self.last_read = b"".join(parts)
        return self.last_read

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(_READ_BYTES, position - self._position)):
            pass

    def _next_block(self) -> bool:
        try:
            self._block = io.BytesIO(next(self._blocks))
        except StopIteration:
            return False
        except (Refused, EOFError, lzma.LZMAError, OSError) as error:
            if disk.is_outage(error):
                raise
            self.problem = str(error).rpartition(": the ")[2].removesuffix(". Copy the file again.")
            return False
        return True


def is_plain(path: Path) -> bool:
    return not is_packed(path) and _other_packing(path) is None


def members(path: Path) -> Iterator[Member | Cut]:
    """Every file with the hash of its bytes, and a `Cut` wherever something is lost.

    `tarfile` stops without a word at a damaged header or an early end, so what it read last says why it stopped.
    Reading goes on at the next whole header.
    """
    stream, ended, lost = Unpacked(path), False, False
    while True:
        begin = stream.tell()
        for member in _until_stop(stream):
            ended = lost = False
            yield member
        if len(stream.last_read) < tarfile.BLOCKSIZE:
            break
        if stream.last_read.strip(b"\0"):
            if not begin and stream.tell() == tarfile.BLOCKSIZE:
                yield Cut("is neither a tar nor a zip file")
                return
            yield from [] if lost else [Cut(f"has a damaged header at byte {stream.tell() - tarfile.BLOCKSIZE:,}")]
            lost = True
        else:
            ended = True
    if "damaged" in stream.problem:  # Only the checksum at the end shows this, so any member may be wrong.
        yield Cut(f"is damaged: its {stream.problem}", spoils_all=True)
    elif stream.problem or not ended:
        yield Cut("is cut short" if stream.tell() >= tarfile.BLOCKSIZE else "is cut short, or is no tar or zip file")


def _until_stop(stream: Unpacked) -> Iterator[Member]:
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8")
        for info in archive:
            archive.members.clear()  # type: ignore[attr-defined]
            if info.isreg() and not info.issparse():
                digest, left = xxhash.xxh3_64(), info.size
                while left > 0 and (data := stream.read(min(left, _READ_BYTES))):
                    digest.update(data)
                    left -= len(data)
                yield Member(info.name, info.offset_data, info.size, digest.intdigest(), "is cut short" * bool(left))
            elif info.islnk():
                yield Member(info.name, same_as=info.linkname)
            elif info.issym():
                yield Member(info.name, problem="is a symbolic link. Pack the shard with tar --dereference.")
            elif not info.isdir():
                yield Member(info.name, problem="is a sparse or special file. Pack plain files, without --sparse.")
    except tarfile.TarError:
        return


def _other_packing(path: Path) -> Any:
    with open_source(path) as file:
        return _OTHER_PACKINGS.get(file.read(6))


def _blocks(path: Path) -> Iterator[bytes]:
    if open_packed := _other_packing(path):
        with open_source(path) as packed, open_packed(packed) as file:
            yield from iter(partial(file.read1, _READ_BYTES), b"")
    else:
        yield from read_blocks(path)
