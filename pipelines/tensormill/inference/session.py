"""One ONNX Runtime session, which runs batches of rows on the cores or the GPU that its worker has."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused, timed
from tensormill.inference import providers
from tensormill.inference.model import Model
from tensormill.toolkit import worker_cores

if TYPE_CHECKING:
    from tensormill.inference.tensors import Tensor

T = TypeVar("T")
Arrays = Mapping[str, NDArray[Any]]

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}
_FATAL_ONLY, _ERRORS = 4, 3
_AHEAD = 4  # batches that wait for a GPU
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?(device )?memory|failed to allocate|bad.alloc|alloc_failed|smaller than requested bytes", re.IGNORECASE
)


@dataclass(frozen=True)
class Input:
    """One input of a model. `dtype` is numpy's name, and an axis of `shape` that may vary is a name or None."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]
    is_batched: bool = True  # whether its first axis runs over the rows of a batch

    def __str__(self) -> str:
        return f"{'text' if self.dtype == 'object' else self.dtype} {self.text_of(self.shape)}"

    @staticmethod
    def text_of(shape: Iterable[int | str | None]) -> str:
        return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


class Session:
    """A model that is ready to compute the named tensors.

    `provider` is the short name of the one that really started, such as "cpu". `fixed_batch` is the size of a batch if
    the model fixes that, and `shapes` has the tensors' shapes as far as the file declares them.

    Call `close` at the end, so that another worker may take the GPU.
    """

    def __init__(self, model: Model, tensors: Sequence[str], provider: str = "cpu") -> None:
        chosen = providers.choose_provider(provider)
        self.names = list(dict.fromkeys(tensors))
        self._seat = providers.take_seat(chosen)
        try:
            self._session = _started(model, self.names, chosen, providers.options_of(chosen, self._seat))
            self.provider = providers.confirm(provider, chosen, self._session.get_providers()[0])
        except BaseException:
            self.close()
            raise
        self.shapes = {one.name: _shape(one) for one in self._session.get_outputs()}
        firsts = [size for one in self._session.get_inputs() for size in _shape(one)[:1]] or [1]
        self.fixed_batch = firsts[0] if all(isinstance(size, int) for size in firsts) else None
        self.inputs = [_input(one, self.fixed_batch) for one in self._session.get_inputs()]
        self._most_values = float("inf")

    def run(self, feed: Arrays) -> dict[str, Any]:
        """Each tensor by its name, as the model shapes it."""
        return dict(zip(self.names, map(_as_array, self._session.run(self.names, feed)), strict=True))

    def run_rows(self, feed: Arrays, tensors: Iterable["Tensor"]) -> dict[str, NDArray[Any]]:
        """[rows, ...] for each tensor, by its name.

        Too few rows for a fixed batch are repeated. A batch that runs out of memory is halved, and later batches are
        then held to that many input values.
        """
        tensors, rows = list(tensors), next((len(feed[one.name]) for one in self.inputs if one.is_batched), 1)
        size, may_halve = sum(one.size for one in feed.values()), rows > 1 and not self.fixed_batch
        if size <= self._most_values or not may_halve:
            count = self.fixed_batch or rows
            whole = feed if count == rows else {n: np.resize(one, (count, *one.shape[1:])) for n, one in feed.items()}
            try:
                values = self.run(whole)
                return {tensor.name: tensor.by_row(values[tensor.name], count)[:rows] for tensor in tensors}
            except Exception as error:
                if not (may_halve and (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)))):
                    raise
            self._most_values = size * ((rows + 1) // 2) // rows
            logging.getLogger("tensormill").warning("A batch ran out of memory on %s, so it is halved.", self.provider)
        halves = (slice(rows // 2), slice(rows // 2, rows))
        first, second = (self.run_rows({n: one[half] for n, one in feed.items()}, tensors) for half in halves)
        return {name: np.concatenate([first[name], second[name]]) for name in first}

    def overlapped(self, compute: Callable[[T], Any], batches: Iterable[T]) -> Iterator[tuple[T, Any]]:
        """Yield each batch with `compute(batch)`, in order.

        On a GPU, `compute` runs on another thread, while this one makes the next batch and handles the last result. The
        time spent waiting goes into the manifest under the provider's name, as in "network on cuda".
        """
        step = partial(timed, f"network on {self.provider}")
        if self.provider == "cpu":
            for batch in batches:
                with step():
                    result = compute(batch)
                yield batch, result
            return
        with ThreadPoolExecutor(1, "tensormill-inference") as pool:
            submitted = ((batch, pool.submit(compute, batch)) for batch in batches)
            waiting = deque(islice(submitted, _AHEAD))
            while waiting:
                waiting.extend(islice(submitted, 1))
                batch, future = waiting.popleft()
                with step():
                    result = future.result()
                yield batch, result

    def close(self) -> None:
        """Give up this session's share of a GPU, so that another worker can take it."""
        if self._seat:
            self._seat.leave()


def _started(model: Model, tensors: Sequence[str], provider: str, provider_options: dict[str, Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = worker_cores(), 1
    options.log_severity_level = _FATAL_ONLY if provider == providers.CPU else _ERRORS  # It says why a GPU failed.
    folder, names = model.path.parent, model._external_files
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    mapped: list[Any] = []
    try:
        if any((folder / name).is_symlink() for name in names):
            # ONNX Runtime refuses a link that leads out of the folder, as those in a Hugging Face cache do.
            mapped = [np.memmap(folder / name, mode="c") for name in names]
            options.add_external_initializers_from_files_in_memory(names, mapped, list(map(len, mapped)))
        session = onnxruntime.InferenceSession(model._exposing(tensors), options, [(provider, provider_options)])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise Refused(
            f"--onnx {model.path}: onnxruntime cannot load it ({error}). Convert it again, as float32 or float16."
        ) from error
    session.disable_fallback()
    session.mapped_weights = mapped  # They must last as long as the session.
    return session


def _input(declared: Any, fixed_batch: int | None) -> Input:
    if not (kind := re.fullmatch(r"tensor\((bool|string|double|float|float16|u?int(8|16|32|64))\)", declared.type)):
        raise Refused(f'the input "{declared.name}" is a {declared.type}, which numpy cannot feed. Convert the model.')
    shape = _shape(declared)
    is_batched = bool(shape) and (shape[0] == fixed_batch if fixed_batch else not isinstance(shape[0], int))
    return Input(declared.name, _NUMPY_NAMES.get(kind[1], kind[1]), shape, is_batched)


def _shape(declared: Any) -> tuple[Any, ...]:
    return tuple(None if isinstance(size, int) and size <= 0 else size for size in declared.shape)


def _as_array(value: Any) -> NDArray[Any]:
    """Classifiers from scikit-learn give a dict of class and probability for each row. It becomes [rows, classes]."""
    if isinstance(value, list):
        parts = [list(one.values()) if isinstance(one, dict) else one for one in value]
        if len({np.shape(one) for one in parts}) > 1:
            return np.fromiter(parts, object)
        return np.array(parts, np.float32 if value and isinstance(value[0], dict) else None)
    return np.asarray(value)
