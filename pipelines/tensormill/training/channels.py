"""A field's values laid out by channel, with which of them are valid."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.errors import Refused

if TYPE_CHECKING:
    from tensormill.dataset.schema import Field
    from tensormill.training.dataset import Dataset

_REAL = ("bool", "int", "uint", "float")
_MOST_COLOURS, _FEW_CHANNELS = 4, 16


@dataclass(frozen=True)
class Layout:
    """`axis` is that of the channels in one row. `mask` names a boolean array, or a column of true lengths."""

    name: str
    field: "Field"
    axis: int | None
    mask: str | None
    channels: int = 1

    @property
    def is_real(self) -> bool:
        return self.field.dtype.startswith(_REAL)

    @property
    def reads(self) -> list[str]:
        return [self.name] if self.mask is None else [self.name, self.mask]


def layout_of(dataset: "Dataset", name: str, axes: Mapping[str, int | None] | None = None) -> Layout:
    field, mask = dataset.pick([name]).schema[name], dataset.info.get("masks", {}).get(name)
    chosen, rank = {**dataset.info.get("channel_axes", {}), **(axes or {})}, len(field.shape)

    @cache
    def size(axis: int) -> int | None:
        """An inferred schema lets an axis vary even if all rows have one size there, so the stored rows are asked."""
        stored = dataset._stored_with(name)
        if field.shape[axis] is not None or name not in stored.all_fields:
            return field.shape[axis]
        return stored.sequence(name).shared_size(name, axis)

    if name in chosen:
        axis = chosen[name]
    elif rank == 2 and mask is not None and not dataset.pick([mask]).schema[mask].is_array:
        axis = None if size(1) is None else 1  # True lengths count frames, so those come first.
    else:
        axis = _usual_axis(name, field, size)
    if axis is None:
        return Layout(name, field, None, mask)
    if axis not in range(-rank, rank) or size(axis % rank) is None:
        raise Refused(f'"{name}" is {field}, so axis {axis} cannot hold its channels. Give a fixed axis, or None.')
    return Layout(name, field, axis % rank, mask, size(axis % rank) or 0)


def by_channel(batch: Mapping[str, Any], layout: Layout) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """[channels, n] values of a batch, and which are valid if a mask or nulls say so."""
    rows = batch[layout.name]
    if layout.mask is not None:
        return _flat(rows, layout), _flat(_valid(rows, batch[layout.mask]), layout).astype(bool, copy=False)
    if isinstance(rows, np.ma.MaskedArray):
        return rows.data[None], ~np.ma.getmaskarray(rows)[None]
    return _flat(rows, layout), None


def _usual_axis(name: str, field: "Field", size: Callable[[int], int | None]) -> int | None:
    """A declared vector's entries, or the C of [C, T], [T, C], [C, H, W] and [H, W, C]."""
    rank = len(field.shape)
    if rank == 1:
        return None if field.shape[0] is None else 0
    if rank not in (2, 3):
        return None
    first, last = size(0), size(rank - 1)
    if rank == 3:
        if last is not None and last <= _MOST_COLOURS < (first or math.inf):
            return 2
        return None if first is None else 0
    if first is not None and (last is None or name == "X"):
        return 0
    # A declared [tokens, features] or [frames, bands] is often wider than it is long.
    if first is not None and first < (last or 0) and (field.shape[0] is None or first <= _FEW_CHANNELS):
        return 0
    return None if last is None else 1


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
        if layout.field.varies_within or layout.axis == 0:
            nothing = np.empty((layout.channels if layout.axis is not None else 1, 0), bool)
            return np.concatenate([nothing, *(_flat(row[None], layout) for row in rows)], axis=1)
        rows = np.concatenate([np.empty((0, *layout.field.tail), bool), *rows])[None]  # End to end, as one long row.
    values: NDArray[Any] = rows[None] if layout.axis is None else np.moveaxis(rows, layout.axis + 1, 0)
    return values.reshape(len(values), math.prod(values.shape[1:]))
