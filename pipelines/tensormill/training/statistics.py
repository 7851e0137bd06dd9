"""Statistics of a dataset's rows: a Dask task sums up each chunk, and the partial results merge in row order."""

import copy
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.training.channels import Layout, by_channel
from tensormill.training.moments import Moments, merged, moments_of

if TYPE_CHECKING:
    from tensormill.training.dataset import Dataset

MOST_CLASSES = 50_000
_COUNTED = ("bool", "int", "uint", "string")
_WAVE_TASKS = 256


@dataclass(frozen=True)
class Statistics:
    """Of one field: [channels] for an array with channels, and else numbers. Text has NaN for mean to max.

    Masked, null, NaN and infinite values are left out. `missing` is their share, and `count` counts the others.
    `classes` counts each value of a column of text, integers or booleans, unless there are too many different ones.
    """

    count: Any
    missing: Any
    mean: Any
    std: Any
    min: Any
    max: Any
    classes: dict[Any, int] | None

    @property
    def scale(self) -> Any:
        """What to divide by: `std`, or 1 for a channel that is constant or has no values."""
        return np.where(self.std > 0, self.std, 1.0)[()]


@dataclass(frozen=True)
class _Partial:
    seen: int  # values of each channel, valid or not
    moments: Moments
    classes: Counter[Any] | None


def statistics(dataset: "Dataset", layouts: Sequence[Layout], client: Any) -> dict[str, Statistics]:
    picked = dataset.pick([name for layout in layouts for name in layout.reads])
    totals = reduce(lambda firsts, seconds: list(map(_merged, firsts, seconds)), _on_dask(picked, layouts, client))
    return {layout.name: _finished(total, layout) for layout, total in zip(layouts, totals, strict=True)}


def batch_statistics(batch: Mapping[str, Any], layout: Layout) -> Statistics:
    """Of rows that have been read."""
    return _finished(_partial(batch, layout), layout)


def _on_dask(dataset: "Dataset", layouts: Sequence[Layout], client: Any) -> Iterator[list[_Partial]]:
    import dask

    chunks = dataset.chunks()
    while wave := list(islice(chunks, _WAVE_TASKS)):
        # Each chunk is bound into its function, since Dask would take a dataset among the arguments for a list.
        calls = [
            dask.delayed(partial(_of_chunk, chunk, layouts), pure=False)(
                dask_key_name=f"statistics-{secrets.token_hex(16)}"
            )
            for chunk in wave
        ]
        yield from dask.compute(*calls, scheduler=client)


def _of_chunk(chunk: "Dataset", layouts: Sequence[Layout]) -> list[_Partial]:
    batch = copy.copy(chunk)[:]  # the graph outlives the task, so its chunk must hold no maps
    return [_partial(batch, layout) for layout in layouts]


def _partial(batch: Mapping[str, Any], layout: Layout) -> _Partial:
    rows, counted = batch[layout.name], not layout.field.is_array and layout.field.dtype.startswith(_COUNTED)
    values, valid = by_channel(batch, layout)
    if not layout.is_real:
        values, valid = np.zeros(values.shape, bool), _present(values)
    return _Partial(values.shape[1], moments_of(values, valid), _counted(rows) if counted else None)


def _present(values: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype.kind == "O":
        return np.array([[value is not None for value in values[0]]], bool)
    return np.asarray(values == values)


def _counted(column: NDArray[Any]) -> Counter[Any] | None:
    classes = Counter(column.tolist())
    del classes[None]
    return classes if len(classes) <= MOST_CLASSES else None


def _merged(first: _Partial, second: _Partial) -> _Partial:
    classes = None
    if first.classes is not None and second.classes is not None:
        first.classes.update(second.classes)
        classes = first.classes if len(first.classes) <= MOST_CLASSES else None
    return _Partial(first.seen + second.seen, merged(first.moments, second.moments), classes)


def _finished(total: _Partial, layout: Layout) -> Statistics:
    moments = total.moments
    deviation = np.sqrt(moments.squares / np.maximum(moments.count, 1))
    measures = (moments.origin + moments.offset, deviation, moments.low, moments.high)
    values = [moments.count, (total.seen - moments.count) / max(total.seen, 1)]
    values += [np.where((moments.count > 0) & layout.is_real, measure, np.nan) for measure in measures]
    count, missing, mean, std, low, high = (each.item() if layout.axis is None else each for each in values)
    classes = None if total.classes is None else dict(sorted(total.classes.items()))
    return Statistics(count, missing, mean, std, low, high, classes)
