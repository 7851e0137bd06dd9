"""A network that was checked on the driver, and is run on the workers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tensormill import Outage, Refused
from tensormill.inference import Model, Session, Tensor, choose_provider, measure
from tensormill.positions.network.choice import Choice
from tensormill.positions.network.outputs import find_heads, name_probes
from tensormill.positions.planes import Planes, input_planes

_PLANES = (112, 8, 8)
_CPU_ROWS, _GPU_ROWS = 32, 1024  # On a CPU, larger batches fall out of the cache.
_TRIAL_FENS = (
    "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
    "r4rk1/1b2bppp/p3pn2/1p6/3N4/1BN1B3/PPP2PPP/3R1RK1 b - - 3 15",
    "8/5pk1/6p1/3Q4/7P/8/2r3PK/8 w - - 9 41",
)


class Network:
    """`tensors` are the heads and then the `probes`, by the names of their fields. It pickles until `start`."""

    def __init__(self, choice: Choice, provider: str) -> None:
        choose_provider(provider)
        model = Model(choice.onnx)
        model.require(choice.probes)
        measured, self.fixed_batch = _measured(model, [*model.outputs, *choice.probes])
        self.probes = name_probes(choice.probes, measured)
        self.tensors = find_heads(model, measured) | self.probes
        self.path, self.digest, self.input_format = choice.onnx, model.digest, choice.input_format
        self._provider = provider

    @property
    def row_bytes(self) -> int:
        return 4 * sum(math.prod(tensor.shape) for tensor in self.tensors.values())

    def start(self) -> None:
        names = [tensor.name for tensor in self.tensors.values()]
        self._session = Session(Model(self.path, self.digest), names, self._provider)

    def stop(self) -> None:
        self._session.close()

    def run(self, planes: Planes) -> dict[str, NDArray[np.float32]]:
        """[rows, ...] for each tensor. Planes are expanded a batch at a time, so they are still in the cache."""
        results = {key: np.empty((len(planes), *tensor.shape), np.float32) for key, tensor in self.tensors.items()}
        session, (planes_input,) = self._session, self._session.inputs
        rows = session.fixed_batch or (_CPU_ROWS if session.provider == "cpu" else _GPU_ROWS)
        batches = ((at, planes.expand(at, at + rows, planes_input.dtype)) for at in range(0, len(planes), rows))
        for (start, _), values in session.overlapped(lambda batch: self._computed(batch[1]), batches):
            for key, tensor in self.tensors.items():
                results[key][start : start + rows] = values[tensor.name].reshape(-1, *tensor.shape)
        return results

    def _computed(self, batch: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        try:
            return self._session.run_rows({self._session.inputs[0].name: batch}, self.tensors.values())
        except Exception as error:
            if self._session.provider == "cpu":
                raise
            raise Outage(f"{self._session.provider} failed: {error}") from error  # The device is lost or full.


def list_probes(model: Model) -> str:
    """A line for each tensor that can be a probe: its name, and its shape for one position."""
    measured, _ = _measured(model, model.tensors)
    width = max(map(len, measured), default=0)
    return "\n".join(f"{name:<{width}}  {list(tensor.shape)}" for name, tensor in measured.items())


def _measured(model: Model, names: Sequence[str]) -> tuple[dict[str, Tensor], int | None]:
    """Those of these tensors that have a share for each position, and the size of a batch if it is fixed."""
    session = Session(model, names)
    if not _takes_planes(session):
        found = ", ".join(f"{one.name} {one}" for one in session.inputs) or "nothing"
        raise Refused(f"--onnx {model.path} takes {found}. Give an lc0 network, which takes floats [batch, 112, 8, 8].")
    try:
        measured = measure(session, {one.name: input_planes(_TRIAL_FENS).astype(one.dtype) for one in session.inputs})
    except Exception as error:
        raise Refused(f"--onnx {model.path}: it loads, but does not run ({error}). Convert it again.") from error
    return {name: replace(one, shape=one.shape or (1,)) for name, one in measured.items()}, session.fixed_batch


def _takes_planes(session: Session) -> bool:
    inputs = session.inputs
    if len(inputs) != 1 or inputs[0].dtype not in ("float16", "float32", "float64") or len(inputs[0].shape) != 4:
        return False
    return all(size == n or not isinstance(size, int) for size, n in zip(inputs[0].shape[1:], _PLANES, strict=True))
