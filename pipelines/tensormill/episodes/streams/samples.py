"""A stream's good rows in order of their stamps, however many there are.

Rows are held in memory up to a limit. Beyond it they are sorted and written to a temporary file in runs, from which
any range of time can be read back.
"""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream
from tensormill.episodes.streams.readings import Readings, in_order, joined, spread

HELD_BYTES = 48 << 20
"""For all streams of an episode together."""


class Spill:
    """Arrays in a temporary file, which has no name and so goes away with its process."""

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(prefix="tensormill-")

    def write(self, array: NDArray[Any]) -> int:
        """Returns where it starts."""
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._file.flush()
        return offset

    def mapped(self, offset: int, dtype: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        """Its pages count as the process's memory only until the array is dropped."""
        return (
            np.memmap(self._file, dtype, "r", offset, shape).view(np.ndarray) if all(shape) else np.empty(shape, dtype)
        )

    def __del__(self) -> None:
        if "_file" in vars(self):
            self._file.close()


@dataclass(frozen=True)
class _Run:
    """Sorted rows in the spill: their stamps, and values [fields, rows] with the labels' codes as a last row."""

    first_ns: int
    last_ns: int
    stamps_at: int
    values_at: int
    dtype: np.dtype[Any]
    shape: tuple[int, int]


class Samples:
    """Take the stream's pieces in the file's order with `add`, then call `finish` before reading."""

    def __init__(self, stream: Stream, spill: Spill | None = None) -> None:
        self.stream, self.rows, self.first_ns, self.last_ns = stream, 0, 0, 0
        self.faults: dict[str, str] = {}
        self.why_none = ""
        self.held_bytes = 0
        self._spill = spill or Spill()
        self._held: list[Readings] = []
        self._last_stamp: list[Readings] = []
        self._runs: list[_Run] = []
        self._codes: dict[str | None, int] = {}

    def add(self, piece: Readings) -> None:
        self.faults = {**piece.faults, **self.faults}
        if self.stream.stamp_step_ns and len(piece):
            # The rows of the last stamp wait, since the next piece may have more of them.
            piece = joined([*self._last_stamp, piece], self.stream)
            last = np.flatnonzero(piece.t_ns != piece.t_ns[-1]).max(initial=-1) + 1
            self._last_stamp, piece = [piece.take(np.arange(last, len(piece)))], piece.take(np.arange(last))
        self._hold(piece)

    def _hold(self, piece: Readings) -> None:
        if len(piece):
            step_ns = self.stream.stamp_step_ns
            self._held.append(replace(piece, t_ns=spread(piece.t_ns, step_ns)) if step_ns else piece)
            self.held_bytes += piece.t_ns.nbytes + piece.values.nbytes

    def finish(self) -> None:
        if self._last_stamp:
            self._hold(self._last_stamp.pop())
        if self._runs:
            self.spill()
        else:
            self._held = [self._sorted()]

    def spill(self) -> None:
        if not len(readings := self._sorted()):
            return
        values = readings.values
        if readings.labels is not None:
            encoded = readings.labels.dictionary_encode(null_encoding="encode")
            codes = [self._codes.setdefault(text, len(self._codes)) for text in encoded.dictionary.to_pylist()]
            values = np.vstack([values, np.take(codes, encoded.indices.to_numpy())])
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        kept: NDArray[Any] = narrow if np.array_equal(narrow, values, equal_nan=True) else values
        first_ns, last_ns = int(readings.t_ns[0]), int(readings.t_ns[-1])
        if self._runs and first_ns < self._runs[-1].last_ns:
            self.faults.setdefault(f"out_of_order:{self.stream.name}", "rows are stamped before rows above them")
        places = self._spill.write(readings.t_ns), self._spill.write(kept)
        self._runs.append(_Run(first_ns, last_ns, *places, kept.dtype, (len(kept), len(readings))))

    @property
    def edges_ns(self) -> list[int]:
        """Times between which the rows fit in memory. There are none if all of them do."""
        return sorted(run.last_ns for run in self._runs)

    def between(self, start_ns: int, stop_ns: int) -> Readings:
        """The rows with start <= t < stop."""
        if not self._runs:
            (held,) = self._held
            if start_ns <= self.first_ns and self.last_ns < stop_ns:
                return held
            rows = _rows_between(held.t_ns, start_ns, stop_ns)
            return Readings(held.t_ns[rows], held.values[:, rows], held.labels and held.labels[rows])
        runs = [run for run in self._runs if run.first_ns < stop_ns and start_ns <= run.last_ns]
        readings = in_order(joined([self._read(run, start_ns, stop_ns) for run in runs], self.stream), self.stream)
        self.faults = {**readings.faults, **self.faults}
        return readings

    def label_rows(self) -> Iterable[Readings]:
        """All rows, some at a time."""
        edges = sorted({self.first_ns, *self.edges_ns, self.last_ns + 1})
        return (self.between(start, stop) for start, stop in pairwise(edges)) if self._runs else self._held

    def _sorted(self) -> Readings:
        readings = in_order(joined(self._held, self.stream), self.stream)
        self._held, self.held_bytes, self.faults = [], 0, {**readings.faults, **self.faults}
        if len(readings):
            first_ns, last_ns = int(readings.t_ns[0]), int(readings.t_ns[-1])
            self.first_ns = min(self.first_ns, first_ns) if self.rows else first_ns
            self.last_ns = max(self.last_ns, last_ns) if self.rows else last_ns
            self.rows += len(readings)
        return readings

    def _read(self, run: _Run, start_ns: int, stop_ns: int) -> Readings:
        t_ns = self._spill.mapped(run.stamps_at, np.int64, run.shape[1:])
        rows = _rows_between(t_ns, start_ns, stop_ns)
        values = self._spill.mapped(run.values_at, run.dtype, run.shape)[:, rows].astype(np.float64)
        if not self.stream.label:
            return Readings(t_ns[rows].copy(), values)
        labels = pa.array(list(self._codes), pa.string()).take(values[-1].astype(np.int64))
        return Readings(t_ns[rows].copy(), values[:-1], labels)


def _rows_between(t_ns: NDArray[np.int64], start_ns: int, stop_ns: int) -> slice:
    first, last = max(start_ns, -(2**63)), min(stop_ns - 1, 2**63 - 1)
    return slice(t_ns.searchsorted(first), t_ns.searchsorted(last, "right"))
