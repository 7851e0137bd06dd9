"""What a build says about itself. The terminal, the dashboard and notifications each listen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tensormill.dataset.ledger import Outcome
from tensormill.dataset.reasons import Reason
from tensormill.dataset.status import Summary


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class ClusterReady:
    """`tunnel` is the ssh command that a user on another machine needs for the two links."""

    workers: int
    dashboard: str | None
    build_page: str | None = None
    tunnel: str | None = None


@dataclass(frozen=True)
class Progress:
    """Of one stage or export, in this run. It comes at the start, at the end, and about once a second between."""

    stage: str
    done: int
    total: int
    elapsed_s: float
    unit: str = "items"
    failed: int = 0
    seconds: Mapping[str, float] = field(default_factory=dict)  # workers' time in each step

    @property
    def rate(self) -> float:
        return self.done / self.elapsed_s if self.elapsed_s else 0.0

    @property
    def eta_s(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None


@dataclass(frozen=True)
class ItemFailed:
    stage: str
    key: str
    outcome: Outcome


@dataclass(frozen=True)
class Finished:
    summary: Summary
    reasons: Sequence[Reason] = ()  # the commonest, of skipped and of failed items


@dataclass(frozen=True)
class Stopped:
    reason: str


Event: TypeAlias = Notice | ClusterReady | Progress | ItemFailed | Finished | Stopped
Listener: TypeAlias = Callable[[Event], None]
