"""What passes between the driver and a worker."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tensormill.core.changes.user_code import Parcel
from tensormill.core.planning.listing import Verdict
from tensormill.dataset.ledger import Header
from tensormill.dataset.parts import Part
from tensormill.dataset.schema import Field
from tensormill.dataset.stored import StoredDataset

SETUP_SPAN = (-2, -2)
"""What a breadcrumb names while the pipeline is being set up."""


@dataclass(frozen=True)
class Job:
    """What every task of one run shares. `stale` and `fresh_fields` are by the id of an older recipe."""

    id: str
    folder: Path
    run: int
    pipeline: Parcel
    recipe: str
    stale: dict[str, frozenset[str]]
    fresh_fields: dict[str, list[str]]
    stages: frozenset[str]
    earlier: StoredDataset | None
    timeout_s: float | None
    most_workers: int | None
    max_failures_in_a_row: int


@dataclass(frozen=True)
class Task:
    """A contiguous run of items from `start`. A worker stops when `budget_s` is spent and leaves the rest.

    The lists and arrays have an entry for each item. `verdicts` and `suspects` are by position.
    """

    start: int
    keys: list[str]
    packed: list[bytes]
    versions: NDArray[np.uint64]
    stamps: NDArray[np.uint64]
    actions: NDArray[np.uint8]
    source_parts: NDArray[np.int64]  # keys of `sources`
    source_entries: NDArray[np.int64]  # places in that part's ledger
    sources: dict[int, Header]
    verdicts: dict[int, Verdict]
    suspects: frozenset[int]  # were running when a worker died, so each is a batch of its own
    schema: dict[str, Field] | None
    budget_s: float
    item_s: float | None  # how long an item has been taking

    @property
    def stop(self) -> int:
        return self.start + len(self.keys)


@dataclass(frozen=True)
class Failure:
    """An unexpected failure counts towards stopping the build."""

    position: int
    key: str
    kind: str
    reason: str
    unexpected: bool


@dataclass(frozen=True)
class Receipt:
    """A task's first `done` items are in `part`. The counts and `work_s` are of those it computed."""

    done: int = 0
    part: Part | None = None
    schema: dict[str, Field] | None = None
    built: int = 0
    skipped: int = 0
    failures: list[Failure] = field(default_factory=list)
    work_s: float = 0.0
    nbytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    outage: str | None = None
    lasting: bool = False  # of the outage

    @property
    def computed(self) -> int:
        return self.built + self.skipped + len(self.failures)
