"""The parts and counts that a build has so far."""

from collections import Counter
from dataclasses import dataclass, field, replace

from tensormill.core.worker.messages import Receipt, Task
from tensormill.dataset.ledger import Header
from tensormill.dataset.manifest import Counts
from tensormill.dataset.signatures import fold
from tensormill.export.per_item import Prepared


@dataclass
class Totals:
    """`parts` is by their first item's position. The fields after `signature` count this command's work alone."""

    parts: dict[int, Header]
    counts: Counts
    signature: str = ""  # the types of the rows so far, merged, which new tasks start from
    seconds: Counter[str] = field(default_factory=Counter)
    failed_kinds: Counter[str] = field(default_factory=Counter)
    nbytes: int = 0
    prepared: dict[tuple[str, str], Prepared] = field(default_factory=dict)

    @property
    def headers(self) -> list[Header]:
        return [self.parts[position] for position in sorted(self.parts)]

    @property
    def rows(self) -> int:
        return sum(header.part.rows for header in self.parts.values())

    def add(self, task: Task, receipt: Receipt) -> None:
        if receipt.header:
            self.parts[task.start] = receipt.header
            if receipt.header.signatures:
                self.signature = fold(filter(None, [self.signature, *receipt.header.signatures])).signature
        self.counts = replace(
            self.counts,
            built=self.counts.built + receipt.built,
            skipped=self.counts.skipped + receipt.skipped,
            failed=self.counts.failed + len(receipt.failures),
        )
        self.seconds.update(receipt.seconds)
        self.failed_kinds.update(outcome.kind or "" for outcome in receipt.failures.values())
        self.nbytes += receipt.nbytes
        self.prepared |= receipt.prepared
