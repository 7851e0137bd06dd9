"""Find each tensor's share of one row by running the model, since ONNX files seldom record inner shapes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.inference.session import Arrays, Session

_LONGEST_NAME = 150


@dataclass(frozen=True)
class Tensor:
    """`shape` is that of one row's share in the trial. Rows follow one another along `axis` of the whole tensor.

    The axis is `folded` if each row has several entries on it, as in [batch * 64, embedding].
    """

    name: str
    shape: tuple[int, ...]
    axis: int
    folded: bool = False

    def by_row(self, values: NDArray[Any], count: int) -> NDArray[Any]:
        """The whole tensor of a batch of `count` rows, as [count, ...]."""
        if not values.ndim:
            return values[None]
        shares = _split(values, self.axis, count)
        return shares if self.folded else shares.squeeze(self.axis + 1)


def measure(session: Session, feed: Arrays) -> dict[str, Tensor]:
    """Those of the session's tensors that have a share for each row. `feed` holds a few rows that differ.

    The same rows are run twice, in another order and number. An axis runs over rows if each row's values have moved
    along it with that row.
    """
    count = session.fixed_batch or 3
    feed = {name: np.resize(values, (count, *values.shape[1:])) for name, values in feed.items()}
    order = np.roll(np.arange(count), 1)[: session.fixed_batch or 2]
    first, second = session.run(feed), session.run({name: values[order] for name, values in feed.items()})
    found = (_tensor(name, first[name], second[name], count, order) for name in first)
    return {tensor.name: tensor for tensor in found if tensor}


def field_names(tensors: Iterable[str], prefix: str = "probe_", taken: Collection[str] = ()) -> dict[str, str]:
    """Map a field's name to each tensor: "/block5/relu" becomes "probe_block5_relu", and a repeat ends in "_2"."""
    named: dict[str, str] = {}
    for name in tensors:
        key = stem = prefix + re.sub("[^A-Za-z0-9]+", "_", name).strip("_")[:_LONGEST_NAME] or "output"
        number = 1
        while key in named or key in taken:
            key = f"{stem}_{(number := number + 1)}"
        named[key] = name
    return named


def _tensor(name: str, first: Any, second: Any, count: int, order: NDArray[Any]) -> Tensor | None:
    if not first.size or (first.dtype.kind not in "biuf" and not isinstance(first.flat[0], str)):
        return None
    for axis in sorted(range(min(first.ndim, second.ndim)), key=lambda axis: first.shape[axis] != count):
        if first.shape[axis] % count == 0 and second.shape[axis] % len(order) == 0:
            expected, moved = _split(first, axis, count)[order], _split(second, axis, len(order))
            if expected.shape == moved.shape and _agree(expected, moved):
                shape = list(moved.shape[1:])
                if not (folded := shape[axis] > 1):
                    del shape[axis]
                return Tensor(name, tuple(shape), axis, folded)
    return None


def _split(values: NDArray[Any], axis: int, count: int) -> NDArray[Any]:
    """[..., count * k, ...] as [count, ..., k, ...]."""
    shape = (*values.shape[:axis], count, values.shape[axis] // count, *values.shape[axis + 1 :])
    return np.moveaxis(values.reshape(shape), axis, 0)


def _agree(expected: NDArray[Any], found: NDArray[Any]) -> bool:
    """Up to the rounding that may come with another size of batch."""
    if expected.dtype == object:
        return np.array_equal(expected, found)
    expected, found = expected.astype(np.float32), found.astype(np.float32)
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return bool(np.allclose(found, expected, rtol=0, atol=scale / 200, equal_nan=True))
