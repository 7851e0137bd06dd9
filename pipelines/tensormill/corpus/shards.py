"""A shard directory, checked and mapped into memory."""

import json
import mmap
import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from xxhash import xxh3_64

from tensormill import Refused
from tensormill.corpus.alphabet import Alphabet, alphabet_from, load_alphabet
from tensormill.corpus.metadata import UNK_CENTURY, UNK_REGION
from tensormill.corpus.planes import PLANES, SENTENCE, WORD, Ints, Plane
from tensormill.toolkit import offsets_of

MAIN_SHARD, BRONZE_SHARD = "shards/v1_punct", "shards/bronze_punct"
INDEX, DEDUP_INDEX = "index.parquet", "index_dedup.parquet"
ALPHABET_KEY = b"tensormill.alphabet"
HOLDOUT_MOD = 200

_REQUIRED = {"offset": pa.int64(), "length": pa.int64(), "tier": pa.string(), "clean": pa.float64()}
_OPTIONAL = {"id": pa.string(), "region_id": pa.int64(), "century_id": pa.int64(), "dup_frac": pa.float64()}
_CURE = "Copy the directory again, or export it again."
_WORD_END, _SENTENCE_END = bytes([WORD]), bytes([SENTENCE])


class Shard:
    """The planes are [letters] and read-only; the other arrays are [rows]. It pickles as its path."""

    _opened: ClassVar[dict[Path, "Shard"]] = {}

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.stamp = _stamp_of(self.path)
        index = _read_checked_index(self.path)
        self.offset: Ints = index["offset"].to_numpy()
        self.length: Ints = index["length"].to_numpy()
        self.clean: NDArray[np.float64] = index["clean"].to_numpy()
        self.dup: NDArray[Any] = _filled(index, "dup_frac", 0.0)
        self.region_id: Ints = _filled(index, "region_id", UNK_REGION)
        self.century_id: Ints = _filled(index, "century_id", UNK_CENTURY)
        tiers = index["tier"].combine_chunks().dictionary_encode()
        self.tier_names, self._tier_codes = tiers.dictionary.to_pylist(), tiers.indices.to_numpy()
        self._ids = index["id"] if "id" in index.column_names else None
        self._alphabet = (index.schema.metadata or {}).get(ALPHABET_KEY)

        letters = int(self.length.sum())
        present = [name for name in PLANES if name != "punct" or (self.path / "punct.bin").exists()]
        self._maps = {name: _mapped(self.path / f"{name}.bin", letters) for name in present}
        planes = {name: np.frombuffer(mapped, np.uint8) for name, mapped in self._maps.items()}
        self.chars, self.has_punct = planes["chars"], "punct" in planes
        self.planes: dict[str, Plane] = planes if self.has_punct else planes | {"punct": _zeros(letters)}

    @classmethod
    def get(cls, path: str | os.PathLike[str]) -> "Shard":
        """The same object for the same directory, for as long as its files stay as they are."""
        path = Path(path).expanduser().resolve()
        if path not in cls._opened or cls._opened[path].stamp != _stamp_of(path):
            cls._opened[path] = cls(path)
        return cls._opened[path]

    def __len__(self) -> int:
        return len(self.length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.fingerprint)

    @cached_property
    def tier(self) -> NDArray[Any]:
        return np.asarray(np.array(self.tier_names, object)[self._tier_codes])

    @property
    def ids(self) -> Any:
        """An Arrow array of text."""
        if self._ids is None or self._ids.null_count:
            raise Refused(f'{self.path / INDEX}: not every row has an "id", which a holdout by id needs.')
        return self._ids

    @cached_property
    def alphabet(self) -> Alphabet:
        """Greek, unless the index says otherwise."""
        return alphabet_from(json.loads(self._alphabet), str(self.path)) if self._alphabet else load_alphabet("greek")

    @cached_property
    def fingerprint(self) -> str:
        """Of the records' lengths and tiers and of a sample of their letters. A copy of the directory has the same."""
        digest = xxh3_64(repr(self.tier_names).encode())
        for array in (self.length, self._tier_codes, self.chars[:: 1 + len(self.chars) // 256]):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def eligible(self, min_clean: float, drop_dup: float, tier_filter: str | None, exclude_holdout: bool) -> Ints:
        wanted = (self.clean >= min_clean) & (self.dup < drop_dup)
        if tier_filter is not None:
            wanted &= np.array([name == tier_filter for name in self.tier_names], bool)[self._tier_codes]
        if exclude_holdout:
            wanted[::HOLDOUT_MOD] = False
        return np.flatnonzero(wanted)

    def after_last_word(self, start: int, stop: int) -> int:
        """The position after the last word end in [start, stop), or 0 if there is none.

        It searches backwards, so it reads a few bytes however long the record is.
        """
        boundary = self._maps["boundary"]
        near = max(start, stop - 64)
        for low, high in ((near, stop), (start, near)):
            if found := max(boundary.rfind(_WORD_END, low, high), boundary.rfind(_SENTENCE_END, low, high)) + 1:
                return found
        return 0


def _reopen(path: Path, fingerprint: str) -> Shard:
    shard = Shard.get(path)
    if shard.fingerprint != fingerprint:
        raise Refused(f"{path}: changed since it was opened. Open it again.")
    return shard


def _stamp_of(folder: Path) -> list[tuple[str, int, int, int]]:
    """Changes when any file is written or replaced."""
    try:
        files = [
            (entry.name, entry.stat()) for entry in os.scandir(folder) if entry.name.endswith((".bin", ".parquet"))
        ]
    except OSError as error:
        raise Refused(f"{folder}: {error.strerror}. Give a shard directory, such as OUT/{MAIN_SHARD}.") from None
    return sorted((name, status.st_ino, status.st_size, status.st_mtime_ns) for name, status in files)


def _read_checked_index(folder: Path) -> Any:
    path = folder / (DEDUP_INDEX if (folder / DEDUP_INDEX).exists() else INDEX)
    index = _read_index(path)
    if path.name == DEDUP_INDEX and (folder / INDEX).exists():
        plain = _read_index(folder / INDEX)
        for name in ("offset", "length", "tier", "id"):
            if name in plain.column_names and name in index.column_names and not plain[name].equals(index[name]):
                raise Refused(
                    f'{path}: stale, as its "{name}" is not that of {INDEX} ({len(index):,} rows against '
                    f"{len(plain):,}). Export the directory again, or delete this file to go without dup_frac."
                )
    lengths = index["length"].to_numpy()
    if (lengths < 0).any() or not np.array_equal(index["offset"].to_numpy(), offsets_of(lengths)[:-1]):
        raise Refused(f'{path}: "offset" is not the running sum of "length". {_CURE}')
    return index


def _read_index(path: Path) -> Any:
    kinds = _REQUIRED | _OPTIONAL
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:  # on this thread alone, which is safe after a fork
            table = file.read([name for name in kinds if name in file.schema_arrow.names], use_threads=False)
        columns = {
            name: table[name] if name == "dup_frac" and table[name].type == pa.float32() else table[name].cast(kind)
            for name, kind in kinds.items()
            if name in table.column_names
        }
    except (pa.ArrowException, OSError) as error:
        raise Refused(f"{path}: missing or damaged ({error}). {_CURE}") from None
    for name in _REQUIRED:
        if name not in columns or columns[name].null_count:
            raise Refused(f'{path}: the column "{name}" is missing or has gaps. {_CURE}')
    return pa.table(columns, metadata=table.schema.metadata)


def _filled(index: Any, name: str, default: float) -> NDArray[Any]:
    if name not in index.column_names:
        return np.full(len(index), default)
    return np.asarray(pc.fill_null(index[name], default).to_numpy())


def _zeros(letters: int) -> Plane:
    """Pages that are never written take no memory."""
    zeros = np.zeros(letters, np.uint8)
    zeros.flags.writeable = False
    return zeros


def _mapped(path: Path, letters: int) -> mmap.mmap | bytes:
    try:
        with open(path, "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) != letters:
                fault = "cut short" if size < letters else "too long"
                raise Refused(f"{path}: {fault}, with {size:,} bytes for the index's {letters:,} letters. {_CURE}")
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}. {_CURE}") from None
