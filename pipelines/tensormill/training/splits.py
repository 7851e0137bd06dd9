"""Which split a group belongs to: a function of the group's value and the seed, and of nothing else."""

import math
import warnings
from collections.abc import Iterator, Mapping
from numbers import Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.errors import Refused
from tensormill.training.batches import require_whole

if TYPE_CHECKING:
    from tensormill.training.dataset import Dataset

USUAL: Mapping[str, float] = MappingProxyType({"train": 0.8, "validation": 0.1, "test": 0.1})


def sides(dataset: "Dataset", by: str, fractions: Mapping[str, float], seed: int) -> NDArray[Any]:
    """[rows]: the place among `fractions` of each row's split."""
    points = group_points(dataset, by, seed)
    edges = _edges(fractions)
    small = np.min_scalar_type(len(edges))
    found: NDArray[Any] = np.concatenate([edges.searchsorted(each, "right").astype(small) for each in points])
    for side, (name, share) in enumerate(fractions.items()):
        if share and len(found) and side not in found:
            cure = "Split by a column with more values, or try another seed."
            warnings.warn(f'no group of "{by}" fell to the split "{name}", so it is empty. {cure}', stacklevel=3)
    return found


def group_points(dataset: "Dataset", by: str, seed: int) -> Iterator[NDArray[np.float64]]:
    """For each chunk of the rows, the hashes of their groups as numbers in [0, 1)."""
    require_whole("seed", seed, 0)
    field = dataset.schema[by]
    if field.is_array or field.dtype.startswith(("list<", "struct<")):
        raise Refused(f'"{by}" is {field}, so it cannot name groups. Split by a column of text or numbers.')
    return (_points(chunk.table()[by].combine_chunks(), int(seed)) for chunk in dataset.chunks())


def _edges(fractions: Mapping[str, float]) -> NDArray[np.float64]:
    shares = list(fractions.values()) if isinstance(fractions, Mapping) else []
    if not all(isinstance(share, Real) and share >= 0 for share in shares) or not math.isclose(sum(shares), 1):
        raise Refused(f"a split takes names with fractions that add up to 1, as in {dict(USUAL)}, not {fractions!r}")
    return np.cumsum(shares[:-1], dtype=np.float64)


def _points(groups: Any, seed: int) -> NDArray[np.float64]:
    """[rows] in [0, 1). Each distinct value is hashed once, and nulls form one group."""
    if groups.type in ("halffloat", "float"):
        groups = groups.cast("float64")
    encoded = groups.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.cast("string") if hasattr(groups.type, "tz") else encoded.dictionary
    hashes = np.fromiter((xxh3_64_intdigest(_spelled(value), seed) for value in values.to_pylist()), np.uint64)
    points: NDArray[np.float64] = ((hashes >> np.uint64(11)) / 2.0**53)[encoded.indices.to_numpy()]
    return points


def _spelled(value: Any) -> bytes:
    """7, 7.0 and "7" are one group, so a column that is later read as another type keeps its split."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
