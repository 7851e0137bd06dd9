"""The seam between a build and its inputs: the driver lists blocks, and workers list and read their items."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import msgspec
import numpy as np
import pyarrow as pa

from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import Outcome, key_hashes
from tensormill.dataset.schema import GROUP_COLUMN


@dataclass(frozen=True)
class Block:
    """Items that are listed and read together: a row group, a range of lines, an archive, or a dataset's part."""

    name: str  # for messages; no two blocks of a source have the same
    stamp: str  # cheap to get, and different whenever the block's items may be, as a file's size and mtime are
    where: Any  # whatever the source needs to find the block on a worker
    size: int = 0  # roughly its bytes, so that small blocks can be listed several to a task
    learned: str = ""  # what listing it found out for reading it, such as the types of a CSV file's columns


class Values(Protocol):
    """Neighbouring items of a block, as a source has read them."""

    def each(self) -> Sequence[Any]:
        """Each item's `Item.value`."""

    def batch(self) -> Mapping[str, Any]:
        """The same values a field at a time."""

    def fields(self, names: Sequence[str] | None, by_row: bool) -> Any:
        """See `Batch.source_fields`."""


class Source(Protocol):
    """Where a pipeline's items come from. A source is pickled for the workers with each task, so it is small.

    What `list` gives is kept in the dataset, so a block whose stamp is unchanged is never opened again.
    """

    lists_on_driver: ClassVar[bool] = False
    """Whether `list` is so cheap that the driver calls it at every build. Its tables then hold whole items."""

    @property
    def numbers_repeats(self) -> bool:
        """Whether items that repeat a key are all kept, as KEY, KEY#2, KEY#3 and so on. If not, they are refused."""
        return False

    def settings(self) -> Mapping[str, Any]:
        """The settings of the map pipeline that choose this source."""
        return {}

    def requiring(self, names: Sequence[str]) -> Self:
        """This source, but refusing inputs that are known to lack one of these fields."""
        return self

    def identity(self) -> Any:
        """JSON of every setting that `list` depends on, beside the block."""
        return None

    def info(self) -> Mapping[str, Any]:
        """JSON to add to the manifest's info."""
        return {}

    def blocks(self) -> Iterable[Block]:
        """Every block, in the dataset's order. This runs on the driver, and raises `Refused` for bad settings."""

    def checksum(self, block: Block) -> str | None:
        """A hash of all that `list` would read, if that is much cheaper than listing. It spares a touched block."""
        return None

    def list(self, block: Block) -> Iterable[pa.Table]:
        """The block's items, as tables from `listed_items` of about 100,000 at most. It may raise `Refused`."""

    def read(self, block: Block, start: int, listed: pa.Table) -> Values:
        """Read the items from the block's `start`-th on, whose keys and `packed` values are in `listed`.

        This raises an `Outage` if the block is no longer the one that was listed.
        """

    def place(self, block: Block, index: int) -> str:
        """Where a block's item lies, for a message."""
        return f"{block.name}, item {index + 1}"


LEARNED_KEY = b"learned"

HIDDEN_FIELDS = (GROUP_COLUMN,)
"""Fields with reserved names that sources add to rows."""


def listed_items(
    keys: pa.Array,
    versions: Hashes,
    *,
    stamps: Hashes | None = None,
    packed: pa.Array | None = None,
    decided: Mapping[int, Outcome] | None = None,
    learned: str = "",
) -> pa.Table:
    """Some of a block's items. An item is computed again when its version, the hash of its value, changes.

    `packed` has bytes for each item that `read` gets back, such as an offset. `decided` gives the outcome of each
    item that cannot be read, such as a broken line, by its index. `learned` becomes `Block.learned`.
    """
    which = np.zeros(len(keys), np.int32)
    which[list(decided or ())] = np.arange(len(decided or ())) + 1
    outcomes = pa.array([None, *map(msgspec.json.encode, (decided or {}).values())], pa.binary())
    columns = {
        "key": keys.cast(pa.string()),
        "key_hash": key_hashes(keys),
        "version": pa.array(versions, pa.uint64()),
        "stamp": np.zeros(len(keys), np.uint64) if stamps is None else stamps,
        "packed": pa.nulls(len(keys), pa.large_binary()) if packed is None else packed.cast(pa.large_binary()),
        "decided": outcomes.take(which),
    }
    return pa.table(columns, metadata={LEARNED_KEY: learned})
