"""One onnxruntime session, on one thread."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Outage, Refused
from tensormill.positions.network.model import Model
from tensormill.positions.network.providers import AUTO, CPU, choose_provider, take_seat

_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_PLANES = (112, 8, 8)
_CPU_ROWS, _GPU_ROWS = 32, 1024  # on a CPU, larger batches fall out of the cache
_FATAL_ONLY, _ERRORS = 4, 3


class Session:
    """`rows` is how many positions to run at once: exactly that many if the network's batch is `fixed`."""

    def __init__(self, model: Model, tensors: Sequence[str], asked: str = CPU) -> None:
        provider = choose_provider(asked)
        self._tensors, self._seat = list(tensors), take_seat(provider)
        try:
            self._session = _started(model, tensors, provider, self._seat.options if self._seat else {})
            self.provider = _confirmed(self._session, provider, asked)
            self._input, self.dtype, self.fixed = _input_of(self._session, model)
        except BaseException:
            self.close()
            raise
        self.rows = self.fixed or (_CPU_ROWS if self.provider == CPU else _GPU_ROWS)

    def run(self, planes: NDArray[Any]) -> list[Any]:
        """Each tensor, as the network shapes it."""
        return list(self._session.run(self._tensors, {self._input: planes}))

    def close(self) -> None:
        if self._seat:
            self._seat.leave()


def _started(model: Model, tensors: Sequence[str], provider: str, provider_options: dict[str, Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY if provider == CPU else _ERRORS  # only its log says why a GPU failed
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(model.path.parent))
    try:
        session = onnxruntime.InferenceSession(model.exposing(tensors), options, [(provider, provider_options)])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise Refused(
            f"--onnx {model.path}: onnxruntime cannot load it ({error}). Convert it again, as float32 or float16."
        ) from error
    session.disable_fallback()
    return session


def _confirmed(session: Any, provider: str, asked: str) -> str:
    """onnxruntime carries on with the CPU when a provider does not start, and only prints that it did."""
    running: str = session.get_providers()[0]
    if running != provider:
        if asked.lower() != AUTO:
            raise Outage(f"--ort-provider {asked} did not start. Check the device and its drivers, or choose cpu.")
        logging.getLogger("tensormill").warning("%s did not start, so this worker uses %s.", provider, running)
    return running


def _input_of(session: Any, model: Model) -> tuple[str, Any, int | None]:
    """Its name, its dtype, and the size of a batch if that is fixed."""
    inputs = session.get_inputs()
    if len(inputs) == 1 and inputs[0].type in _DTYPES and len(inputs[0].shape) == 4:
        batch, *planes = (size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape)
        if all(size in (None, wanted) for size, wanted in zip(planes, _PLANES, strict=True)):
            return inputs[0].name, _DTYPES[inputs[0].type], batch
    found = ", ".join(f"{one.name} {one.type} {one.shape}" for one in inputs) or "nothing"
    raise Refused(f"--onnx {model.path} takes {found}. Give an lc0 network, which takes floats [batch, 112, 8, 8].")
