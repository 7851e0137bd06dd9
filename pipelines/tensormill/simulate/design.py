"""The inputs of each sample: a draw of the random ones, crossed with a grid."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tensormill.simulate.parameters import Parameter
from tensormill.simulate.points import Floats, points_of

_SIGMAS = 3.0
"""How far the bounds of a normal input are from its mean."""


class Design:
    """Sample i is draw `i // grid_size` at grid point `i % grid_size`. The last axis varies fastest."""

    def __init__(self, parameters: Sequence[Parameter], kind: str, seed: int, num_samples: int) -> None:
        self.parameters, self.grid_size = list(parameters), grid_size_of(parameters)
        self.random = [one for one in parameters if one.steps is None and one.min < one.max]
        self._points = points_of(kind, seed, len(self.random), -(-num_samples // self.grid_size))

    def values(self, numbers: NDArray[np.int64]) -> Floats:
        """[parameters, samples], for sample numbers that rise and lie close together."""
        draws, rest = np.divmod(numbers, self.grid_size)
        first = int(draws[0])
        points = self._points(first, int(draws[-1]) + 1)[draws - first]
        values = dict(zip((one.name for one in self.random), np.ascontiguousarray(points.T), strict=True))
        found = np.empty((len(self.parameters), len(numbers)))
        for place, parameter in reversed(list(enumerate(self.parameters))):
            if parameter.steps:
                rest, step = np.divmod(rest, parameter.steps)
                found[place] = _on_grid(parameter, step / max(1, parameter.steps - 1))
            elif parameter.name in values:
                found[place] = _drawn(parameter, values[parameter.name])
            else:
                found[place] = parameter.min
        return found


def grid_size_of(parameters: Sequence[Parameter]) -> int:
    return math.prod(parameter.steps or 1 for parameter in parameters)


def _drawn(parameter: Parameter, unit: Floats) -> Floats:
    """The quantiles of the parameter's distribution."""
    if parameter.distribution == "integer":
        return np.minimum(parameter.min + np.floor(unit * (parameter.max - parameter.min + 1)), parameter.max)
    if parameter.distribution == "normal":
        from scipy.special import ndtr, ndtri

        tail = ndtr(-_SIGMAS)
        unit = 0.5 + ndtri(tail + unit * (1 - 2 * tail)) / (2 * _SIGMAS)
    return _between(parameter, unit)


def _on_grid(parameter: Parameter, share: Floats) -> Floats:
    values = np.where(share == 0, parameter.min, np.where(share == 1, parameter.max, _between(parameter, share)))
    return np.floor(values + 0.5) if parameter.distribution == "integer" else values


def _between(parameter: Parameter, share: Floats) -> Floats:
    low, high = parameter.min, parameter.max
    if parameter.distribution == "log-uniform":
        values = np.power(10.0, math.log10(low) + share * (math.log10(high) - math.log10(low)))
    else:
        values = low + share * (high - low)
    return np.minimum(np.maximum(values, low), high)  # rounding may overstep a bound
