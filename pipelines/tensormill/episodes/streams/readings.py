"""What was read from a stream, whatever its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Stream


@dataclass(frozen=True)
class Readings:
    """`t_ns` is [rows]. `values` is [the stream's fields, rows], and not finite where there is no sample.

    `labels` is Arrow text, [rows], if the stream has a label. `faults` maps each reason that makes the episode
    degraded to what was found.
    """

    t_ns: NDArray[np.int64]
    values: NDArray[np.float64]
    labels: Any = None
    faults: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.t_ns)

    def take(self, rows: NDArray[np.intp]) -> "Readings":
        labels = None if self.labels is None else self.labels.take(rows)
        return Readings(self.t_ns[rows], self.values.take(rows, axis=1), labels, self.faults)

    def with_faults(self, faults: Mapping[str, str]) -> "Readings":
        return replace(self, faults={**faults, **self.faults})


def no_readings(stream: Stream) -> Readings:
    labels = pa.array([], pa.string()) if stream.label else None
    return Readings(np.empty(0, np.int64), np.empty((len(stream.fields), 0)), labels)


def joined(pieces: Sequence[Readings], stream: Stream) -> Readings:
    """End to end. Of each fault, the first that was found is kept."""
    if len(pieces) < 2:
        return pieces[0] if pieces else no_readings(stream)
    return Readings(
        np.concatenate([piece.t_ns for piece in pieces]),
        np.concatenate([piece.values for piece in pieces], axis=1),
        pa.concat_arrays([piece.labels for piece in pieces]) if stream.label else None,
        {reason: found for piece in reversed(pieces) for reason, found in piece.faults.items()},
    )


def bad_rows(stream: Stream, found: str) -> dict[str, str]:
    return {f"bad_rows:{stream.name}": found}


def in_order(readings: Readings, stream: Stream) -> Readings:
    """Sorted by stamp. Of the rows that share a stamp, only the last in the file is left."""
    t_ns = readings.t_ns
    if (t_ns[1:] > t_ns[:-1]).all():
        return readings
    order, faults = np.argsort(t_ns, kind="stable"), {}
    is_last = np.append(t_ns[order[1:]] != t_ns[order[:-1]], True)
    if backwards := np.count_nonzero(t_ns[1:] < t_ns[:-1]):
        faults[f"out_of_order:{stream.name}"] = f"rows stamped before the row above them: {backwards:,}"
    if repeated := np.count_nonzero(~is_last):
        faults[f"duplicate_stamps:{stream.name}"] = f"rows that gave way to a later one with their stamp: {repeated:,}"
    return readings.take(order[is_last]).with_faults(faults)


def spread(t_ns: NDArray[np.int64], step_ns: int) -> NDArray[np.int64]:
    """Of n rows in a run with one stamp, the k-th moves k / n of a step later."""
    starts = np.flatnonzero(np.append(True, t_ns[1:] != t_ns[:-1]))
    counts = np.diff(starts, append=len(t_ns))
    places = np.arange(len(t_ns)) - np.repeat(starts, counts)
    return np.asarray(t_ns + (places * float(step_ns) // np.repeat(counts, counts)).astype(np.int64))


def mask_of(flags: Any) -> NDArray[np.bool_]:
    """Arrow booleans as a numpy array that may be written to, with False for null."""
    return np.array(flags.fill_null(False).to_numpy(zero_copy_only=False), bool)
