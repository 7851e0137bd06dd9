"""The build loop: keep the workers fed, and deal with each receipt, death and outage."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from tensormill.core.contract.events import ItemFailed, Notice, Progress
from tensormill.core.driver.session import Session
from tensormill.core.driver.task_queue import TaskQueue
from tensormill.core.driver.totals import Totals
from tensormill.core.planning.plan import Plan
from tensormill.core.worker.messages import SETUP_SPAN, Receipt, Run, Task
from tensormill.core.worker.pipeline_cache import tear_down
from tensormill.core.worker.task import run_task
from tensormill.dataset.ledger import FAILED, Outcome
from tensormill.errors import Unfinished
from tensormill_cluster.execution.executor import LOST, TIMEOUT, WAVE_TASKS, Death, Workload

_TRIES = {TIMEOUT: 1, LOST: 5}
"""How many deaths of each kind fail an item. Other kinds take two, since earlier items may have leaked memory."""

_UNBLAMED_DEATHS = 8
_TEARDOWN_S = 120


class FailureStreak(Unfinished):
    """So many consecutive items failed in the same way that the fault is unlikely to be theirs."""

    def __init__(self, count: int, key: str, last: Outcome) -> None:
        super().__init__(
            f'{count} items in a row failed with {last.kind}, so none is recorded as failed. "{key}": '
            f"{last.reason}\nMend the cause, or add --max-failures-in-a-row 0 if those items really are bad."
        )
        self.kind = last.kind or ""


class Loop:
    """Carries out a plan: cuts it into tasks, submits them, and adds their receipts to `totals`.

    At every moment each item that the plan does not leave alone is in exactly one of three places: the queue, a
    submitted task, or a part in `totals`. Whatever a task did not finish goes back to the queue, be it for lack of
    time, an outage or the death of its worker. So when `run` returns, the parts cover every item once.
    """

    def __init__(self, session: Session, stage: str, run: Run, plan: Plan, totals: Totals, outage_retries: int) -> None:
        self._session, self._stage, self._run, self._totals = session, stage, run, totals
        self._total, self._outage_retries = plan.to_compute, outage_retries
        workload = Workload(stage, partial(run_task, run=run), run.timeout_s, run.most_workers)
        self._executor = session.executor(workload, max(1, plan.to_compute))
        self._queue = TaskQueue(plan)
        self._deaths: Counter[tuple[int, str]] = Counter()  # by position and kind
        self._unexpected: dict[int, str | None] = {}  # the kind of each unexpected failure, by position
        self._outages: Counter[int] = Counter()
        self._paused_until = 0.0
        self._done = self._failed = 0

    def run(self, on_tick: Callable[[], None]) -> None:
        started, patience_s = time.monotonic(), 1  # An item that is still running may hold its worker's GIL.
        try:
            while True:
                elapsed_s, seconds = time.monotonic() - started, dict(self._totals.seconds)
                self._session.emit(
                    Progress(self._stage, self._done, self._total, elapsed_s, failed=self._failed, seconds=seconds)
                )
                if not self._queue and not self._executor:
                    break
                self._submit()
                for task, result in self._executor.collect(1.0):
                    self._on_death(task, result) if isinstance(result, Death) else self._on_receipt(task, result)
                on_tick()
            patience_s = _TEARDOWN_S
        finally:
            self._executor.close(partial(tear_down, self._run.id), patience_s)

    def _submit(self) -> None:
        """Keep one task waiting behind each running one, so that no worker waits for the driver."""
        if time.monotonic() < self._paused_until:
            return
        schema, slots = self._totals.schema, self._executor.slots
        room = (1 if schema is None else slots if self._queue.item_s is None else 2 * slots) - len(self._executor)
        while room > 0 and self._queue:
            wave = [self._queue.take(schema, slots) for _ in range(min(room, WAVE_TASKS)) if self._queue]
            self._executor.submit(wave)
            room -= len(wave)

    def _on_receipt(self, task: Task, receipt: Receipt | OSError) -> None:
        if isinstance(receipt, OSError):
            receipt = Receipt(outage=f"a worker cannot use {self._run.store}: {receipt}")
        self._totals.add(task, receipt)
        self._done += receipt.computed
        self._failed += len(receipt.failures)
        self._stop_on_streak(task, receipt.failures)
        for position, outcome in receipt.failures.items():
            self._session.emit(ItemFailed(self._stage, task.keys[position - task.start].as_py(), outcome))
        self._queue.learn(receipt)
        self._queue.give_back(task.start + receipt.done, task.stop)
        if receipt.outage:
            self._wait_out(task.start + receipt.done, receipt.outage, lasting=receipt.outage_is_lasting)

    def _stop_on_streak(self, task: Task, failures: dict[int, Outcome]) -> None:
        """Stop the build after too many consecutive failures.

        Consecutive means in item order, so task sizes do not matter.
        """
        limit = self._run.max_failures_in_a_row
        unexpected = {position: outcome for position, outcome in failures.items() if limit and outcome.unexpected}
        self._unexpected.update((position, outcome.kind) for position, outcome in unexpected.items())
        for position, outcome in unexpected.items():
            low = high = position
            while self._unexpected.get(low - 1) == outcome.kind:
                low -= 1
            while self._unexpected.get(high + 1) == outcome.kind:
                high += 1
            if high - low + 1 >= limit:
                raise FailureStreak(limit, task.keys[position - task.start].as_py(), outcome)

    def _wait_out(self, position: int, outage: str, *, lasting: bool = False) -> None:
        """Pause for longer after each outage, and then give up.

        Outages are counted by position. The first unfinished item is always tried first, so its count is the number
        of rounds, however many workers met the same outage.
        """
        self._outages[position] += 1
        if lasting or self._outages[position] > self._outage_retries:
            raise Unfinished(f"{outage}\nNo item was failed for this. Mend it and run the same command to resume.")
        if time.monotonic() >= self._paused_until:
            pause_s = min(60, 2 ** (self._outages[position] - 1))
            self._paused_until = time.monotonic() + pause_s
            self._session.emit(Notice(f"{outage}; trying again in {pause_s} s", warning=True))

    def _on_death(self, task: Task, death: Death) -> None:
        """Queue the task's items again, and narrow down which of them ended the worker."""
        if death.span is None or death.span == SETUP_SPAN:
            self._queue.give_back(task.start, task.stop)
            if death.kind == LOST:
                return
            self._deaths[task.start, "unblamed"] += 1
            if death.span == SETUP_SPAN:
                self._wait_out(task.start, f"setting the pipeline up {death.reason}")
            elif self._deaths[task.start, "unblamed"] >= _UNBLAMED_DEATHS:
                raise Unfinished(f"Writing a part {death.reason}, again and again.")
            return
        first, last = death.span
        self._queue.suspects.update(range(first, last))
        if last == first + 1:
            self._deaths[first, death.kind] += 1
            if self._deaths[first, death.kind] >= _TRIES.get(death.kind, 2):
                self._queue.decided[first] = Outcome(FAILED, death.kind, death.reason, death.stack, unexpected=True)
        # The suspect goes first in a task of its own, so that the work before it is not lost again.
        self._queue.give_back(first, task.stop)
        self._queue.give_back(task.start, first)
