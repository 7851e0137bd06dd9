"""The build loop: keep the workers fed, and deal with each receipt, death and outage."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from tensormill.core.contract.events import ItemFailed, Notice, Progress
from tensormill.core.driver.session import Session
from tensormill.core.driver.task_queue import TaskQueue
from tensormill.core.driver.totals import Totals
from tensormill.core.planning.matching import COPY
from tensormill.core.planning.plan import Plan
from tensormill.core.planning.target import Target
from tensormill.core.worker.messages import EXPORT_SPAN, SETUP_SPAN, Receipt, Run, Task
from tensormill.core.worker.pipeline_cache import tear_down
from tensormill.core.worker.task import run_task
from tensormill.dataset.ledger import FAILED, MISFIT, Outcome
from tensormill.errors import Unfinished
from tensormill_cluster.execution.executor import LOST, TIMEOUT, WAVE_TASKS, Death, Workload

_TRIES = {TIMEOUT: 1, LOST: 5}
"""How many deaths of each kind fail an item. Other kinds take two, since earlier items may have leaked memory."""

_UNBLAMED_DEATHS = 8
_LOSSES_TO_WARN, _LOSSES_TO_STOP = 4, 25
_TEARDOWN_S = 120


class FailureStreak(Unfinished):
    """So many consecutive items failed in the same way that the fault is unlikely to be theirs."""

    def __init__(self, count: int, key: str, last: Outcome) -> None:
        super().__init__(
            f'{count} items in a row failed with {last.kind}, so none is recorded as failed. "{key}": '
            f"{last.reason}\n{last.user_frames}"
            "Mend the cause, or add --max-failures-in-a-row 0 if those items really are bad."
        )
        self.kind = last.kind or ""


class Loop:
    """Carries out a plan: cuts it into tasks, submits them, and adds their receipts to `totals`.

    At every moment each item that the plan does not leave alone is in exactly one of three places: the queue, a
    submitted task, or a part in `totals`. Whatever a task did not finish goes back to the queue, be it for lack of
    time, an outage or the death of its worker. So when `run` returns, the parts cover every item once.
    """

    def __init__(self, session: Session, target: Target, run: Run, plan: Plan, totals: Totals) -> None:
        self._session, self._stage, self._run, self._totals = session, target.name, run, totals
        self._total, self._outage_retries = plan.to_compute, target.options.outage_retries
        workload = Workload(target.name, partial(run_task, run=run), run.timeout_s, run.most_workers)
        self._executor = session.executor(workload, max(1, plan.to_compute))
        self._queue = TaskQueue(plan, target.pipeline.batch_step)
        self._deaths: Counter[tuple[int, str]] = Counter()  # by position and kind
        self._unexpected: dict[int, str | None] = {}  # the kind of each unexpected failure, by position
        self._outages: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()  # tasks that were lost since the last progress, by their start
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
        signature, slots = self._totals.signature, self._executor.slots
        room = (slots if self._queue.item_s is None else 2 * slots) - len(self._executor)
        while room > 0 and self._queue:
            wave = [self._queue.take(signature, slots) for _ in range(min(room, WAVE_TASKS)) if self._queue]
            self._executor.submit(wave)
            room -= len(wave)

    def _on_receipt(self, task: Task, receipt: Receipt | OSError) -> None:
        if isinstance(receipt, OSError):
            receipt = Receipt(outage=f"a worker cannot use {self._run.store}: {receipt}")
        self._totals.add(task, receipt)
        if receipt.done:
            self._losses.clear()
        self._done += receipt.computed
        self._failed += len(receipt.failures)
        self._stop_on_streak(task, receipt.failures)
        for position, outcome in receipt.failures.items():
            if outcome.kind != MISFIT or self._run.declared:  # An inferred schema may yet be settled otherwise.
                self._session.emit(ItemFailed(self._stage, task.keys[position - task.start].as_py(), outcome))
        self._queue.learn(receipt)
        self._queue.give_back(task, task.start + receipt.done, task.stop)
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
        if death.span is None or death.span in (SETUP_SPAN, EXPORT_SPAN):
            self._on_unblamed_death(task, death)
            return
        first, last = death.span
        self._queue.suspects.update(range(first, last))
        if last == first + 1:
            self._deaths[first, death.kind] += 1
            if self._deaths[first, death.kind] >= _TRIES.get(death.kind, 2):
                self._queue.decided[first] = Outcome(FAILED, death.kind, death.reason, death.stack, unexpected=True)
        # The suspect goes first in a task of its own, so that the work before it is not lost again.
        self._queue.give_back(task, first, task.stop)
        self._queue.give_back(task, task.start, first)

    def _on_unblamed_death(self, task: Task, death: Death) -> None:
        """The worker died while no item was running: before the task began, during set-up, or writing the part."""
        middle = task.start
        if death.kind == LOST:
            self._losses[task.start] += 1
            if self._losses[task.start] >= _LOSSES_TO_STOP:
                raise Unfinished(
                    f"Workers were lost {_LOSSES_TO_STOP} times over before they finished any task. No item was failed "
                    "for this. See their logs (--log-level debug), and give them more memory or time."
                )
            if self._losses[task.start] == _LOSSES_TO_WARN == max(self._losses.values()):
                self._session.emit(Notice("workers keep being lost before they finish a task", warning=True))
        elif death.span == SETUP_SPAN:
            self._wait_out(task.start, f"setting the pipeline up {death.reason}")
        elif death.span == EXPORT_SPAN:
            self._queue.export_early = False  # The export step will meet the same fault, and fail no item for it.
        elif len(task) > 1:  # One item's rows may be too large to write, so halve the task until it is found.
            self._queue.breaks.update((middle := task.start + len(task) // 2, task.stop))
        else:
            self._queue.breaks.add(task.stop)
            self._deaths[task.start, "writing"] += 1
            if self._deaths[task.start, "writing"] >= _UNBLAMED_DEATHS:
                raise Unfinished(f"Writing a part {death.reason}, again and again.")
            if self._deaths[task.start, "writing"] >= 2 and task.actions[0] != COPY:
                reason = f"writing its rows {death.reason}"
                self._queue.decided[task.start] = Outcome(FAILED, death.kind, reason, death.stack, unexpected=True)
        self._queue.give_back(task, middle, task.stop)
        self._queue.give_back(task, task.start, middle)
