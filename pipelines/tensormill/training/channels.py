"""A field's values laid out by channel, with which of them are valid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.errors import Refused

if TYPE_CHECKING:
    from tensormill.dataset.schema import Field
    from tensormill.training.dataset import Dataset

_REAL = ("bool", "int", "uint", "float")


@dataclass(frozen=True)
class Layout:
    """`axis` is that of the channels in one row. `mask` names a boolean array, or a column of true lengths."""

    name: str
    field: "Field"
    axis: int | None
    mask: str | None

    @property
    def is_real(self) -> bool:
        return self.field.dtype.startswith(_REAL)

    @property
    def reads(self) -> list[str]:
        return [self.name] if self.mask is None else [self.name, self.mask]


def layout_of(dataset: "Dataset", name: str, axes: Mapping[str, int | None] | None = None) -> Layout:
    field = dataset.pick([name]).schema[name]
    axis = {name: _usual_axis(field.shape), **dataset.info.get("channel_axes", {}), **(axes or {})}[name]
    rank = len(field.shape)
    if field.varies_within and axis is not None and axis in range(-rank, rank) and field.shape[axis] is None:
        # An inferred schema lets the first axis vary, even if all rows have 80 bands there.
        shape = list(field.shape)
        shape[axis] = dataset._stored_with(name).sequence(name).shared_size(name, axis % rank)
        field = replace(field, shape=tuple(shape))
    if axis is not None and (axis not in range(-rank, rank) or field.shape[axis] is None):
        raise Refused(f'"{name}" is {field}, so axis {axis} cannot hold its channels. Give a fixed axis, or None.')
    return Layout(name, field, None if axis is None else axis % rank, dataset.info.get("masks", {}).get(name))


def by_channel(batch: Mapping[str, Any], layout: Layout) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """[channels, n] values of a batch, and which are valid if a mask or nulls say so."""
    rows = batch[layout.name]
    if layout.mask is not None:
        return _flat(rows, layout), _flat(_valid(rows, batch[layout.mask]), layout).astype(bool, copy=False)
    if isinstance(rows, np.ma.MaskedArray):
        return rows.data[None], ~np.ma.getmaskarray(rows)[None]
    return _flat(rows, layout), None


def _usual_axis(shape: tuple[int | None, ...]) -> int | None:
    """A vector's entries, the bands of [frames, bands], or the planes of [planes, height, width]."""
    axis = {1: 0, 2: 1, 3: 0}.get(len(shape))
    return None if axis is None or shape[axis] is None else axis


def _valid(rows: Any, masks: Any) -> Any:
    if isinstance(masks, list) or masks.ndim > 1:
        return masks
    lengths = np.ma.filled(masks, 0).tolist()
    valid: Any = np.zeros(rows.shape, bool) if isinstance(rows, np.ndarray) else [_no_values(row) for row in rows]
    for row, length in zip(valid, lengths, strict=True):
        if row is not None:
            row[:length] = True
    return valid


def _no_values(row: NDArray[Any] | None) -> NDArray[np.bool_] | None:
    return None if row is None else np.zeros(row.shape, bool)


def _flat(rows: Any, layout: Layout) -> NDArray[Any]:
    if isinstance(rows, list):
        rows = [row for row in rows if row is not None]
        if layout.field.varies_within:
            channels = 1 if layout.axis is None else layout.field.shape[layout.axis] or 0
            return np.concatenate([np.empty((channels, 0), bool), *(_flat(row[None], layout) for row in rows)], axis=1)
        rows = np.concatenate([np.empty((0, *layout.field.tail), bool), *rows])[None]  # End to end, as one long row.
    values: NDArray[Any] = rows[None] if layout.axis is None else np.moveaxis(rows, layout.axis + 1, 0)
    return values.reshape(len(values), math.prod(values.shape[1:]))
