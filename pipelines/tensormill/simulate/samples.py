"""What a generator is given: the columns of the datasets that it depends on, for one sample or for many."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.simulate.engines.contract import Runner
from tensormill.simulate.generators import Generator
from tensormill.simulate.parameters import Parameter
from tensormill.simulate.plan import Plan
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest

V = TypeVar("V")


class Scope:
    """What all calls of one generator share. Its inputs are the datasets that it depends on, side by side.

    Of the columns to compute, `names` hold numbers and `shapes` has the arrays. `places` has the inputs' numbers.
    """

    def __init__(self, generator: Generator, plan: Plan, runner: Runner | None) -> None:
        datasets, shapes = plan.datasets, plan.shapes
        self.generator, self.runner = generator, runner
        self.columns = tuple(datasets[generator.dataset])
        self.names = [parameter.name for parameter in self.columns if parameter.name not in shapes]
        self.shapes = {parameter.name: shapes[parameter.name] for parameter in self.columns if parameter.name in shapes}
        self.inputs = [parameter.name for dataset in generator.depends for parameter in datasets[dataset]]
        self.input_arrays = {name: shapes[name] for name in self.inputs if name in shapes}
        self.places: dict[str, int] = {}
        self.spans: dict[str, slice] = {}
        for dataset in generator.depends:
            start, numbers = len(self.places), [one.name for one in datasets[dataset] if one.name not in shapes]
            self.places |= {name: place for place, name in enumerate(numbers, start)}
            self.spans[dataset] = slice(start, len(self.places))
        # Each generator has streams of its own, so that it draws the same whether or not the others run.
        self._seed, self._stream = plan.seed, xxh3_64_intdigest(generator.dataset.encode())
        self._engine_seed = int(self.rng().integers(2**32))

    def rng(self, *number: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(self._stream, *number)))

    def engine_seed(self, number: int) -> int:
        """32 bits, as MATLAB takes, and different for each sample."""
        return (self._engine_seed + number) % 2**32


class _Inputs(Mapping[str, V]):
    _scope: Scope
    _values: Floats
    _arrays: Mapping[str, Any]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope.inputs)

    def __len__(self) -> int:
        return len(self._scope.inputs)

    def array(self, dataset: str | None = None) -> Floats:
        """A copy of one dataset's numbers in file order, or of all in the order of `depends`. Arrays are left out."""
        spans = self._scope.spans
        if dataset is not None and dataset not in spans:
            raise KeyError(f'"{dataset}" is not among the generator\'s depends; {nearest(dataset, spans)}')
        return self._values[..., slice(None) if dataset is None else spans[dataset]].copy()

    @property
    def columns(self) -> tuple[Parameter, ...]:
        """Those to compute, each with its `name`, `min` and `max`."""
        return self._scope.columns

    @property
    def engine(self) -> Any:
        """This worker's running engine."""
        if self._scope.runner is None:
            raise AttributeError(f"{self._scope.generator} has no engine. Add engine=... to its declaration.")
        return self._scope.runner

    def _unknown(self, name: str) -> KeyError:
        if name in self._scope.spans:
            return KeyError(f'"{name}" is a dataset, not a column. Its values are .array("{name}").')
        known = nearest(str(name), self._scope.inputs)
        return KeyError(f'"{name}" is no column of the datasets that the generator depends on; {known}')


class Sample(_Inputs[Any]):
    """Maps each input's name to its value. `index` is the sample's number."""

    def __init__(self, scope: Scope, values: Floats, index: int, arrays: Mapping[str, Floats], /) -> None:
        self._scope, self._values, self.index, self._arrays = scope, values, index, arrays

    def __getitem__(self, name: str) -> Any:
        try:
            return self._values.item(self._scope.places[name])
        except KeyError:
            if name in self._arrays:
                return self._arrays[name].copy()
            raise self._unknown(name) from None

    @cached_property
    def rng(self) -> np.random.Generator:
        """Made from the seed and the sample's number."""
        return self._scope.rng(self.index)


class Samples(_Inputs[Any]):
    """Maps each input's name to [samples, ...], or to a list of arrays that vary. `index` is the samples' numbers."""

    def __init__(self, scope: Scope, values: Floats, index: NDArray[np.int64], arrays: Mapping[str, Any], /) -> None:
        self._scope, self._values, self.index, self._arrays = scope, values, index.copy(), arrays

    def __getitem__(self, name: str) -> Any:
        if name in self._arrays:
            arrays = list(self._arrays[name])
            return [one.copy() for one in arrays] if None in self._scope.input_arrays[name] else np.stack(arrays)
        if name not in self._scope.places:
            raise self._unknown(name)
        return self._values[:, self._scope.places[name]].copy()

    @cached_property
    def rngs(self) -> list[np.random.Generator]:
        """One for each sample, since where a batch starts and ends varies from build to build."""
        return [self._scope.rng(number) for number in self.index.tolist()]
