"""The parts and counts that a build has so far."""

from collections import Counter
from dataclasses import dataclass, field, replace

from tensormill.core.worker.messages import Receipt, Task
from tensormill.dataset.manifest import Counts
from tensormill.dataset.parts import Part
from tensormill.dataset.schema import Field


@dataclass
class Totals:
    """`parts` is by their first item's position. The fields after `schema` count this run alone."""

    parts: dict[int, Part]
    counts: Counts
    schema: dict[str, Field] | None
    seconds: Counter[str] = field(default_factory=Counter)
    failed_kinds: Counter[str] = field(default_factory=Counter)
    nbytes: int = 0

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    def add(self, task: Task, receipt: Receipt) -> None:
        if receipt.part:
            self.parts[task.start] = receipt.part
            self.schema = self.schema or receipt.schema
        self.counts = replace(
            self.counts,
            built=self.counts.built + receipt.built,
            skipped=self.counts.skipped + receipt.skipped,
            failed=self.counts.failed + len(receipt.failures),
        )
        self.seconds.update(receipt.seconds)
        self.failed_kinds.update(outcome.kind or "" for outcome in receipt.failures.values())
        self.nbytes += receipt.nbytes
