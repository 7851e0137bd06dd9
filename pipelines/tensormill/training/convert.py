"""A dataset's fields as Dask arrays and as Arrow lists."""

import copy
import secrets
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.nested import as_lists
from tensormill.dataset.rows import Irregular
from tensormill.errors import Refused

if TYPE_CHECKING:
    from tensormill.dataset.schema import Field
    from tensormill.training.dataset import Dataset


def lazy_array(dataset: "Dataset", name: str) -> Any:
    """[rows, ...], read a chunk a task. A task carries the dataset's path and its own row numbers."""
    import dask.array

    chunks, empty = list(dataset.chunks()), _as_array(dataset[:0][name])
    key, rest = f"read-{secrets.token_hex(16)}", empty.shape[1:]
    graph = {(key, place, *[0] * len(rest)): (_read, _Held(chunk)) for place, chunk in enumerate(chunks)}
    return dask.array.Array(graph, key, (tuple(map(len, chunks)), *((size,) for size in rest)), meta=empty)


class _Held:
    """Keeps Dask from looking into a dataset, which it would take for a sequence."""

    def __init__(self, dataset: "Dataset") -> None:
        self.dataset = dataset


def _read(held: _Held) -> NDArray[Any]:
    (values,) = copy.copy(held.dataset)[:].values()  # the graph outlives the task, so it must hold no maps
    return _as_array(values)


def _as_array(values: Any) -> NDArray[Any]:
    return np.fromiter(values, object, len(values)) if isinstance(values, list) else values


def nested_lists(rows: Any, field: "Field") -> Any:
    """An array's rows as an Arrow column, with a level of lists for each axis."""
    if np.dtype(field.dtype).kind == "c":
        raise Refused(f"Arrow has no complex numbers, so a table cannot hold {field}. Use dataset.column(name).")
    return as_lists(as_ragged(rows, field), large=True)


def as_ragged(rows: Any, field: "Field") -> Irregular:
    """A batch of an array, whether it is stacked or a list, with its rows flattened and laid end to end."""
    rank, present = len(field.shape), [row for row in rows if row is not None]
    shapes = np.array([(0,) * rank if row is None else row.shape for row in rows], np.int64).reshape(-1, rank)
    values = np.concatenate([np.empty(0, field.dtype), *(row.reshape(-1) for row in present)])
    missing = None if len(present) == len(rows) else np.array([row is None for row in rows])
    return Irregular(values, shapes.prod(axis=1), shapes, missing)
