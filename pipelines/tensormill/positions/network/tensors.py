"""Find each tensor's share of one position by running the network, since lc0's files record no inner shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.positions.network.model import Model
from tensormill.positions.network.session import Session
from tensormill.positions.planes import input_planes

_TRIAL_FENS = (
    "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
    "r4rk1/1b2bppp/p3pn2/1p6/3N4/1BN1B3/PPP2PPP/3R1RK1 b - - 3 15",
    "8/5pk1/6p1/3Q4/7P/8/2r3PK/8 w - - 9 41",
)


@dataclass(frozen=True)
class Tensor:
    """`shape` is that of one position's share. Positions follow one another along `axis` of the whole tensor."""

    name: str
    shape: tuple[int, ...]
    axis: int

    def by_position(self, values: NDArray[Any], count: int) -> NDArray[Any]:
        """[count, *shape]."""
        return _split(values, self.axis, count).reshape(count, *self.shape)


def measure(model: Model, names: Sequence[str]) -> tuple[dict[str, Tensor], int | None]:
    """Those of these tensors that have a share for each position, and the size of a batch if it is fixed.

    The same positions are run twice, in another order and number. An axis runs over positions if each
    position's values have moved along it with that position.
    """
    session = Session(model, names)
    planes = input_planes(_TRIAL_FENS).astype(session.dtype)[np.arange(session.fixed or 3) % 3]
    order = np.roll(np.arange(len(planes)), 1)[: session.fixed or 2]
    try:
        runs = session.run(planes), session.run(planes[order])
    except Exception as error:
        raise Refused(f"--onnx {model.path}: it loads, but does not run ({error}). Convert it again.") from error
    found = (_tensor(name, one, other, len(planes), order) for name, one, other in zip(names, *runs, strict=True))
    return {tensor.name: tensor for tensor in found if tensor}, session.fixed


def _tensor(name: str, first: Any, second: Any, count: int, order: NDArray[Any]) -> Tensor | None:
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "biuf" or not first.size:
        return None
    for axis in sorted(range(min(first.ndim, second.ndim)), key=lambda axis: first.shape[axis] != count):
        if first.shape[axis] % count == 0 and second.shape[axis] % len(order) == 0:
            expected, moved = _split(first, axis, count)[order], _split(second, axis, len(order))
            if expected.shape == moved.shape and _agree(expected.astype(np.float32), moved.astype(np.float32)):
                shape = list(moved.shape[1:])
                if shape[axis] == 1 and len(shape) > 1:
                    del shape[axis]
                return Tensor(name, tuple(shape), axis)
    return None


def _split(values: NDArray[Any], axis: int, count: int) -> NDArray[Any]:
    """[..., count * k, ...] as [count, ..., k, ...]. Attention networks have k = 64 squares."""
    shape = (*values.shape[:axis], count, -1, *values.shape[axis + 1 :])
    return np.moveaxis(values.reshape(shape), axis, 0)


def _agree(expected: NDArray[np.float32], found: NDArray[np.float32]) -> bool:
    """Up to the rounding that may come with another size of batch."""
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return bool(np.allclose(found, expected, rtol=0, atol=scale / 200, equal_nan=True))
