"""Decide where shards end, and hash what each one holds.

Whether a shard may end at a row depends on a hash of that row's key, and not on the row's position. So adding, removing
or changing rows leaves the other shards as they were. This is content-defined chunking, as backup tools do it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from tensormill.dataset.digest import Hashes, mix, row_hashes
from tensormill.dataset.ledger import key_hashes
from tensormill.dataset.rows import Rows, row_shapes
from tensormill.dataset.schema import Field
from tensormill.errors import Refused, nearest
from tensormill.export.contract import Work
from tensormill.export.parquet import value_bytes
from tensormill.export.sharded.contract import Layout, Sharding
from tensormill.export.sharded.reading import Piece, pieces, rows_a_piece
from tensormill.training.dataset import Dataset
from tensormill.training.selection import Selection

_PIECES_A_TASK = 4
_CHANNELS = (1, 2, 3, 4)
_LABELS = ("y", "label", "tier")


@dataclass(frozen=True)
class Cut:
    """The rows of one shard, and a hash of their keys and values."""

    selection: Selection
    nbytes: int
    digest: str


@dataclass(frozen=True)
class Plan:
    cuts: dict[str, list[Cut]]
    layout: Layout
    classes: dict[str, list[str]]


@dataclass
class _Extents:
    """What has been seen of the fields: each array's smallest and largest size along each axis, and more."""

    shapes: dict[str, NDArray[np.int64]] = field(default_factory=dict)  # [2, axes]
    optional: set[str] = field(default_factory=set)
    labels: set[int] = field(default_factory=set)  # The lowest and the highest value of the label's column.

    def add(self, other: "_Extents") -> None:
        for name, shapes in other.shapes.items():
            self.shapes[name] = _bounds(np.vstack([shapes, self.shapes.get(name, shapes)]))
        self.optional |= other.optional
        labels = self.labels | other.labels
        self.labels = {min(labels), max(labels)} if labels else labels


@dataclass(frozen=True)
class _Measured:
    """Of a piece. Each array is [rows]."""

    hashes: Hashes
    sizes: NDArray[np.int64]
    may_end: NDArray[np.bool_]
    extents: _Extents


def plan_shards(name: str, dataset: Dataset, sides: Mapping[str, Selection], sharding: Sharding, work: Work) -> Plan:
    """Workers read and hash all rows once. The driver holds the hashes of only a few tasks at a time."""
    for image in sharding.images or ():
        if image not in dataset.schema:
            raise Refused(f'--image-fields: the dataset has no field "{image}"; {nearest(image, dataset.schema)}')
    step, extents = _PIECES_A_TASK * rows_a_piece(dataset), _Extents()

    def measured(side: Selection) -> Iterator[_Measured]:
        tasks = [Selection(side.rows[start : start + step]) for start in range(0, len(side), step)]
        for some in work.map(f"plan {name}", partial(_measure_all, dataset, sharding.shard_bytes), tasks):
            for one in some:
                extents.add(one.extents)
                yield one

    cuts = {split: list(_cuts(side, measured(side), sharding.shard_bytes)) for split, side in sides.items()}
    fields = {name: _as_found(one, extents.shapes.get(name)) for name, one in dataset.schema.items()}
    images = _images(dataset, fields, extents, sharding.images)
    layout = Layout(fields, tuple(images), tuple(sorted(extents.optional)), tuple(filter(images.get, images)))
    return Plan(cuts, layout, _classes(dataset, extents))


def _cuts(side: Selection, measured: Iterator[_Measured], target: int) -> Iterator[Cut]:
    """A shard ends at the first row that allows it once it has half of the target size, or else at twice that size."""
    first = done = held = 0
    digest = xxhash.xxh3_128()
    for piece in measured:
        totals, allowed, start = piece.sizes.cumsum(), np.flatnonzero(piece.may_end), 0
        while start < len(totals):
            before = int(totals[start - 1]) if start else 0
            least, most = totals.searchsorted([before - held + target // 2, before - held + 2 * target]).tolist()
            place = allowed.searchsorted(max(start, least))
            last = max(start, min([most, *allowed[place : place + 1].tolist()]))
            stop = min(last + 1, len(totals))
            digest.update(piece.hashes[start:stop].tobytes())
            held, done, start = held + int(totals[stop - 1]) - before, done + stop - start, stop
            if last < len(totals) or done == len(side):
                yield Cut(Selection(side.rows[first:done]), held, digest.hexdigest())
                first, held, digest = done, 0, xxhash.xxh3_128()


def _measure_all(dataset: Dataset, target: int, selection: Selection) -> list[_Measured]:
    return [_measure(dataset, target, piece) for piece in pieces(dataset, selection)]


def _measure(dataset: Dataset, target: int, piece: Piece) -> _Measured:
    rows, extents = piece.rows, _Extents()
    for name, array in rows.arrays.items():
        shapes = row_shapes(array) if array.missing is None else row_shapes(array)[~array.missing]
        extents.shapes |= {name: _bounds(shapes)} if len(shapes) else {}
        extents.optional |= {name} if len(shapes) < rows.count else set()
    if label := _label(dataset):
        extents.labels = set(pc.min_max(rows.columns[label]).as_py().values()) - {None}
    keys, sizes = mix(key_hashes(piece.items) + mix(piece.numbers.astype(np.uint64))), _row_bytes(rows)
    may_end = keys / 2.0**64 < sizes / (target / 2)  # On average once in half of the target size.
    return _Measured(mix(keys) + row_hashes(rows, dataset.schema), sizes, may_end, extents)


def _row_bytes(rows: Rows) -> NDArray[np.int64]:
    sizes = np.ones(rows.count, np.int64)
    for column in rows.columns.values():
        sizes += value_bytes(column)
    for array in rows.arrays.values():
        sizes += array.lengths * (math.prod(array.values.shape[1:]) * array.values.itemsize)
    return sizes


def _bounds(shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([shapes.min(axis=0), shapes.max(axis=0)])


def _as_found(declared: Field, bounds: NDArray[np.int64] | None) -> Field:
    if bounds is None:
        return declared
    return Field(declared.dtype, tuple(low if low == high else None for low, high in bounds.T.tolist()))


def _images(
    dataset: Dataset, fields: Mapping[str, Field], extents: _Extents, named: Sequence[str] | None
) -> dict[str, bool]:
    """Those that the user named, or else the arrays that look like RGB or RGBA pictures, and those of `media`.

    Each comes with whether its channels are first, as they are in `media`.
    """
    is_media, possible = dataset.info.get("kind") == "image", {}
    for name, one in fields.items():
        if one.dtype == "uint8" and len(one.shape) in (2, 3) and name in extents.shapes and extents.shapes[name].all():
            may_be_first = len(one.shape) == 3 and one.shape[0] in _CHANNELS
            may_be_last = len(one.shape) == 2 or one.shape[2] in _CHANNELS
            if may_be_first or may_be_last:
                possible[name] = may_be_first and (is_media or not may_be_last)
    if named is None:
        return {name: first for name, first in possible.items() if is_media or fields[name].shape[2:] in ((3,), (4,))}
    for name in named:
        if len(dataset) and name not in possible:
            raise Refused(
                f'--image-fields: "{name}" is {fields[name]}. An image is uint8 and never empty, with a height, a '
                "width and up to 4 channels before or after them. Leave the field out, and it is exported as an array."
            )
    return {name: first for name, first in possible.items() if name in named}


def _label(dataset: Dataset) -> str | None:
    """The column of class numbers, if the pipeline names classes."""
    if "classes" not in dataset.stored.info:
        return None
    names = [dataset.info["label"]] if isinstance(dataset.info.get("label"), str) else _LABELS
    return next((name for name in names if dataset.schema.get(name) == Field("int64")), None)


def _classes(dataset: Dataset, extents: _Extents) -> dict[str, list[str]]:
    """A label of -1 means that the row has none."""
    label, classes = _label(dataset), dataset.stored.info.get("classes")
    if not (label and isinstance(classes, list) and classes and len(set(map(str, classes))) == len(classes)):
        return {}
    return {label: list(map(str, classes))} if all(-1 <= one < len(classes) for one in extents.labels) else {}
