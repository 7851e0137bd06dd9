"""What passes between the driver and a worker."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.core.changes.user_code import Parcel
from tensormill.core.contract.source import Block, Source
from tensormill.dataset.ledger import Header, Outcome
from tensormill.dataset.manifest import Recipes
from tensormill.dataset.schema import Field
from tensormill.dataset.stored import StoredDataset
from tensormill.export.per_item import Prepared
from tensormill.store.contract import Store

SETUP_SPAN, EXPORT_SPAN = (-2, -2), (-3, -3)
"""The spans that a task names to its `Watch` while it sets the pipeline up, and while it writes exported files."""

SETUP_S = 600.0
"""The least time that a worker gets to set a pipeline up."""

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
    recipes: Recipes  # for the headers of ledgers
    earlier: StoredDataset | None
    source: Source | None  # None if tasks carry their items whole
    declared: dict[str, Field] | None  # the pipeline's schema, if it gives one
    final: bool  # whether each task's signature is the whole dataset's, which may not widen
    tracks_all: bool  # whether all files that the pipeline opens are tracked, or only those in `user_code` blocks
    cwd: str  # the driver's
    known_files: frozenset[str]  # opening these, or anything below `output_paths`, is not tracked
    output_paths: tuple[str, ...]
    listed_files: frozenset[str]  # those that the items were listed from
    early_exports: Parcel | None  # per-item exports by name, the dataset's info, and the scratch folder
    batch_limit: int | None
    timeout_s: float | None
    most_workers: int | None
    max_failures_in_a_row: int


@dataclass(frozen=True)
class Task:
    """Neighbouring items, from position `start` on. The arrays have an entry for each item.

    A worker stops when `budget_s` is spent, and the driver gives the remaining items to another task.
    """

    start: int
    items: pa.Table  # as `listed_items` gives them
    blocks: list[tuple[Block, int, int]]  # the block of each run of items, the first one's index there, and how many
    actions: NDArray[np.uint8]
    old_parts: NDArray[np.int32]  # the key in `headers` of the part that holds the item's earlier entry
    old_entries: NDArray[np.int32]  # the place of that entry in the part's ledger
    headers: dict[int, Header]
    decided: dict[int, Outcome]  # by position: items whose outcome the driver already knows
    suspects: frozenset[int]  # positions that were running when a worker died, and so are run one at a time
    signature: str  # of the rows that are known so far, if the schema is inferred
    budget_s: float
    item_s: float | None  # how long an item has been taking
    export_early: bool

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def stop(self) -> int:
        return self.start + len(self)

    @property
    def keys(self) -> pa.Array:
        return self.items["key"].chunk(0)


@dataclass(frozen=True)
class Receipt:
    """A task's answer: its first `done` items are in the part that `header` describes.

    The counts leave out items that it only copied.
    """

    done: int = 0
    header: Header | None = None
    built: int = 0
    skipped: int = 0
    failures: dict[int, Outcome] = field(default_factory=dict)  # by position
    work_s: float = 0.0
    nbytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    prepared: dict[tuple[str, str], Prepared] = field(default_factory=dict)
    outage: str | None = None
    outage_is_lasting: bool = False

    @property
    def computed(self) -> int:
        return self.built + self.skipped + len(self.failures)
