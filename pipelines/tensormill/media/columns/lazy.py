"""A column that indexes like a numpy array, and decodes only the rows that are asked for."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeGuard

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.media.columns.indexing import Rows, rows_of
from tensormill.media.columns.paths import Paths
from tensormill.media.columns.sample_checks import SampleType, as_sample, type_of
from tensormill.media.columns.threads import Threads
from tensormill.toolkit import Order, harmless, is_outage, read_ahead

Sample = NDArray[Any]
_MOST_PROBES = 256


class LazyColumn:
    """An int gives one sample; a slice, ints or a mask give samples stacked. Nothing is kept between reads.

    A row that cannot be decoded raises its error or, with `on_error="fill"`, reads as `fill_value` and has its
    reason in `failures`.
    """

    dtype = np.dtype(object)

    def __init__(
        self,
        paths: Iterable[Any],
        decode_fn: Callable[[Any], Any],
        max_workers: int | None = None,
        *,
        on_error: Literal["raise", "fill"] = "raise",
        fill_value: float = 0,
    ) -> None:
        if not callable(decode_fn):
            raise TypeError(f"decode_fn is a function from a path to an array, not {decode_fn!r:.60}")
        if on_error not in ("raise", "fill"):
            raise Refused(f'on_error is "raise" or "fill", not {on_error!r}')
        whole = isinstance(max_workers, int | np.integer) and not isinstance(max_workers, bool)
        if max_workers is not None and (not whole or max_workers < 1):
            raise Refused(f"max_workers must be a whole number of at least 1, not {max_workers!r}")
        self.failures: dict[int, str] = {}
        self._paths, self._decode_fn, self._threads = Paths(paths), decode_fn, Threads(max_workers)
        self._on_error, self._fill_value = on_error, fill_value
        self._type: SampleType | None = None

    @property
    def shape(self) -> tuple[int]:
        """The number of samples alone, since a sample's shape is known only once it is decoded."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        rows = rows_of(index, len(self))
        batch = self._batch(rows.reshape(-1))
        return batch.reshape(rows.shape + batch.shape[1:]) if rows.ndim else batch[0]

    def __getitems__(self, index: Sequence[int]) -> list[Sample]:
        """For PyTorch's DataLoader: decoded together but not stacked, so its `collate_fn` can pad them."""
        return self._samples(rows_of(index, len(self)))

    def __iter__(self) -> Iterator[Sample]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        decoder = getattr(self._decode_fn, "__name__", None) or repr(self._decode_fn)
        return f"{type(self).__name__}({len(self):,} rows, decode_fn={decoder})"

    def __getstate__(self) -> dict[str, Any]:
        """With cloudpickle, a lambda or a notebook's function reaches spawned workers too."""
        return vars(self) | {"_decode_fn": cloudpickle.dumps(self._decode_fn)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _decode_fn=cloudpickle.loads(state["_decode_fn"]))

    def batches(
        self, batch_size: int, *, shuffle: bool = False, seed: int = 0, drop_last: bool = False, prefetch: int = 2
    ) -> Iterator[tuple[Rows, Sample]]:
        """One epoch of (row numbers, samples), decoded `prefetch` batches ahead. An error is raised in its turn."""
        order = Order(len(self), batch_size, seed, rank=0, world_size=1, shuffle=shuffle, drop_last=drop_last)
        return read_ahead(lambda rows: (rows, self[rows]), order.steps(0, 1), prefetch)

    def _batch(self, rows: Rows) -> Sample:
        if not len(rows):
            sample_type = self._sample_type() or SampleType((), np.dtype(np.float32))
            return np.empty((0, *sample_type.shape), sample_type.dtype)
        samples = self._samples(rows)
        for row, sample in zip(rows, samples, strict=True):
            if sample.shape != samples[0].shape:
                raise ValueError(
                    f"{self._paths.name(row)} has the shape {sample.shape}, but {self._paths.name(rows[0])} has "
                    f"{samples[0].shape}, so they cannot be stacked. Give the decoder a fixed size or length."
                )
        return np.stack(samples)

    def _samples(self, rows: Rows) -> list[Sample]:
        decoded = self._decoded(rows)
        if (known := next(iter(decoded.values()), None)) is not None:
            self._type = type_of(known)
        return [decoded[row] if row in decoded else self._filler(row) for row in rows.tolist()]

    def _decoded(self, rows: Rows) -> dict[int, Sample]:
        """Each distinct row is decoded once. Those that are to be filled are left out."""
        distinct, found = list(dict.fromkeys(rows.tolist())), {}

        def decode(place: int) -> None:
            row = distinct[place]
            try:
                found[row] = self._decode(row)
                self.failures.pop(row, None)
            except Exception as error:
                self._fail(row, error)

        self._threads.run(decode, len(distinct))
        return {row: found[row] for row in distinct if row in found}

    def _decode(self, row: int) -> Sample:
        try:
            return as_sample(self._decode_fn(self._paths[row]))
        except StopIteration as error:
            raise RuntimeError("the decoder raised StopIteration, which would end an epoch early") from error

    def _fail(self, row: int, error: Exception) -> None:
        if self._on_error == "raise" or is_outage(error):
            error.add_note(f"while decoding {self._paths.name(row)}")
            raise error
        reason = f"{type(error).__name__}: {error}"
        if row not in self.failures:  # a DataLoader worker's `failures` end with it, but its log is seen
            logging.getLogger("tensormill").warning("%s", harmless(f"{self._paths.name(row)} is filled: {reason}"))
        self.failures[row] = reason

    def _filler(self, row: int) -> Sample:
        if (sample_type := self._sample_type()) is None:
            raise ValueError(
                f"{self._paths.name(row)} cannot be filled, since no row that was tried could be decoded to show "
                f"a sample's shape: {self.failures[row]}"
            )
        return sample_type.filled(self._fill_value)

    def _sample_type(self) -> SampleType | None:
        """That of the last sample read, or else of the first that can be, from rows spread over the column."""
        for row in range(0, len(self), len(self) // _MOST_PROBES + 1) if self._type is None else ():
            with contextlib.suppress(Exception):
                self._type = type_of(self._decode(row))
                break
        return self._type


def is_lazy_column(x: object) -> TypeGuard[LazyColumn]:
    """True for a cached one too."""
    return isinstance(x, LazyColumn)
