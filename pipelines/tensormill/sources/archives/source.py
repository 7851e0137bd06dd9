"""The source of samples. Each shard is a block, and its listing says where each sample's members lie."""

import contextlib
import os
import tempfile
import weakref
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tensormill.core.contract.source import Block, Source, Values
from tensormill.dataset.ledger import SKIPPED, Outcome
from tensormill.errors import Refused
from tensormill.sources.archives import tar, zips
from tensormill.sources.archives.members import Samples, gather
from tensormill.sources.archives.patterns import find_shards
from tensormill.sources.open_block import held, read_unchanged, size_and_stamp
from tensormill.sources.unreadable import listed_with, unreadable
from tensormill.sources.values import DictValues
from tensormill.text import printable

_PAGE_ITEMS = 65_536
_ZIP, _PLAIN, _PACKED, _SCATTERED = "zip", "plain tar", "packed tar", "packed tar with scattered samples"

Places = Mapping[str, tuple[int, int]]
"""The start and the size of each member of a sample, by its suffix."""


@dataclass(frozen=True)
class SampleSource(Source):
    """A sample's key is its shard and its name, as in train-01.tar/n0144, since names often repeat among shards."""

    glob: str

    def settings(self) -> Mapping[str, Any]:
        return {"samples": self.glob}

    def identity(self) -> Any:
        return "samples"

    def blocks(self) -> Iterator[Block]:
        for name, path in find_shards(self.glob):
            size, stamp = size_and_stamp(path)
            yield Block(printable(name), stamp, path, size)

    def list(self, block: Block) -> Iterator[pa.Table]:
        is_zip = zips.is_zip(block.where)
        samples = gather(zips.members(block.where) if is_zip else tar.members(block.where))
        kind = _ZIP if is_zip else _PLAIN if tar.is_plain(block.where) else _SCATTERED if samples.scattered else _PACKED
        remaining = _items(block.name, samples)
        while items := list(islice(remaining, _PAGE_ITEMS)):
            keys, versions, packed, outcomes = zip(*items, strict=True)
            decided = {index: (keys[index], outcome) for index, outcome in enumerate(outcomes) if outcome}
            yield listed_with(
                pa.array(keys), np.array(versions, np.uint64), decided, packed=pa.array(packed), learned=kind
            )

    def read(self, block: Block, start: int, listed: pa.Table) -> Values:
        samples: list[tuple[str, Places]] = list(map(msgspec.msgpack.decode, listed["packed"].to_pylist()))
        wanted = sorted({(first, size) for _, places in samples for first, size in places.values()})
        found = read_unchanged(block.where, block.stamp, lambda: held(block, lambda: _Shard(block)).read(wanted))
        return _SampleValues(
            [{"__key__": name} | {s: found[first] for s, (first, _) in places.items()} for name, places in samples]
        )


class _SampleValues(DictValues):
    def fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        """A sample's `__key__` is stored as "key", so --keep takes that name too."""
        if names and "key" in names and "__key__" not in names:
            return DictValues([{"key": row["__key__"]} | row for row in self.each()]).fields(names, by_row)
        return super().fields(names, by_row)


class _Shard:
    """An open shard. A packed tar file is unpacked as far as it is read, and into a temporary file if need be."""

    def __init__(self, block: Block) -> None:
        self._path: Path = block.where
        self._kind, self._stack = block.learned, contextlib.ExitStack()
        weakref.finalize(self, self._stack.close)
        self._stream: tar.Unpacked | None = None
        self._last: dict[int, bytes] = {}  # A batch that fails is read again a sample at a time.
        if self._kind == _ZIP:
            self._zip = self._stack.enter_context(zipfile.ZipFile(self._stack.enter_context(self._path.open("rb"))))
        elif self._kind != _PACKED:
            file = self._path.open("rb") if self._kind == _PLAIN else tempfile.TemporaryFile()  # noqa: SIM115
            self._file: IO[bytes] = self._stack.enter_context(file)

    def read(self, wanted: Sequence[tuple[int, int]]) -> Mapping[int, bytes]:
        """The members that have these ascending starts and sizes, by their start."""
        if not all(start in self._last for start, _ in wanted):
            self._last = {}
            self._last = {start: self._member(start, size) for start, size in wanted}
        return self._last

    def _member(self, start: int, size: int) -> bytes:
        if self._kind == _ZIP:
            return self._zip.read(self._zip.infolist()[start])
        if self._kind != _PLAIN and (self._stream is None or (self._kind == _PACKED and start < self._stream.tell())):
            self._stream = tar.Unpacked(self._path)
        source: Any = self._stream if self._kind == _PACKED else self._file
        if self._stream and self._kind == _SCATTERED:
            self._file.seek(0, os.SEEK_END)
            while self._stream.tell() < start + size and self._file.write(self._stream.read(1 << 20)):
                pass
        source.seek(start)
        if len(data := source.read(size)) < size:
            raise Refused("it is shorter than before")
        return bytes(data)


def _items(shard: str, samples: Samples) -> Iterator[tuple[str, int, bytes, Outcome | None]]:
    """The key, version, packed places and decided outcome of each item. What is not a sample comes last."""
    for name, members in samples.members.items():
        version = xxh3_64_intdigest(msgspec.msgpack.encode(sorted((s, one[2]) for s, one in members.items())))
        packed = msgspec.msgpack.encode((name, {suffix: members[suffix][:2] for suffix in sorted(members)}))
        problem = samples.problems.get(name)
        yield f"{shard}/{name}", version, packed, unreadable(problem) if problem else None
    no_suffix = Outcome(SKIPPED, reason="a member without a suffix belongs to no sample")
    others = ((f"{shard}/{name}.", no_suffix) for name in dict.fromkeys(samples.without_suffix))
    damage = [(shard, unreadable(f"the shard {samples.shard_problem}"))] if samples.shard_problem else []
    yield from ((key, 0, b"", outcome) for key, outcome in chain(others, damage))
