"""A lazy column that decodes each row once."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from tensormill import code_digest
from tensormill.media.columns.cache_file import Cache
from tensormill.media.columns.indexing import Rows
from tensormill.media.columns.lazy import LazyColumn, Sample
from tensormill.media.columns.paths import Stamps
from tensormill.media.columns.sample_checks import SampleType, declared_type
from tensormill.toolkit import released_form


class CachedLazyColumn(LazyColumn):
    """A `LazyColumn` that keeps what it decodes in a .npy file, for later reads and other processes.

    A row is decoded again when its file changes; every row is, when the paths, the decoder, `sample_shape` or
    `dtype` do. Filled rows are never kept.
    """

    _type: SampleType

    def __init__(
        self,
        paths: Iterable[Any],
        decode_fn: Callable[[Any], Any],
        cache_path: str | os.PathLike[str],
        sample_shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        max_workers: int | None = None,
        *,
        on_error: Literal["raise", "fill"] = "raise",
        fill_value: float = 0,
    ) -> None:
        super().__init__(paths, decode_fn, max_workers, on_error=on_error, fill_value=fill_value)
        self._type = declared_type(sample_shape, dtype)
        self._type.filled(fill_value)
        self._cache_path = Path(os.fsdecode(cache_path)).expanduser().resolve()
        self._made_with = self._made_with_now()
        self._released = released_form(self._made_with)
        self._cache = Cache(self._cache_path, len(self), self._type, self._made_with, self._released)
        self._cache.recover()
        self._forget_changed()

    def is_fully_cached(self) -> bool:
        """Whether every row is in the cache, and was made from its file as that is now."""
        return len(self._cache.held()) == len(self) and self._forget_changed() == len(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_released" not in state:  # pickled by release c86af0d
            self._released, now = self._made_with, self._made_with_now()
            self._made_with = now if released_form(now) == self._released else self._released
        self._cache = Cache(self._cache_path, len(self), self._type, self._made_with, self._released)

    def _made_with_now(self) -> str:
        return f"{self._paths.digest()} {code_digest(self._decode_fn)}"

    def _batch(self, rows: Rows) -> Sample:
        stamps = self._paths.stamps(rows)  # before decoding, so that a change meanwhile is seen by the next read
        batch, found = self._cache.read(rows, stamps)
        if not found.all():
            places = np.flatnonzero(~found)
            for place, sample in zip(places, self._decode_and_keep(rows[places], stamps[places]), strict=True):
                batch[place] = sample
        for row in rows[found].tolist() if self.failures else ():
            self.failures.pop(row, None)
        return batch

    def _samples(self, rows: Rows) -> list[Sample]:
        return list(self._batch(rows))

    def _decode(self, row: int) -> Sample:
        return self._type.conformed(super()._decode(row))

    def _decode_and_keep(self, rows: Rows, stamps: Stamps) -> list[Sample]:
        self._cache.forget(rows, stamps)
        decoded, stamp_of = self._decoded(rows), dict(zip(rows.tolist(), stamps.tolist(), strict=True))
        if decoded:
            self._cache.write([(row, stamp_of[row], sample) for row, sample in decoded.items()])
        return [decoded[row] if row in decoded else self._filler(row) for row in rows.tolist()]

    def _forget_changed(self) -> int:
        """Returns how many rows remain."""
        rows = self._cache.held()
        self._cache.forget(rows, self._paths.stamps(rows))
        return len(self._cache.held())


def is_cached_lazy_column(x: object) -> TypeGuard[CachedLazyColumn]:
    """Whether this is a lazy column that keeps its decoded samples in a cache."""
    return isinstance(x, CachedLazyColumn)
