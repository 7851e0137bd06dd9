"""Points in the unit cube. Any run of them can be had alone, so point i depends only on the seed and i."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensormill.toolkit import mix

Floats: TypeAlias = NDArray[np.float64]
Points: TypeAlias = Callable[[int, int], Floats]
"""From (start, stop) to [stop - start, dimensions], in [0, 1)."""

_SOBOL_BLOCK = 512
_FEISTEL_ROUNDS = 6


def points_of(design: str, seed: int, dimensions: int, count: int) -> Points:
    """Only a Latin hypercube depends on `count`, the number of points in all."""
    if design == "sobol" and dimensions:
        return _Sobol(seed, dimensions)
    if design == "lhs":
        return partial(_latin_hypercube, seed, dimensions, count)
    return partial(_uniform, seed, dimensions)


def _uniform(seed: int, dimensions: int, start: int, stop: int) -> Floats:
    bits = np.random.PCG64(seed)
    bits.advance(start * dimensions)
    return np.random.Generator(bits).random((stop - start, dimensions))


class _Sobol:
    """Scrambled. Skipping ahead takes time in proportion, so the sampler stays where its last block ended."""

    def __init__(self, seed: int, dimensions: int) -> None:
        self._seed, self._dimensions = seed, dimensions
        self._sampler: Any = None
        self._last: tuple[int, Floats] = (-1, np.empty(0))

    def __call__(self, start: int, stop: int) -> Floats:
        first = start - start % _SOBOL_BLOCK
        blocks = [self._block(at) for at in range(first, stop, _SOBOL_BLOCK)]
        return np.concatenate(blocks)[start - first : stop - first]

    def _block(self, start: int) -> Floats:
        if self._sampler is None:
            from scipy.stats import qmc

            self._sampler = qmc.Sobol(self._dimensions, seed=np.random.default_rng(self._seed))
        if self._last[0] != start:
            if self._sampler.num_generated > start:
                self._sampler.reset()
            if skipped := start - self._sampler.num_generated:
                self._sampler.fast_forward(skipped)
            self._last = start, self._sampler.random(_SOBOL_BLOCK)
        return self._last[1]


def _latin_hypercube(seed: int, dimensions: int, count: int, start: int, stop: int) -> Floats:
    keys = np.random.SeedSequence(seed, spawn_key=(count,)).generate_state(dimensions, np.uint64)
    strata = _shuffled(*np.broadcast_arrays(np.arange(start, stop, dtype=np.uint64)[:, None], keys), count=count)
    return np.minimum((strata + _uniform(seed, dimensions, start, stop)) / count, np.nextafter(1.0, 0.0))


def _shuffled(places: NDArray[np.uint64], keys: NDArray[np.uint64], *, count: int) -> NDArray[np.uint64]:
    """Where each key's permutation of range(count) sends each place, without holding the permutation.

    A Feistel network permutes the numbers of some even number of bits. Those that land beyond `count` go
    through it again, which leaves a permutation of the rest.
    """
    half = max(2, ((count - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    left, right = places >> half, places & mask
    for turn in range(_FEISTEL_ROUNDS):
        left, right = right, left ^ (mix(keys + (right | turn << 32)) & mask)
    landed = np.asarray(left << half | right, np.uint64)
    if (beyond := landed >= count).any():
        landed[beyond] = _shuffled(landed[beyond], keys[beyond], count=count)
    return landed
