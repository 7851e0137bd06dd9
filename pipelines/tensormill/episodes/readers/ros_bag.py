"""ROS 1 bags. rosbags parses the messages' definitions.

The records are walked here, since that library holds an index entry for every message in memory, and refuses a bag
whose recorder was killed before it wrote the index.
"""

import bz2
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tensormill.episodes.readers.contract import CORRUPT, TRUNCATED, Damaged, Piece, Request, library
from tensormill.episodes.readers.messages import Channel, Messages
from tensormill.episodes.rejected import UNREADABLE, Rejected

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\2", b"\3", b"\5", b"\7"


def read(path: Path, request: Request) -> Iterator[Piece]:
    unpackers = {b"none": bytes, b"bz2": bz2.decompress, b"lz4": library("lz4.frame", "ros").decompress}
    messages, size, damage = Messages(request), path.stat().st_size, None
    with open(path, "rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise Rejected(UNREADABLE, f"{path.name} is not a ROS bag of version 2.0.")
        try:
            for header, content in _records(file, size):
                if header.get(b"op") == _BAG_HEADER and not 0 < int.from_bytes(header[b"index_pos"], "little") <= size:
                    damage = Damaged(TRUNCATED, f"{path.name} has no index, so its end is missing")
                elif header.get(b"op") == _CHUNK:
                    try:
                        _add_chunk(unpackers[header[b"compression"]](content), messages)
                    except (EOFError, KeyError, OSError, RuntimeError, ValueError, struct.error) as error:
                        place = f"the chunk that ends at byte {file.tell():,}"
                        damage = damage or Damaged(CORRUPT, f"{path.name}: {place} is lost ({error!s:.100})")
                if messages.is_full:
                    yield messages.take()
        except EOFError:
            damage = damage or Damaged(TRUNCATED, f"{path.name} ends in the middle of a record")
    yield messages.take()
    if damage:
        raise damage


def _add_chunk(chunk: bytes, messages: Messages) -> None:
    for header, content in _records(io.BytesIO(chunk), len(chunk)):
        if header[b"op"] == _MESSAGE and (channel := messages.wanted.get(header[b"conn"])):
            seconds, extra_ns = struct.unpack("<II", header[b"time"])
            messages.add(channel, seconds * 10**9 + extra_ns, content)
        elif header[b"op"] == _CONNECTION:
            fields = {name: value.decode(errors="replace") for name, value in _fields(content).items()}
            channel = Channel(header[b"topic"].decode(), "ros1", fields[b"type"], fields[b"message_definition"])
            messages.declare(header[b"conn"], channel)


def _records(file: BinaryIO, size: int) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    def counted_bytes() -> bytes:
        prefix = file.read(4)
        if len(prefix) < 4 or (length := int.from_bytes(prefix, "little")) > size - file.tell():
            raise EOFError("a record runs past its end")
        return file.read(length)

    while file.tell() < size:
        yield _fields(counted_bytes()), counted_bytes()


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(header):
        stop = at + 4 + int.from_bytes(header[at : at + 4], "little")
        name, _, fields[name] = header[at + 4 : stop].partition(b"=")
        at = stop
    return fields
