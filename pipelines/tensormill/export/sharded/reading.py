"""Read some rows of an opened dataset in small pieces, each row with a key that stays the same from build to build."""

import bisect
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from tensormill.dataset.rows import Rows
from tensormill.dataset.schema import ITEM_COLUMN, arrow_type
from tensormill.training.convert import as_ragged
from tensormill.training.dataset import Dataset
from tensormill.training.gather import rows_within
from tensormill.training.selection import Selection

PIECE_BYTES, _PIECE_ROWS = 16 << 20, 1 << 16
_LONGEST_KEY = 120


@dataclass(frozen=True)
class Piece:
    """Rows, with the key of each one's item and its number among that item's rows."""

    rows: Rows
    items: pa.Array
    numbers: NDArray[np.int64]

    def keys(self) -> list[str]:
        """ITEM_NUMBER, with the item's key escaped as in a URL. So are its dots, since a dot ends a sample's key."""
        items = self.items.to_pylist()
        escaped = {item: quote(item, safe="").replace(".", "%2E") for item in set(items)}
        for item, text in escaped.items():
            if len(text) > _LONGEST_KEY:
                escaped[item] = f"{text[: _LONGEST_KEY - 32]}{xxhash.xxh3_128_hexdigest(item.encode())}"
        return [f"{escaped[item]}_{number}" for item, number in zip(items, self.numbers.tolist(), strict=True)]


def rows_a_piece(dataset: Dataset) -> int:
    return min(_PIECE_ROWS, rows_within(PIECE_BYTES, dataset._stored_with, dataset.schema))


def pieces(dataset: Dataset, selection: Selection) -> Iterator[Piece]:
    """The selected rows in order. `dataset` is a whole dataset, not a view of some of its rows."""
    wanted, step = selection.at(np.arange(len(selection))), rows_a_piece(dataset)
    for some in np.split(wanted, np.flatnonzero(np.diff(wanted // step)) + 1):
        start, stop = int(some[0]), int(some[-1]) + 1
        own = copy.copy(dataset)  # What it maps and decodes is freed with it.
        items = _read(own, np.arange(start, stop), [ITEM_COLUMN]).columns[ITEM_COLUMN]
        numbers = _numbers_in_items(items, _rows_before_in_item(own, start))
        yield Piece(_read(own, some, list(dataset.schema)), items.take(some - start), numbers[some - start])


def _read(dataset: Dataset, wanted: NDArray[np.int64], names: list[str]) -> Rows:
    if type(dataset)._gather is Dataset._gather:  # The rows are as stored, so they need not become Python values.
        rows = dataset.stored.read(int(wanted[0]), int(wanted[-1]) + 1, names)
        return rows if rows.count == len(wanted) else rows.take(wanted - wanted[0])
    batch, fields = dataset._gather(wanted, names), dataset.pick(names).schema
    columns = {name: pa.array(batch[name], arrow_type(one.dtype)) for name, one in fields.items() if not one.is_array}
    arrays = {name: as_ragged(batch[name], one) for name, one in fields.items() if one.is_array}
    return Rows(len(wanted), columns, arrays)


def _rows_before_in_item(dataset: Dataset, row: int) -> int:
    """An item's rows are neighbours, so its first one is found by doubling steps backwards and then halving them."""

    def item_at(back: int) -> Any:
        return _read(dataset, np.array([row - back]), [ITEM_COLUMN]).columns[ITEM_COLUMN][0].as_py()

    item, far = item_at(0), 1
    while far <= row and item_at(far) == item:
        far *= 2
    return bisect.bisect_left(range(min(far, row + 1)), True, far // 2, key=lambda back: item_at(back) != item) - 1


def _numbers_in_items(items: pa.Array, first: int) -> NDArray[np.int64]:
    places = np.arange(len(items))
    begins = np.append(True, pc.not_equal(items[1:], items[:-1]).to_numpy(zero_copy_only=False))
    starts = np.maximum.accumulate(np.where(begins, places, 0))
    return np.asarray(places - starts + np.where(starts == 0, first, 0))
