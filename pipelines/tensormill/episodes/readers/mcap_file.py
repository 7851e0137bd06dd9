"""MCAP files, read from start to end so that one without its index is still read.

The mcap library parses schemas, channels and chunks. Messages are many, so they are sliced out here without an object
for each.
"""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensormill.episodes.readers.contract import CORRUPT, TRUNCATED, Damaged, Piece, Request, library
from tensormill.episodes.readers.messages import Channel, Messages
from tensormill.episodes.rejected import UNREADABLE, Rejected

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6
_RECORD = struct.Struct("<BQ")  # kind and length
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # channel and time of logging


def read(path: Path, request: Request) -> Iterator[Piece]:
    records, size, damage = _Records(request), path.stat().st_size, None
    with open(path, "rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise Rejected(UNREADABLE, f"{path.name} is not an MCAP file.")
        while True:
            start, head = file.tell(), file.read(_RECORD.size)
            kind, length = _RECORD.unpack(head) if len(head) == _RECORD.size else (0, size)
            if not kind or start + _RECORD.size + length > size:
                damage = damage or Damaged(TRUNCATED, f"{path.name} breaks off at byte {start:,} of {size:,}")
                break
            if kind == _FOOTER:
                break
            if kind == _CHUNK:
                if problem := records.add_chunk(file.read(length)):
                    damage = damage or Damaged(CORRUPT, f"{path.name}: the chunk at byte {start:,} is lost ({problem})")
            elif kind in (_SCHEMA, _CHANNEL, _MESSAGE):
                records.add(head + file.read(length))
            else:
                file.seek(length, io.SEEK_CUR)
            if records.messages.is_full:
                yield records.messages.take()
    yield records.messages.take()
    if damage:
        raise damage


class _Records:
    def __init__(self, request: Request) -> None:
        self._records, self._streams = library("mcap.records", "ros"), library("mcap.data_stream", "ros")
        self._unpack_chunk = library("mcap.stream_reader", "ros").get_chunk_data_stream
        self._schemas: dict[int, Any] = {}
        self._declared: set[int] = set()
        self.messages = Messages(request)

    def add_chunk(self, content: bytes) -> str | None:
        """What is wrong with the chunk, if anything."""
        try:
            stream, size = self._unpack_chunk(self._parsed("Chunk", content), validate_crc=True)
            self.add(stream.read(size))
        except Exception as error:  # Each compression library has errors of its own.
            return f"{error!s:.100}" or type(error).__name__
        return None

    def add(self, content: bytes) -> None:
        """Records, end to end."""
        at, end, wanted, add = 0, len(content), self.messages.wanted, self.messages.add
        record_at, message_at = _RECORD.unpack_from, _MESSAGE_HEAD.unpack_from
        while at < end:
            kind, length = record_at(content, at)
            start = at + 9
            at = start + length
            if at > end:
                raise ValueError("a record runs past its end")
            if kind == _MESSAGE:
                key, t_ns = message_at(content, start)
                if key in wanted:
                    add(wanted[key], t_ns, content[start + 22 : at])
            elif kind == _SCHEMA:
                schema = self._parsed("Schema", content[start:at])
                self._schemas[schema.id] = schema
            elif kind == _CHANNEL:
                self._declare(self._parsed("Channel", content[start:at]))

    def _declare(self, found: Any) -> None:
        if found.id not in self._declared:
            self._declared.add(found.id)
            schema = self._schemas.get(found.schema_id)
            described = (schema.name, schema.data.decode(errors="replace"), "idl" in schema.encoding) if schema else ()
            self.messages.declare(found.id, Channel(found.topic, found.message_encoding, *described))

    def _parsed(self, kind: str, content: bytes) -> Any:
        return getattr(self._records, kind).read(self._streams.ReadDataStream(io.BytesIO(content)))
