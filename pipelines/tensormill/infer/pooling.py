"""Reduce one row's tensor over its tokens, frames or pixels, and give it the type that it is stored in."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import ItemError
from tensormill.infer.layout import Layout
from tensormill.infer.padding import Row
from tensormill.infer.settings import Pool


def pooled(name: str, values: NDArray[Any], row: Row, layout: Layout, pool: Pool) -> NDArray[Any]:
    """Steps at which the row's mask is 0 do not count."""
    if pool == "none" or values.dtype == object or not (axes := pooled_axes(name, values.ndim, layout)):
        return values
    if padding := layout.padding:
        mask = row[padding.mask.name]
        for axis in layout.steps.get(name, ()):
            values = values if mask.all() else values.compress(mask != 0, axis)
    if not all(values.shape[axis] for axis in axes):
        raise ItemError(f'"{name}" is empty, so it cannot be pooled.')
    if pool == "first":
        return values[*(0 if axis in axes else slice(None) for axis in range(values.ndim)), ...]
    return np.asarray(values.mean(axes, np.float64), values.dtype if values.dtype.kind == "f" else np.float32)


def pooled_axes(name: str, ndim: int, layout: Layout) -> tuple[int, ...]:
    """Those that follow the inputs' size. Without a mask, [steps, features] or [channels, ...] is assumed otherwise."""
    if (axes := layout.varying.get(name, ())) or layout.padding or ndim < 2:
        return axes
    return (0,) if ndim == 2 else tuple(range(1, ndim))


def say_what_is_pooled(layout: Layout) -> None:
    log = logging.getLogger("tensormill")
    found = {name: pooled_axes(name, len(tensor.shape), layout) for name, tensor in layout.tensors.items()}
    for name, axes in found.items():
        if axes and not layout.varying.get(name):
            shape = layout.tensors[name].shape
            left = [size for axis, size in enumerate(shape) if axis not in axes]
            log.info('--pool reduces a row\'s "%s" from %s to %s.', name, list(shape), left)
    if not any(found.values()):
        log.warning("--pool changes nothing: no stored tensor has an axis of tokens, frames or pixels.")


def stored(name: str, values: NDArray[Any], dtype: str | None) -> Any:
    """A float may be rounded into `dtype`, but never to infinity."""
    if dtype and values.dtype.kind == "f" and values.dtype != dtype:
        with np.errstate(over="ignore"):
            values, given = values.astype(dtype), values
        if (lost := np.isinf(values) & np.isfinite(given)).any():
            raise ItemError(f'"{name}" holds {given[lost][0]:g}, which is too large for --dtype {dtype}.')
    return values.tolist() if values.dtype == object else values[()]
