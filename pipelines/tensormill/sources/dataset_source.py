"""The rows of another dataset as items. Each of its parts is a block."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tensormill
from tensormill.core.changes.input_files import is_own_output
from tensormill.core.changes.recipe import hash_of
from tensormill.core.contract.source import Block, Source, Values, listed_items
from tensormill.dataset.parts import Part, arrays_path
from tensormill.dataset.schema import GROUP_COLUMN, ITEM_COLUMN, arrow_type
from tensormill.dataset.sequence import spans
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Outage, Refused, nearest
from tensormill.sources import content_hash
from tensormill.sources.open_block import held
from tensormill.sources.values import as_rows, stored_names, to_store
from tensormill.store.bucket_path import path_of
from tensormill.store.contract import Store, inspect_in
from tensormill.training import collate, splits
from tensormill.training.dataset import Dataset, python_rows
from tensormill.training.join import MADE_FROM, rows_id
from tensormill.training.selection import Selection


@dataclass(frozen=True)
class DatasetSource(Source):
    """The dataset is opened once, on the driver, so a build reads one version of it even if another is committed."""

    out_dir: str
    fields: tuple[str, ...] | None = None
    kept: tuple[str, ...] = ()

    @cached_property
    def dataset(self) -> Dataset:
        whole = tensormill.open_dataset(path_of(self.out_dir).expanduser())
        for flag, name in [*(("--fields", one) for one in self.fields or ()), *(("--keep", one) for one in self.kept)]:
            if name not in whole.schema and name != ITEM_COLUMN:
                raise Refused(f'{self.out_dir}: no column "{name}" for {flag}; {nearest(name, whole.schema)}')
        return whole.pick(list(dict.fromkeys([*(whole.schema if self.fields is None else self.fields), *self.kept])))

    @property
    def numbers_repeats(self) -> bool:
        """Only an item that is itself named like another's later row, KEY[1], repeats a key."""
        return True

    def settings(self) -> Mapping[str, Any]:
        return {"dataset": self.out_dir, "fields": self.fields}

    def requiring(self, names: Sequence[str]) -> Self:
        return replace(self, kept=tuple(names))

    def identity(self) -> Any:
        dataset = self.dataset
        reading = None if _reads_as_stored(dataset) else dataset.info
        dtypes = {name: field.dtype for name, field in dataset.schema.items()}
        return ["dataset", dtypes, splits.group_column(dataset), dataset.stored.info.get("numbered_keys"), reading]

    def info(self) -> Mapping[str, Any]:
        return {MADE_FROM: rows_id(self.dataset)}

    def blocks(self) -> Iterator[Block]:
        stored = self.dataset.stored
        if is_own_output(str(stored.store)):
            raise Refused(
                f"--dataset {self.out_dir} is also the --out-dir. Build into another folder, and join the two."
            )
        combined = [stage.stamp for stage in stored.manifest.combined.values()]
        # Rows that are cut anew as they are read, as in a mixed dataset of episodes, do not line up with the parts.
        for start, stop in stored.ranges() if len(self.dataset) == len(stored) else [(0, len(self.dataset))]:
            parts = [part for _, part in _parts_of(self.dataset, start, stop)]
            stamp = hash_of([combined, [[one.checksum for one in part.files.values()] for part in parts]])
            size = sum(one.size for part in parts for one in part.files.values())
            yield Block(parts[0].name if parts else "", stamp, (start, stop), size)

    def list(self, block: Block) -> Iterator[pa.Table]:
        last_key, last_number = None, 0
        for chunk in _between(self._checked(block), *block.where).chunks():
            keys = chunk.table([ITEM_COLUMN])[ITEM_COLUMN].combine_chunks()
            if not len(keys):
                continue
            numbers = _numbers_within_items(keys, last_number + 1 if keys[0].as_py() == last_key else 0)
            last_key, last_number = keys[-1].as_py(), int(numbers[-1])
            suffixes = pc.binary_join_element_wise("[", pa.array(numbers, mask=numbers == 0).cast(pa.string()), "]", "")
            keys = pc.binary_join_element_wise(keys, suffixes.fill_null(""), "")
            yield listed_items(keys, _versions(chunk))

    def read(self, block: Block, start: int, listed: pa.Table) -> Values:
        first = block.where[0] + start
        try:
            return _DatasetValues(_between(self._checked(block), first, first + len(listed)))
        except (Refused, OSError) as error:
            raise Outage(str(error), lasting=isinstance(error, Refused)) from error

    def place(self, block: Block, index: int) -> str:
        return f"{self.out_dir}, row {block.where[0] + index}"

    def _checked(self, block: Block) -> Dataset:
        """A copy of the dataset for reading one block, whose files have passed their checksums."""

        def check() -> Dataset:
            for store, part in _parts_of(self.dataset, *block.where):
                self._require_intact(store, part)
            return copy.copy(self.dataset)

        return held((self, block, self.dataset.stored.manifest.finished_at), check)

    def _require_intact(self, store: Store, part: Part) -> None:
        """Arrays are spared if none is read."""
        reads_arrays = not _reads_as_stored(self.dataset) or any(one.is_array for one in self.dataset.schema.values())
        for path, stored in part.files.items():
            is_read = reads_arrays or not path.startswith(arrays_path(part.name))
            if is_read and not (store.stat(path) and inspect_in(store, path) == stored):
                raise Refused(
                    f"{store}/{path} is missing or does not match its checksum. Run tensormill verify --repair on "
                    f"{self.out_dir}, and build that dataset again first."
                )


class _DatasetValues:
    """Everything is read at once, so that a fault of the storage is never taken for one of the function."""

    def __init__(self, rows: Dataset) -> None:
        self._rows, self._read, self._groups = rows, _gathered(rows), splits.groups_of(rows)

    def each(self) -> list[dict[str, Any]]:
        return python_rows(self._read, self._rows.schema, len(self._rows))

    def batch(self) -> dict[str, Any]:
        return collate.plain_batch(self._read)

    def fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        """The values are copied, since the function may change those that it is given."""
        found = {}
        for name, new in stored_names(tuple(self._rows.schema if names is None else names)).items():
            field, values = self._rows.schema[name], copy.deepcopy(self._read[name])
            found[new] = values if field.is_array else to_store(pa.array(values, arrow_type(field.dtype)), by_row)
        found[GROUP_COLUMN] = to_store(self._groups, by_row)
        return as_rows(found, len(self._rows)) if by_row else found


def _reads_as_stored(dataset: Dataset) -> bool:
    """A pipeline's own class may instead make its rows from any stored field, and from the info."""
    return type(dataset)._gather is Dataset._gather


def _between(dataset: Dataset, start: int, stop: int) -> Dataset:
    return dataset._view(Selection(range(start, stop)), dataset.schema)


def _gathered(rows: Dataset) -> dict[str, Any]:
    return rows._read(np.arange(len(rows)))


def _parts_of(dataset: Dataset, start: int, stop: int) -> Iterator[tuple[Store, Part]]:
    """The parts that hold these rows, with those of combining stages."""
    stored: StoredDataset = dataset.stored
    start, stop = (start, stop) if len(dataset) == len(stored) else (0, len(stored))
    for parts in dict.fromkeys([stored.main, *map(stored.sequence, stored.all_fields)]):
        for index, _, _ in spans(parts.starts, start, stop):
            yield parts.store, parts.parts[index]


def _numbers_within_items(keys: pa.Array, first: int) -> Any:
    """[rows]: each row's number among those of its item, where the first row has the number `first`."""
    places = np.arange(len(keys))
    begins = np.append(True, pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False))
    starts = np.maximum.accumulate(np.where(begins, places, 0))
    return places - starts + np.where(starts == 0, first, 0)


def _versions(rows: Dataset) -> Any:
    """A row's group counts too, since it is stored with what is made from the row."""
    hashes = {GROUP_COLUMN: content_hash.of_column(splits.groups_of(rows))}
    for name, values in _gathered(rows).items():
        field = rows.schema[name]
        if field.is_array:
            hashes[name] = content_hash.of_arrays(values, field.dtype)
        else:
            hashes[name] = content_hash.of_column(pa.array(values, arrow_type(field.dtype)))
    return content_hash.of_fields(hashes, len(rows))
