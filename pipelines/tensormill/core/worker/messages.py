"""What passes between the driver and a worker."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.core.changes.user_code import Parcel
from tensormill.dataset.digest import Hashes
from tensormill.dataset.ledger import Header, Outcome
from tensormill.dataset.parts import Part
from tensormill.dataset.schema import Field
from tensormill.dataset.stored import StoredDataset
from tensormill.store.contract import Store

SETUP_SPAN = (-2, -2)
"""The span that a task names to its `Watch` while it sets the pipeline up."""

PART_BYTES = 96 << 20
"""A task ends once it holds this much in rows, which bounds a worker's memory."""


@dataclass(frozen=True)
class Run:
    """What every task of one run shares."""

    id: str
    number: int
    store: Store
    pipeline: Parcel
    recipe: str
    stages: frozenset[str]
    stale: dict[str, frozenset[str]]  # for each older recipe, the stages that must be computed again
    fresh_fields: dict[str, list[str]]  # for each older recipe, the fields that can be kept
    earlier: StoredDataset | None
    timeout_s: float | None
    most_workers: int | None
    max_failures_in_a_row: int


@dataclass(frozen=True)
class Task:
    """Neighbouring items, from position `start` on. The arrays have an entry for each item.

    A worker stops when `budget_s` is spent, and the driver gives the remaining items to another task.
    """

    start: int
    keys: pa.Array
    packed: pa.Array
    versions: Hashes
    stamps: Hashes
    actions: NDArray[np.uint8]
    old_parts: NDArray[np.int64]  # the key in `headers` of the part that holds the item's earlier entry
    old_entries: NDArray[np.int64]  # the place of that entry in the part's ledger
    headers: dict[int, Header]
    decided: dict[int, Outcome]  # by position: items whose outcome the driver already knows
    suspects: frozenset[int]  # positions that were running when a worker died, and so are run one at a time
    schema: dict[str, Field] | None
    budget_s: float
    item_s: float | None  # how long an item has been taking

    @property
    def stop(self) -> int:
        return self.start + len(self.keys)


@dataclass(frozen=True)
class Receipt:
    """A task's answer: its first `done` items are in `part`. The counts leave out items that it only copied."""

    done: int = 0
    part: Part | None = None
    schema: dict[str, Field] | None = None
    built: int = 0
    skipped: int = 0
    failures: dict[int, Outcome] = field(default_factory=dict)  # by position
    work_s: float = 0.0
    nbytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    outage: str | None = None
    outage_is_lasting: bool = False

    @property
    def computed(self) -> int:
        return self.built + self.skipped + len(self.failures)
