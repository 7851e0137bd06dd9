"""A network that was checked on the driver, and is run on the workers."""

import math

import numpy as np
from numpy.typing import NDArray

from tensormill import Outage
from tensormill.positions.network.choice import Choice
from tensormill.positions.network.model import Model
from tensormill.positions.network.outputs import find_heads, name_probes, refuse_unknown_probes
from tensormill.positions.network.providers import CPU, choose_provider
from tensormill.positions.network.session import Session
from tensormill.positions.network.tensors import measure
from tensormill.positions.planes import Planes


class Network:
    """`tensors` are the heads and then the `probes`, by the names of their fields. It pickles until `start`."""

    def __init__(self, choice: Choice, provider: str) -> None:
        choose_provider(provider)
        model = Model(choice.onnx)
        refuse_unknown_probes(model, choice.probes)
        measured, self.fixed_batch = measure(model, list(dict.fromkeys([*model.outputs, *choice.probes])))
        self.probes = name_probes(choice.probes, measured)
        self.tensors = find_heads(model, measured) | self.probes
        self.path, self.digest, self.input_format = choice.onnx, model.digest, choice.input_format
        self._provider = provider

    @property
    def row_bytes(self) -> int:
        return 4 * sum(math.prod(tensor.shape) for tensor in self.tensors.values())

    def start(self) -> None:
        model = Model(self.path)
        if model.digest != self.digest:
            raise Outage(f"{self.path} is not the file that it was when the build started")
        self._names = list(dict.fromkeys(tensor.name for tensor in self.tensors.values()))
        self._session = Session(model, self._names, self._provider)

    def stop(self) -> None:
        self._session.close()

    def run(self, planes: Planes) -> dict[str, NDArray[np.float32]]:
        """[rows, ...] for each tensor. Planes are expanded a batch at a time, so they are still in the cache."""
        results = {key: np.empty((len(planes), *tensor.shape), np.float32) for key, tensor in self.tensors.items()}
        session = self._session
        for start in range(0, len(planes), session.rows):
            batch = planes.expand(start, start + session.rows, session.dtype)
            rows = len(batch)
            if session.fixed and rows < session.fixed:
                batch = np.resize(batch, (session.fixed, *batch.shape[1:]))
            values = self._computed(batch)
            for key, tensor in self.tensors.items():
                results[key][start : start + rows] = tensor.by_position(values[tensor.name], len(batch))[:rows]
        return results

    def _computed(self, batch: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        try:
            return dict(zip(self._names, self._session.run(batch), strict=True))
        except Exception as error:
            if self._session.provider == CPU:
                raise
            raise Outage(f"{self._session.provider} failed: {error}") from error  # a lost or full device
