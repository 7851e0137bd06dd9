"""Splits that cut each episode in time, so that no grid point is used on two sides."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused

USUAL: Mapping[str, float] = MappingProxyType({"train": 0.8, "validation": 0.1, "test": 0.1})
_CURE = "Use shorter windows, a shorter horizon or a smaller gap_s."

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Spans:
    """[rows], in order: each row's episode, and the grid points [start, stop) of its window and horizon."""

    episodes: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    def point_at(self, share: float) -> NDArray[np.int64]:
        """[rows]: the grid point that lies this far through the stretch that the rows of each row's episode cover."""
        _, firsts, owners = np.unique(self.episodes, return_index=True, return_inverse=True)
        low, high = np.minimum.reduceat(self.starts, firsts), np.maximum.reduceat(self.stops, firsts)
        return np.asarray((low + np.rint((high - low) * share).astype(np.int64))[owners])


def sides(spans: Spans, fractions: Mapping[str, float], gap_points: int) -> list[Mask]:
    """The rows of each side. The gap is taken from the start of the later side."""
    shares = list(fractions.values()) if isinstance(fractions, Mapping) else []
    if not all(isinstance(share, Real) and share >= 0 for share in shares) or not math.isclose(sum(shares), 1):
        raise Refused(f"a split takes names with fractions that add up to 1, as in {dict(USUAL)}, not {fractions!r}")
    found, before = [], 0.0
    for name, share in fractions.items():
        first = spans.point_at(before) + (gap_points if before else 0)
        found.append((spans.starts >= first) & (spans.stops <= spans.point_at(before := before + share)))
        if share and len(found[-1]) and not found[-1].any():
            warnings.warn(f'no window fits in the split "{name}", so it is empty. {_CURE}', stacklevel=3)
    return found


def folds(spans: Spans, k: int, gap_points: int) -> list[tuple[Mask, Mask]]:
    """The train and test rows of each fold. The gaps are taken from the train side."""
    if not isinstance(k, Integral) or k < 2:
        raise Refused(f"k must be a whole number of at least 2, not {k!r}")
    pairs = []
    for fold in range(k):
        first, stop = spans.point_at(fold / k), spans.point_at((fold + 1) / k)
        train = (spans.stops <= first - gap_points) | (spans.starts >= stop + gap_points)
        pairs.append((train, (spans.starts >= first) & (spans.stops <= stop)))
        if not all(side.any() for side in pairs[-1]):
            raise Refused(f"one of {k} folds by time would have an empty side. {_CURE} Or ask for fewer folds.")
    return pairs
