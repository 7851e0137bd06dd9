"""A model's attention mask, and the inputs that have an entry for each of its steps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.inference import Input

Row = dict[str, NDArray[Any]]
"""One row's value for each input, without the batch axis."""

_MASK = re.compile(r"(^|attention_?|input_?)mask(:0)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Padding:
    """`mask` is [batch, steps], with 1 at real steps and 0 at padding.

    `axes` gives the axis of a row along which each input has those steps, and includes the mask's own.
    """

    mask: Input
    axes: Mapping[str, int]

    @property
    def fixed(self) -> int | None:
        """The number of steps, if the model takes no other."""
        return steps if isinstance(steps := self.mask.shape[1], int) else None

    @property
    def is_certain(self) -> bool:
        """An input that is only called "mask" may mean something else, or have its ones at the padding."""
        return not self.mask.name.lower().startswith("mask")

    def length(self, row: Row) -> int | None:
        """The row's number of steps, or None if its inputs disagree."""
        lengths = {row[name].shape[axis] for name, axis in self.axes.items()}
        return lengths.pop() if len(lengths) == 1 else None

    def with_mask(self, row: Row) -> Row:
        """If no mask was fed, every step is real."""
        if self.mask.name in row:
            return row
        length = next(row[name].shape[axis] for name, axis in self.axes.items() if name in row)
        return row | {self.mask.name: np.ones(length, self.mask.dtype)}

    def seems_padded(self, row: Row) -> str | None:
        """The input of token ids that ends in a run of one id, if any. Ids of segments, which are 0 or 1, always do."""
        for name in self.axes.keys() & row.keys():
            ids = row[name]
            are_ids = ids.dtype.kind in "iu" and ids.ndim == 1
            if are_ids and len(ids) > 4 and (ids[-4:] == ids[-1]).all() and ids.max() > 1:
                return name
        return None

    def trimmed(self, row: Row) -> Row:
        """Without the padding that it came with, which would make its result depend on the rows beside it."""
        mask = row[self.mask.name]
        if (mask[0] and mask[-1]) or self.length(row) is None:
            return row
        real = np.flatnonzero(mask)
        return self.taken(row, np.arange(real[0], real[-1] + 1))

    def taken(self, row: Row, steps: NDArray[Any]) -> Row:
        return row | {name: row[name].take(steps, axis) for name, axis in self.axes.items()}

    def stacked(self, rows: Sequence[Row]) -> Row:
        """[rows, ...] for each input, with zeros after each row's last step."""
        feed = {}
        for name, first in rows[0].items():
            shape = list(first.shape)
            if (axis := self.axes.get(name)) is not None:
                shape[axis] = self.fixed or max(row[name].shape[axis] for row in rows)
            feed[name] = np.full((len(rows), *shape), "" if first.dtype == object else 0, first.dtype)
            for place, row in enumerate(rows):
                feed[name][place, ...][tuple(map(slice, row[name].shape))] = row[name]
        return feed


def find_padding(inputs: Sequence[Input]) -> Padding | None:
    """An input has the mask's steps if one of its axes has their name. If none has, each free second axis counts."""
    mask = next((one for one in inputs if len(one.shape) == 2 and _MASK.search(one.name)), None)
    if mask is None:
        return None
    steps, others = mask.shape[1], [one for one in inputs if one is not mask and len(one.shape) > 1]
    axes = {one.name: one.shape[1:].index(steps) for one in others if steps is not None and steps in one.shape[1:]}
    if not axes and not isinstance(steps, int):
        axes = {one.name: 0 for one in others if not isinstance(one.shape[1], int)}
    return Padding(mask, axes | {mask.name: 0}) if axes else None
