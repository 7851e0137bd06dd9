"""Take one batch of samples through the generators, on a worker."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Batch, Outage
from tensormill.simulate.engines.contract import EngineDied, EngineTimeout
from tensormill.simulate.points import Floats
from tensormill.simulate.results import as_objects, not_finite, row_of, rows_of, with_arrays
from tensormill.simulate.samples import Sample, Samples, Scope
from tensormill.toolkit import user_code

_SHORTEST_S, _LONGEST_S = 1.0, 20.0
"""How long one generator may go on with a batch."""


class BatchRun:
    """`values` holds each column as [samples] of numbers, or of objects for arrays.

    Only the first `done` samples count, less those `rejected`. A batch is sized by the samples before it. If its own
    turn out slow it is cut short, so that commits stay frequent.
    """

    def __init__(self, batch: Batch) -> None:
        self.numbers = np.array([int(item.key) for item in batch], np.int64)
        self.values: dict[str, NDArray[Any]] = {}
        self.rejected: dict[int, BaseException] = {}
        self.done = len(batch)
        self._batch, self._began = batch, time.monotonic()

    @property
    def live(self) -> NDArray[np.int64]:
        """The places of the samples that have not failed."""
        alive = np.ones(len(self.numbers), bool)
        alive[list(self.rejected)] = False
        return np.flatnonzero(alive[: self.done])

    def compute(self, scope: Scope) -> None:
        inputs = np.empty((len(self.numbers), len(scope.places)))
        for name, place in scope.places.items():
            inputs[:, place] = self.values[name]
        outputs = np.full((len(self.numbers), len(scope.names)), np.nan)
        self.values |= {name: as_objects([None] * len(self.numbers)) for name in scope.shapes}
        if scope.generator.per == "sample":
            self._one_by_one(scope, inputs, outputs)
        else:
            live, size = self.live, scope.generator.batch_size or len(self.numbers)
            for start in range(0, len(live), size):
                self._together(scope, live[start : start + size], inputs, outputs)
        arrays = {name: self.values[name] for name in scope.shapes}
        self.admit(scope.generator.dataset, dict(zip(scope.names, outputs.T, strict=True)) | arrays)

    def admit(self, dataset: str, columns: Mapping[str, NDArray[Any]]) -> None:
        """Add a dataset's values, and fail the samples for which one is not finite."""
        live = self.live
        for name, column in columns.items():
            some = column[live]
            finite = [np.isfinite(one).all() for one in some] if some.dtype == object else np.isfinite(some)
            for place in live[np.logical_not(finite)].tolist():
                if place not in self.rejected:
                    self._reject(place, dataset, not_finite(name, column[place]))
        self.values |= columns

    def _one_by_one(self, scope: Scope, inputs: Floats, outputs: Floats) -> None:
        function, numbers = scope.generator.function, self.numbers.tolist()
        # A cut wastes what earlier generators did for the samples behind it, so it waits longer after more of that.
        now = time.monotonic()
        cut_at = now + min(_LONGEST_S, _SHORTEST_S + 10 * (now - self._began))

        def call(place: int) -> Any:
            arrays = {name: self.values[name][place] for name in scope.input_arrays}
            with user_code():
                return function(Sample(scope, inputs[place], numbers[place], arrays))

        for turn, place in enumerate(self.live.tolist()):
            if turn and time.monotonic() > cut_at:
                self.done = place
                break
            try:
                result = self._timed(scope, [place], partial(call, place))
                outputs[place] = (
                    self._keep_arrays(scope, [place], result) if scope.shapes else row_of(result, scope.names)
                )
            except Outage:
                raise
            except BaseException as error:
                self._reject(place, scope.generator.dataset, error)

    def _together(self, scope: Scope, places: NDArray[np.int64], inputs: Floats, outputs: Floats) -> None:
        """An error is traced to its samples by halving."""

        def call() -> Any:
            arrays = {name: self.values[name][places] for name in scope.input_arrays}
            with user_code():
                return scope.generator.function(Samples(scope, inputs[places], self.numbers[places], arrays))

        pieces = 2
        # A square result would pass even if it were transposed, so no call has as many samples as an axis has.
        if len(places) == 1 or len(places) not in (len(scope.names), *chain(*scope.shapes.values())):
            try:
                result = self._timed(scope, places.tolist(), call)
                if scope.shapes:
                    outputs[places] = self._keep_arrays(scope, places, result, len(places))
                else:
                    outputs[places] = rows_of(result, scope.names, len(places))
                return
            except Outage:
                raise
            except BaseException as error:
                if len(places) == 1:
                    self._reject(int(places[0]), scope.generator.dataset, error)
                    return
                if isinstance(error, EngineTimeout):
                    pieces = len(places)  # each halving would wait out the limit again
        for piece in np.array_split(places, pieces):
            self._together(scope, piece, inputs, outputs)

    def _keep_arrays(self, scope: Scope, places: Any, result: Any, count: int | None = None) -> NDArray[Any]:
        """Keep the arrays of a result, and return its numbers."""
        numbers, arrays = with_arrays(result, scope.names, scope.shapes, count)
        for name, column in arrays.items():
            self.values[name][places] = column
        return numbers

    def _timed(self, scope: Scope, places: Sequence[int], call: Callable[[], Any], *, again: bool = True) -> Any:
        """Make a call under the time limit. A dead engine gets a second try: an earlier sample may be at fault."""
        alone = places[0] if len(places) == 1 else None
        if (runner := scope.runner) is None:
            self._batch.begin(alone)
            return call()
        if not runner.running:
            self._batch.rest()
            runner.start()
        runner.begin(self._batch.begin(alone), scope.engine_seed(int(self.numbers[places[0]])))
        try:
            return call()
        except EngineDied:
            if not again:
                raise
        return self._timed(scope, places, call, again=False)

    def _reject(self, place: int, dataset: str, error: BaseException) -> None:
        inputs = {name: column.item(place) for name, column in self.values.items() if column.dtype != object}
        vars(error)["note"] = {**(_note_of(error) or {}), "generator": dataset, "inputs": inputs}
        self.rejected[place] = error


def _note_of(error: BaseException) -> Mapping[str, Any] | None:
    note = getattr(error, "note", None)
    return note if isinstance(note, Mapping) else None
