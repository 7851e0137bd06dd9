"""PX4 flight logs, with pyulog. It only reads whole files, so a log is cut into small ones between its messages."""

import contextlib
import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensormill.episodes.readers import contract
from tensormill.episodes.readers.contract import CLOCK, CORRUPT, NOT_ASKED, TRUNCATED, Damaged, Piece, Request, Topic
from tensormill.episodes.rejected import UNREADABLE, Rejected

_MAGIC, _HEADER_BYTES = b"ULog\x01\x12\x35", 16
_SYNC = b"\x08\x00S\x2f\x73\x13\x20\x25\x0c\xbb\x12"
_DATA, _FORMAT, _SUBSCRIPTION, _FLAGS = b"DFAB"
_KINDS = range(ord("A"), ord("Z") + 1)


def read(path: Path, request: Request) -> Iterator[Piece]:
    pyulog = contract.library("pyulog", "ulog")
    names = None if request.fields is None else [re.sub(r"\.\d+$", "", topic) for topic in request.fields]
    with open(path, "rb") as file:
        if len(header := file.read(_HEADER_BYTES)) < _HEADER_BYTES or not header.startswith(_MAGIC):
            raise Rejected(UNREADABLE, f"{path.name} is not a ULog file.")
        cutter = _Cutter(file, header, path)
        for content in cutter.small_logs():
            with contextlib.redirect_stdout(io.StringIO()):  # It prints its complaints.
                log = pyulog.ULog(io.BytesIO(content), names)
            if log.file_corruption:
                cutter.damage = cutter.damage or Damaged(CORRUPT, f"{path.name} has messages that fit no format")
            found = {
                _topic_name(data.name, data.multi_id): _columns(data, log.start_timestamp) for data in log.data_list
            }
            yield dict.fromkeys(cutter.topics, NOT_ASKED) | found
    if cutter.damage:
        raise cutter.damage


class _Cutter:
    """Walks over the messages. Each small log has the formats and subscriptions so far, and then some of the data."""

    def __init__(self, file: BinaryIO, header: bytes, path: Path) -> None:
        self._file, self._name, self._size = file, path.name, path.stat().st_size
        self._formats, self._subscriptions = [header], list[bytes]()
        self.topics: list[str] = []
        self.damage: Damaged | None = None

    def small_logs(self) -> Iterator[bytes]:
        for end in (*self._appended_offsets(), self._size):
            rest = b""
            while block := self._file.read(max(0, min(contract.PIECE_BYTES, end - self._file.tell()))):
                earlier = self._subscriptions.copy()
                messages, rest = self._whole_messages(rest + block)
                yield b"".join([*self._formats, *earlier, *messages])
            if rest and end == self._size:  # Before appended data, such as a crash dump, a torn message is ordinary.
                self.damage = self.damage or Damaged(TRUNCATED, f"{self._name} ends in the middle of a message")

    def _appended_offsets(self) -> list[int]:
        flags = self._file.read(43)
        self._file.seek(_HEADER_BYTES)
        if len(flags) < 43 or flags[2] != _FLAGS:
            return []
        self._formats.append(b"\x28\x00" + flags[2:19] + bytes(24))  # pyulog checks the flags, without the offsets.
        return [offset for offset in struct.unpack_from("<3Q", flags, 19) if 0 < offset < self._size]

    def _whole_messages(self, block: bytes) -> tuple[list[bytes], bytes]:
        """The data and subscriptions, and the start of a message that goes on in the next block."""
        kept, at = [], 0
        while at + 3 <= len(block):
            kind, stop = block[at + 2], at + 3 + block[at] + 256 * block[at + 1]
            if kind not in _KINDS:
                place = self._file.tell() - len(block) + at
                self.damage = self.damage or Damaged(CORRUPT, f"{self._name} is damaged at byte {place:,}")
                at = found if (found := block.find(_SYNC, at)) >= 0 else len(block)
                continue
            if stop > len(block):
                break
            if kind == _DATA:
                kept.append(block[at:stop])
            elif kind == _FORMAT:
                self._formats.append(block[at:stop])
            elif kind == _SUBSCRIPTION:
                kept.append(block[at:stop])
                self._subscriptions.append(block[at:stop])
                self.topics.append(_topic_name(block[at + 6 : stop].decode(errors="replace"), block[at + 3]))
            at = stop
        return kept, block[at:]


def _topic_name(name: str, instance: int) -> str:
    return f"{name}.{instance}" if instance else name


def _columns(data: Any, start_us: int) -> Topic:
    """In a log that starts later, a stamp of 0 marks a row from before its topic was first published."""
    stamps_us = data.data["timestamp"]
    unset = (stamps_us >= 2**63 // 1000) | ((stamps_us == 0) & (start_us > 10**6))
    columns = {CLOCK: np.where(unset, np.iinfo(np.int64).min, stamps_us.astype(np.int64) * 1000)}
    for field in data.field_data:
        if field.type_str != "char" and "_padding" not in field.field_name:
            columns[re.sub(r"\[(\d+)\]", r".\1", field.field_name)] = data.data[field.field_name]
    return columns
