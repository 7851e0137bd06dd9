"""Datasets side by side, where one was made from the rows of another."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from tensormill.dataset.schema import ITEM_COLUMN, Schema
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused
from tensormill.training.dataset import Dataset
from tensormill.training.mapped_arrays import Indices
from tensormill.training.packed import Packed
from tensormill.training.selection import Selection

MADE_FROM = "made_from"
"""In the info of a dataset that was made from another: the `rows_id` of that one."""


def rows_id(dataset: Dataset) -> str:
    """A hash that differs whenever the whole dataset's rows, their order or their keys do."""
    manifest = dataset.stored.manifest
    combined = [stage.stamp for stage in manifest.combined.values()]
    shapes = {} if type(dataset) is Dataset else {name: str(field) for name, field in dataset._offered().items()}
    return xxh3_64_hexdigest(
        ascii([manifest.digest, manifest.items_digest, combined, dataset._count(), shapes]).encode()
    )


@dataclass(frozen=True)
class _Member:
    """`rows` is [rows of the join]: the row of the whole of `dataset` that each one shows."""

    dataset: Dataset
    rows: Indices


class Joined(Dataset):
    """The fields of several datasets. Of two with one name, the later dataset's is shown.

    The first dataset gives the info, the item keys and the groups, so a join splits as that dataset does.
    """

    def __init__(self, members: Sequence[_Member], schema: Schema) -> None:
        self._members = members
        self._owners = {name: one for one in members for name in one.dataset._offered() if name not in schema}
        self._owners |= {name: one for one in members for name in one.dataset.schema if name in schema}
        self._owners.pop(ITEM_COLUMN, None)
        super().__init__(members[0].dataset.stored, list(schema))

    @property
    def info(self) -> dict[str, Any]:
        return self._members[0].dataset.info

    def _offered(self) -> Schema:
        return {name: member.dataset._fields[name] for name, member in self._owners.items()}

    def _count(self) -> int:
        return len(self._members[0].rows)

    def _gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for member in self._members:
            if own := [name for name in names if self._owners.get(name, self._members[0]) is member]:
                found |= member.dataset._gather(member.rows[rows], own)
        return {name: found[name] for name in names}

    def _stored_with(self, name: str) -> StoredDataset:
        return self._owners.get(name, self._members[0]).dataset.stored

    def _optional(self) -> frozenset[str]:
        return frozenset(name for name, member in self._owners.items() if name in member.dataset._optional())


def join(left: Dataset, right: Dataset) -> Joined:
    """See `Dataset.join`."""
    if not isinstance(right, Dataset):
        raise TypeError(f"join() takes a dataset, as open_dataset gives it, not {right!r:.60}")
    if isinstance(right, Packed):
        right.join()
    lefts, rights = _members(left), _members(right)
    for one, other in ((one, other) for one in lefts for other in rights):
        if other.dataset.info.get(MADE_FROM) == rows_id(one.dataset):
            mine, theirs = one.rows, _source_rows(other.dataset)[other.rows]
        elif one.dataset.info.get(MADE_FROM) == rows_id(other.dataset):
            mine, theirs = _source_rows(one.dataset)[one.rows], other.rows
        else:
            continue
        return _matched(left, right, lefts, rights, mine, theirs)
    here, there = left.stored.folder.parent, right.stored.folder.parent
    if MADE_FROM not in right.info:
        raise Refused(
            f"{there} was not made from the rows of a dataset, so it cannot be joined to {here}. Build it with "
            f"--dataset {here} as its source, and have that dataset --keep the fields that it needs."
        )
    raise Refused(
        f"{there} was made from other rows than {here} now has. Build it again. If it was made from another dataset, "
        "join that one first."
    )


def _matched(
    left: Dataset, right: Dataset, lefts: list[_Member], rights: list[_Member], mine: Indices, theirs: Indices
) -> Joined:
    """Pair the rows that have equal numbers in `mine` and `theirs`, which both ascend."""
    firsts = np.searchsorted(theirs, mine)
    counts = np.searchsorted(theirs, mine, "right") - firsts
    if lacking := int((counts == 0).sum()):
        there = right.stored.folder.parent
        warnings.warn(f"the join leaves out {lacking:,} of {len(left):,} rows, which {there} lacks", stacklevel=4)
    on_left = np.repeat(np.arange(len(mine)), counts)
    on_right = np.arange(len(on_left)) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    members = [_Member(one.dataset, one.rows[on_left]) for one in lefts]
    members += [_Member(one.dataset, one.rows[on_right]) for one in rights]
    joined = Joined(members, {**left.schema, **right.schema})
    return joined if left._pads else joined.unpadded()


def _members(dataset: Dataset) -> list[_Member]:
    """The datasets behind a view, each with only the fields that the view shows of it."""
    rows = dataset._selection.at(np.arange(len(dataset)))
    if not isinstance(dataset, Joined):
        return [_Member(dataset._view(Selection(range(dataset._count())), dataset.schema), rows)]
    return [
        _Member(one.dataset.pick([name for name in dataset.schema if dataset._owners.get(name) is one]), one.rows[rows])
        for one in dataset._members
    ]


def _source_rows(made: Dataset) -> Indices:
    """[rows]: the row that each was made from. The ledgers have one entry for each row of the source, in order."""
    counts = np.concatenate([table["rows"].to_numpy() for table in made.stored.ledgers(["rows"])])
    return np.repeat(np.arange(len(counts)), counts)
