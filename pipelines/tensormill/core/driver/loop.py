"""The build loop: keep the workers fed, and deal with each receipt, death and outage."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from tensormill.core.contract.events import ItemFailed, Notice, Progress
from tensormill.core.driver.session import Session
from tensormill.core.driver.task_queue import Backlog
from tensormill.core.driver.totals import Tally
from tensormill.core.planning.listing import Verdict
from tensormill.core.planning.plan import Plan
from tensormill.core.worker.messages import SETUP_SPAN, Failure, Job, Receipt, Task
from tensormill.core.worker.pipeline_cache import tear_down
from tensormill.core.worker.task import run_task
from tensormill.dataset.ledger import FAILED
from tensormill.errors import Unfinished
from tensormill_cluster.execution.executor import LOST, TIMEOUT, WAVE_TASKS, Death, Workload

_STRIKES = {TIMEOUT: 1, LOST: 5}
"""Deaths that fail an item; two for other kinds, since the first may have been a leak of earlier items."""

_UNBLAMED_DEATHS = 8
_TEARDOWN_S = 120


class FailureStreak(Unfinished):
    """So many items in a row failed alike that the fault is unlikely to be theirs."""

    def __init__(self, count: int, last: Failure) -> None:
        super().__init__(
            f'{count} items in a row failed with {last.kind}, so none is recorded as failed. "{last.key}": '
            f"{last.reason}\nMend the cause, or add --max-failures-in-a-row 0 if those items really are bad."
        )
        self.kind = last.kind


class Loop:
    def __init__(self, session: Session, stage: str, job: Job, plan: Plan, tally: Tally, outage_retries: int) -> None:
        self._session, self._stage, self._job, self._tally = session, stage, job, tally
        self._total, self._outage_retries = plan.to_compute, outage_retries
        workload = Workload(stage, partial(run_task, job=job), job.timeout_s, job.most_workers)
        self._executor = session.executor(workload, max(1, plan.to_compute))
        self._backlog = Backlog(plan)
        self._strikes: Counter[tuple[int, str]] = Counter()
        self._unexpected: dict[int, str] = {}  # kinds of failure, by position
        self._outages: Counter[int] = Counter()
        self._paused_until = 0.0
        self._done = self._failed = 0

    def run(self, on_tick: Callable[[], None]) -> None:
        started, patience_s = time.monotonic(), 1  # an item that is still running may hold its worker's GIL
        try:
            while True:
                elapsed_s = time.monotonic() - started
                seconds = dict(self._tally.seconds)
                self._session.emit(
                    Progress(self._stage, self._done, self._total, elapsed_s, "items", self._failed, seconds)
                )
                if not self._backlog and not self._executor:
                    break
                self._feed()
                for task, result in self._executor.collect(1.0):
                    self._settle(task, result)
                on_tick()
            patience_s = _TEARDOWN_S
        finally:
            self._executor.close(partial(tear_down, self._job.id), patience_s)

    def _feed(self) -> None:
        """Keep one task waiting behind each running one, so that no worker waits for the driver."""
        if time.monotonic() < self._paused_until:
            return
        schema, slots = self._tally.schema, self._executor.slots
        room = (1 if schema is None else slots if self._backlog.item_s is None else 2 * slots) - len(self._executor)
        while room > 0 and self._backlog:
            wave = [self._backlog.take(schema, slots) for _ in range(min(room, WAVE_TASKS)) if self._backlog]
            self._executor.submit(wave)
            room -= len(wave)

    def _settle(self, task: Task, result: Receipt | Death | OSError) -> None:
        if isinstance(result, Death):
            self._blame(task, result)
            return
        if isinstance(result, OSError):
            result = Receipt(outage=f"a worker cannot use {self._job.folder}: {result}")
        self._count(task, result)
        self._backlog.learn(result)
        self._backlog.give_back(task.start + result.done, task.stop)
        if result.outage:
            self._wait_out(task.start + result.done, result.outage, lasting=result.lasting)

    def _count(self, task: Task, receipt: Receipt) -> None:
        self._tally.add(task, receipt)
        self._done += receipt.computed
        self._failed += len(receipt.failures)
        self._refuse_streak([failure for failure in receipt.failures if failure.unexpected])
        for failure in receipt.failures:
            self._session.emit(ItemFailed(self._stage, failure.key, failure.reason))

    def _refuse_streak(self, failures: list[Failure]) -> None:
        """A row is by item order, so it does not depend on how items fell into tasks."""
        limit = self._job.max_failures_in_a_row
        self._unexpected.update((failure.position, failure.kind) for failure in failures if limit)
        for failure in failures if limit else ():
            low = high = failure.position
            while self._unexpected.get(low - 1) == failure.kind:
                low -= 1
            while self._unexpected.get(high + 1) == failure.kind:
                high += 1
            if high - low + 1 >= limit:
                raise FailureStreak(limit, failure)

    def _wait_out(self, position: int, outage: str, *, lasting: bool = False) -> None:
        """The first open position is always tried first, so its count is the number of rounds."""
        self._outages[position] += 1
        if lasting or self._outages[position] > self._outage_retries:
            raise Unfinished(f"{outage}\nNo item was failed for this. Mend it and run the same command to resume.")
        if time.monotonic() >= self._paused_until:
            pause_s = min(60, 2 ** (self._outages[position] - 1))
            self._paused_until = time.monotonic() + pause_s
            self._session.emit(Notice(f"{outage}; trying again in {pause_s} s", warning=True))

    def _blame(self, task: Task, death: Death) -> None:
        if death.span is None or death.span == SETUP_SPAN:
            self._backlog.give_back(task.start, task.stop)
            if death.kind == LOST:
                return
            self._strikes[task.start, "unblamed"] += 1
            if death.span == SETUP_SPAN:
                self._wait_out(task.start, f"setting the pipeline up {death.reason}")
            elif self._strikes[task.start, "unblamed"] >= _UNBLAMED_DEATHS:
                raise Unfinished(f"Writing a part {death.reason}, again and again.")
            return
        first, last = death.span
        self._backlog.suspects.update(range(first, last))
        if last == first + 1:
            self._strikes[first, death.kind] += 1
            if self._strikes[first, death.kind] >= _STRIKES.get(death.kind, 2):
                self._backlog.verdicts[first] = Verdict(FAILED, death.kind, death.reason, death.stack)
        # The suspect goes first in a task of its own, so that the work before it is not lost again.
        self._backlog.give_back(first, task.stop)
        self._backlog.give_back(task.start, first)
