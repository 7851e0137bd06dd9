"""A dataset as training code sees it."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tensormill.dataset.nested import python_values
from tensormill.dataset.schema import ITEM_COLUMN, Field, Schema, arrow_type, is_hidden
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Refused, nearest
from tensormill.training import batches, collate, convert, folds, splits
from tensormill.training.channels import layout_of
from tensormill.training.gather import Gatherer, rows_within
from tensormill.training.mapped_arrays import Indices
from tensormill.training.preview import preview
from tensormill.training.selection import Selection, places_of
from tensormill.training.statistics import Statistics, statistics

_CHUNK_BYTES, _CHUNK_ROWS = 32 << 20, 1 << 20
_ITERATED_BYTES = 256 << 10


class Dataset:
    """An int gives a dict of one row's columns and arrays; a slice, list or mask gives a dict of batches.

    A pipeline whose rows read differently from how they are stored overrides `_offered` and `_gather`, and
    everything else follows from those two.
    """

    _pads = True

    def __init__(self, stored: StoredDataset, columns: Sequence[str] | None = None) -> None:
        self.stored = stored
        self._gatherer = Gatherer(stored)
        self._selection = Selection(range(self._count()))
        hidden = {name: field for name, field in stored.all_fields.items() if is_hidden(name)}
        self._fields = {**self._offered(), **hidden, ITEM_COLUMN: Field("string")}
        self.schema = self._schema_of(list(self._offered()) if columns is None else columns)

    def _offered(self) -> Schema:
        """Every field that can be read."""
        return self.stored.schema

    def _count(self) -> int:
        return len(self.stored)

    def _gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        """The named fields of these rows, in the forms that `Gatherer.gather` gives."""
        return self._gatherer.gather(rows, names)

    def _stored_with(self, name: str) -> StoredDataset:
        """The dataset on disk that a field comes from."""
        return self.stored

    def _optional(self) -> frozenset[str]:
        """The names of the arrays that some rows lack."""
        return self._gatherer.optional

    def __len__(self) -> int:
        return len(self._selection)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        places = places_of(index, len(self))
        batch = self._read(places.reshape(-1))
        return collate.plain_batch(batch) if places.ndim else python_rows(batch, self.schema, 1)[0]

    def __getitems__(self, index: Sequence[int]) -> list[dict[str, Any]]:
        """Rows for PyTorch's DataLoader, fetched together. Unless `unpadded`, its default collation takes them."""
        places = places_of(index, len(self))
        if not self._pads:
            return python_rows(self._read(places), self.schema, len(places))
        return collate.collatable_rows(self._read(places), self.schema, self._optional())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        size = rows_within(_ITERATED_BYTES, self._stored_with, self.schema)
        for start in range(0, len(self), size):
            places = np.arange(start, min(start + size, len(self)))
            yield from python_rows(self._read(places), self.schema, len(places))

    def __getstate__(self) -> dict[str, Any]:
        """A path, the picked fields and the selection. A copy, too, starts with nothing mapped or decoded."""
        return {name: value for name, value in vars(self).items() if name != "_gatherer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _gatherer=Gatherer(state["stored"]))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}: {field}" for name, field in self.schema.items())
        return f"<{type(self).__name__} of {len(self):,} rows in {self.stored.folder.parent} ({fields})>"

    def _repr_html_(self) -> str:
        return preview(self)

    @property
    def info(self) -> dict[str, Any]:
        """What the pipeline recorded for readers, such as the names of channels and classes."""
        return self.stored.info

    @cached_property
    def version(self) -> int:
        """The number of the version that was opened. Later builds do not change what this object reads."""
        return self.stored.manifest.version

    def column(self, name: str) -> Any:
        """One field of every row, whether or not it was picked."""
        return self.pick([name])[:][name]

    def pick(self, columns: Sequence[str]) -> Self:
        """The same rows with other fields. "__item__" is the key of each row's item."""
        return self._view(self._selection, self._schema_of(columns))

    def where(self, mask: Any) -> Self:
        """The rows at which a mask is True."""
        if np.asarray(mask).dtype.kind != "b" or np.ndim(mask) != 1:
            raise TypeError("where() takes a mask: one True or False for each row")
        return self._view(Selection(self._selection.at(places_of(mask, len(self)))), self.schema)

    def split(
        self, fractions: Mapping[str, float] = splits.USUAL, *, by: str | None = None, seed: int = 0
    ) -> dict[str, Self]:
        """Share out whole groups by a hash of the column `by`, so that adding rows moves none.

        By default a group is what the pipeline names as one, or else an item. A row that was made from a row of
        another dataset has that row's group.
        """
        by = splits.group_column(self) if by is None else by
        sides = splits.sides(self.pick([by]), by, fractions, seed)
        return {name: self.where(sides == side) for side, name in enumerate(fractions)}

    def folds(self, k: int, *, by: str | None = None, seed: int = 0) -> list[tuple[Self, Self]]:
        """k pairs of train and test rows. Each group, as in `split`, is tested in one pair, and no side is empty."""
        by = splits.group_column(self) if by is None else by
        tested_in = folds.fold_of_rows(self.pick([by]), by, k, seed)
        return [(self.where(tested_in != fold), self.where(tested_in == fold)) for fold in range(k)]

    def join(self, other: "Dataset") -> "Dataset":
        """A view of these rows beside the rows of `other` that were made from them, with the fields of both.

        Rows that `other` lacks are left out, with a warning. It is refused if `other` was made from other rows.
        """
        from tensormill.training.join import join

        return join(self, other)

    def packed(self, field: str, length: int, separator: int | Sequence[int] | None = None) -> "Dataset":
        """Rows of `length` tokens, cut from this field's rows laid end to end, with `separator` after each.

        Only the last remainder, which is shorter than a row, is left out. Split before packing.
        """
        from tensormill.training.packed import Packed

        return Packed(self, field, length, separator)

    def unpadded(self) -> Self:
        """A view that pads nothing. A DataLoader's `collate_fn` gets rows as `dataset[i]` gives them."""
        view = self._view(self._selection, self.schema)
        view._pads = False
        return view

    def statistics(
        self, columns: Sequence[str] | None = None, *, axes: Mapping[str, int | None] | None = None, client: Any = None
    ) -> dict[str, Statistics]:
        """Of these rows alone, so call it on the training split. Runs on `client`, or on Dask's default scheduler.

        `axes` gives arrays another axis for their channels, counted within one row, or None for no channels.
        """
        masks = [name for name in self.info.get("masks", {}).values() if self._fields[name].is_array]
        names = [name for name in self.schema if name not in masks] if columns is None else self._schema_of(columns)
        self._schema_of(list(axes or ()))
        return statistics(self, [layout_of(self, name, axes) for name in names], client)

    def batches(
        self,
        batch_size: int,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        *,
        step: int = 0,
        epochs: int | None = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        prefetch: int = 2,
        pad_value: float | Mapping[str, float] = 0,
    ) -> Iterator[dict[str, Any]]:
        """This rank's share of each batch, from `step` to the end of `epochs`, with ragged arrays padded.

        `batch_size` counts all ranks, so a step holds the same rows on any world size. `pad_value` is one number,
        or one for each of some fields.
        """
        order = batches.Order(len(self), batch_size, seed, rank, world_size, shuffle, drop_last)
        if not self._pads and pad_value != 0:
            raise Refused("an unpadded() view takes no pad_value. Leave out one of the two.")
        fills = collate.fills_of(self.schema, pad_value)

        def read(places: Indices) -> dict[str, Any]:
            batch = self._read(places)
            if not self._pads:
                return collate.plain_batch(batch)
            return collate.padded_batch(batch, self.schema, self._optional(), fills)

        return batches.read_ahead(read, order.steps(step, epochs), prefetch)

    def chunks(self) -> Iterator[Self]:
        """The rows in order, as at least one view, each small enough to read whole.

        Each keeps what it maps and decodes to itself, so a pass over them needs little memory.
        """
        size = min(_CHUNK_ROWS, rows_within(_CHUNK_BYTES, self._stored_with, self.schema))
        rows = self._selection.rows
        for start in range(0, len(rows) or 1, size):
            yield copy.copy(self._view(Selection(rows[start : start + size]), self.schema))

    def table(self, columns: Sequence[str] | None = None) -> Any:
        """An Arrow table of the columns. Arrays are left out unless they are named, and then become lists."""
        names = [name for name, field in self.schema.items() if not field.is_array] if columns is None else columns
        return pa.concat_tables(chunk._table() for chunk in self.pick(names).chunks())

    def to_dask(self) -> dict[str, Any]:
        """A lazy Dask array for each field. A ragged array becomes [rows] of objects."""
        return {name: convert.lazy_array(self.pick([name]), name) for name in self.schema}

    def _read(self, places: Indices) -> dict[str, Any]:
        return self._gather(self._selection.at(places), list(self.schema))

    def _table(self) -> Any:
        batch = self._read(np.arange(len(self)))
        return pa.table({name: _to_arrow(batch[name], field) for name, field in self.schema.items()})

    def _view(self, selection: Selection, schema: dict[str, Field]) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), _selection=selection, schema=schema)
        return view

    def _schema_of(self, columns: Sequence[str]) -> dict[str, Field]:
        names = [columns] if isinstance(columns, str) else list(columns)
        for name in names:
            if name not in self._fields:
                raise Refused(f'{self.stored.folder.parent}: no column "{name}"; {nearest(str(name), self._fields)}')
        return {name: self._fields[name] for name in names}


def python_rows(batch: Mapping[str, Any], schema: Schema, count: int) -> list[dict[str, Any]]:
    """Python's own values for columns, and None for a null."""
    columns = [(name, batch[name] if field.is_array else _python(batch[name], field)) for name, field in schema.items()]
    return [{name: values[place] for name, values in columns} for place in range(count)]


def _python(values: Any, field: Field) -> Any:
    if values.dtype.kind != "M":
        return values.tolist()
    column = _to_arrow(values, field)
    return python_values(column) if "[ns" in field.dtype else list(map(_python_time, column, values))


def _python_time(scalar: Any, value: np.datetime64) -> Any:
    """A date or datetime with its zone. One that is beyond a datetime's years stays a numpy.datetime64."""
    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        return value


def _to_arrow(values: Any, field: Field) -> Any:
    return convert.nested_lists(values, field) if field.is_array else pa.array(values, arrow_type(field.dtype))
