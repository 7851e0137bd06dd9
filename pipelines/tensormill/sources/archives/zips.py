"""Zip files."""

import lzma
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import xxhash

from tensormill.sources.archives.members import Cut, Member
from tensormill.store import disk
from tensormill.tables import open_source

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


def is_zip(path: Path) -> bool:
    with open_source(path) as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def members(path: Path) -> Iterator[Member | Cut]:
    """Every file with the hash of its bytes. A member's `start` is its index in the archive."""
    with open_source(path) as file:
        yield from _members_in(file)


def _members_in(file: BinaryIO) -> Iterator[Member | Cut]:
    try:
        archive = zipfile.ZipFile(file)
    except _DAMAGE as error:
        if disk.is_outage(error):
            raise
        yield Cut("is cut short or damaged, and a zip file has its list of members at its end")
        return
    with archive:
        for index, info in enumerate(archive.infolist()):
            if not info.is_dir():
                yield _member(archive, index, info)


def _member(archive: zipfile.ZipFile, index: int, info: zipfile.ZipInfo) -> Member:
    digest, name = xxhash.xxh3_64(), info.filename.replace("\\", "/")
    if stat.S_ISLNK(info.external_attr >> 16):  # Its bytes are the path that it points to.
        return Member(name, problem="is a symbolic link. Pack the shard without zip's --symlinks.")
    try:
        with archive.open(info) as file:
            while data := file.read(1 << 20):
                digest.update(data)
    except _DAMAGE as error:
        if disk.is_outage(error):
            raise
        return Member(name, problem="is encrypted" if info.flag_bits & 1 else f"cannot be unpacked ({error})")
    return Member(name, index, info.file_size, digest.intdigest())
