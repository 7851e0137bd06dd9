"""Which split a group belongs to: a function of the group's value and the seed, and of nothing else."""

import math
import warnings
from collections.abc import Iterator, Mapping
from numbers import Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.dataset.schema import GROUP_COLUMN, ITEM_COLUMN
from tensormill.errors import Refused
from tensormill.training.batches import require_whole

if TYPE_CHECKING:
    from tensormill.training.dataset import Dataset

USUAL: Mapping[str, float] = MappingProxyType({"train": 0.8, "validation": 0.1, "test": 0.1})


def group_column(dataset: "Dataset") -> str:
    """The column whose values are the rows' groups, unless the user names another."""
    return GROUP_COLUMN if GROUP_COLUMN in dataset._fields else str(dataset.info.get("group") or ITEM_COLUMN)


def groups_of(dataset: "Dataset") -> pa.Array:
    """[rows]: each row's group, as the bytes that are hashed. A dataset that is made from these rows stores them."""
    groups = _groups(dataset, group_column(dataset))
    if pa.types.is_integer(groups.type) or groups.type == pa.string():
        groups = groups.cast(pa.string()).cast(pa.binary())
    if groups.type == pa.binary():
        return groups.fill_null(b"")
    spellings, which = _distinct(groups)
    return pa.array(spellings, pa.binary()).take(which)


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
    return (_points(_groups(chunk, by), int(seed)) for chunk in dataset.chunks())


def _edges(fractions: Mapping[str, float]) -> NDArray[np.float64]:
    shares = list(fractions.values()) if isinstance(fractions, Mapping) else []
    if not all(isinstance(share, Real) and share >= 0 for share in shares) or not math.isclose(sum(shares), 1):
        raise Refused(f"a split takes names with fractions that add up to 1, as in {dict(USUAL)}, not {fractions!r}")
    return np.cumsum(shares[:-1], dtype=np.float64)


def _groups(dataset: "Dataset", by: str) -> pa.Array:
    """Equal rows of a table without a key are the items KEY, KEY#2 and so on, and are one group."""
    groups = dataset.pick([by])._table()[by].combine_chunks()
    if by == ITEM_COLUMN and dataset.stored.info.get("numbered_keys") is True:
        return pc.replace_substring_regex(groups, r"#\d+$", "")
    return groups


def _points(groups: pa.Array, seed: int) -> NDArray[np.float64]:
    """[rows] in [0, 1). Each distinct value is hashed once, and nulls form one group."""
    spellings, which = _distinct(groups)
    hashes = np.fromiter((xxh3_64_intdigest(one, seed) for one in spellings), np.uint64)
    points: NDArray[np.float64] = ((hashes >> np.uint64(11)) / 2.0**53)[which]
    return points


def _distinct(groups: pa.Array) -> tuple[list[bytes], NDArray[np.int32]]:
    """The spelling of each distinct value, and for each row which of them it has."""
    if groups.type in ("halffloat", "float"):
        groups = groups.cast("float64")
    encoded = groups.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.cast("string") if hasattr(groups.type, "tz") else encoded.dictionary
    return list(map(_spelled, values.to_pylist())), encoded.indices.to_numpy()


def _spelled(value: Any) -> bytes:
    """7, 7.0 and "7" are one group, so a column that is later read as another type keeps its split."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, bytes) else b"" if value is None else str(value).encode()
