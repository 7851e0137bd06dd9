"""What a generator is given: the columns of the datasets that it depends on, for one sample or for many."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.simulate.engines.contract import Runner
from tensormill.simulate.generators import Generator
from tensormill.simulate.graph import Datasets
from tensormill.simulate.parameters import Parameter
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest

V = TypeVar("V")


class Scope:
    """What all calls of one generator share. Its inputs are the datasets that it depends on, side by side."""

    def __init__(self, generator: Generator, datasets: Datasets, seed: int, runner: Runner | None) -> None:
        self.generator, self.runner = generator, runner
        self.columns = tuple(datasets[generator.dataset])
        self.names = [parameter.name for parameter in self.columns]
        self.places: dict[str, int] = {}
        self.spans: dict[str, slice] = {}
        for dataset in generator.depends:
            start = len(self.places)
            self.places |= {parameter.name: place for place, parameter in enumerate(datasets[dataset], start)}
            self.spans[dataset] = slice(start, len(self.places))
        # Each generator has streams of its own, so that it draws the same whether or not the others run.
        self._seed, self._stream = seed, xxh3_64_intdigest(generator.dataset.encode())
        self._engine_seed = int(self.rng().integers(2**32))

    def rng(self, *number: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(self._stream, *number)))

    def engine_seed(self, number: int) -> int:
        """32 bits, as MATLAB takes, and different for each sample."""
        return (self._engine_seed + number) % 2**32


class _Inputs(Mapping[str, V]):
    def __init__(self, scope: Scope, values: Floats) -> None:
        self._scope, self._values = scope, values

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope.places)

    def __len__(self) -> int:
        return len(self._scope.places)

    def array(self, dataset: str | None = None) -> Floats:
        """A copy of one dataset's values in file order, or of all in the order of `depends`."""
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
        known = nearest(str(name), self._scope.places)
        return KeyError(f'"{name}" is no column of the datasets that the generator depends on; {known}')


class Sample(_Inputs[float]):
    """Maps each input's name to its value. `index` is the sample's number."""

    def __init__(self, scope: Scope, values: Floats, index: int, /) -> None:
        self._scope, self._values, self.index = scope, values, index

    def __getitem__(self, name: str) -> float:
        try:
            return self._values.item(self._scope.places[name])
        except KeyError:
            raise self._unknown(name) from None

    @cached_property
    def rng(self) -> np.random.Generator:
        """Made from the seed and the sample's number."""
        return self._scope.rng(self.index)


class Samples(_Inputs[Floats]):
    """Maps each input's name to its values, [samples]. `index` is the samples' numbers."""

    def __init__(self, scope: Scope, values: Floats, index: NDArray[np.int64], /) -> None:
        super().__init__(scope, values)
        self.index = index.copy()

    def __getitem__(self, name: str) -> Floats:
        if name not in self._scope.places:
            raise self._unknown(name)
        return self._values[:, self._scope.places[name]].copy()

    @cached_property
    def rngs(self) -> list[np.random.Generator]:
        """One for each sample, since where a batch starts and ends varies from build to build."""
        return [self._scope.rng(number) for number in self.index.tolist()]
