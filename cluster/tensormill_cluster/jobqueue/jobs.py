"""Keep enough jobs in the queue for the workers that a build wants, and explain those that end too soon.

Dask's adaptive scaling would do part of this, but it can loop with several workers a job, and it never
learns that a job died before its workers came.
"""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensormill_cluster.backends.monitor import Reminder
from tensormill_cluster.jobqueue.commands import Listed, Queue
from tensormill_cluster.jobqueue.job_logs import why_no_workers
from tensormill_cluster.request import ClusterError, JobRefused, Request

_SUBMISSIONS_A_ROUND = 10
_FALSE_STARTS = 3  # in a row and with no worker left, end the build
_SHORT_LIVES, _SHORT_LIFE_S = 5, 60.0  # likewise, for each job that the build wants
_ABSENCE_S = 600.0  # of a running job's workers, before it is given up
_UNLISTED_S = 5.0  # for a new job to show in the queue
_DRAIN_S = 10.0


@dataclass
class _Job:
    id: str
    workers: int
    folder: Path
    listed_from: float  # when the queue can be expected to show it
    absent_since: float  # when it last had workers, or waited in the queue
    arrived_at: float | None = None
    retiring: bool = False
    listed: Listed = Listed(False, "submitted")


@dataclass(frozen=True)
class Order:
    """`make_job(name, workers)` gives a job whose workers are called NAME, or NAME-0, NAME-1 and so on."""

    workers: int
    workers_per_job: int
    make_job: Callable[[str, int], Any]
    folder: Path  # for a folder of each job


class Fleet:
    def __init__(self, queue: Queue, order: Order, request: Request, clock: Callable[[], float] = time.monotonic):
        self._queue, self._order, self._request, self._clock = queue, order, request, clock
        self._jobs: dict[str, _Job] = {}
        self._names = (f"job{number}" for number in itertools.count(1))
        self._reminder = Reminder(request.say)
        self._false_starts = self._short_lives = 0
        self._submit_at = self._list_at = self._changed_at = 0.0
        self._present: set[str] = set()
        self.accepted = self._at_limit = self.has_served = False

    def tend(self, paused_by_worker: Mapping[str, bool]) -> None:
        """One round, given the scheduler's workers by name. Raises ClusterError when no worker can be expected."""
        self._note(paused_by_worker)
        if self._jobs.keys() - self._present and self._clock() >= self._list_at:
            self._look_for_absent()
        if self._clock() >= self._submit_at:
            self._top_up()
        if self._present:
            self._reminder.reset()
        else:
            self._reminder(self.state())

    def state(self) -> str:
        counts = Counter(job.listed.state for job in list(self._jobs.values()))
        jobs = ", ".join(f"{count} job{'s' * (count > 1)} {state}" for state, count in counts.items())
        return f"waiting for workers from the queue: {jobs or 'no job yet'}"

    def disband(self) -> None:
        """Cancel every job, and wait a little for the queue to let them go."""
        job_ids = [job.id for job in self._jobs.values()]
        if job_ids and not self._queue.cancel(job_ids):
            self._request.warn(f"the queue did not answer, so cancel these jobs yourself: {' '.join(job_ids)}")
            return
        deadline = self._clock() + _DRAIN_S
        while job_ids and self._clock() < deadline and (self._queue.listed() or {}).keys() & job_ids:
            time.sleep(0.25)

    def _note(self, paused_by_worker: Mapping[str, bool]) -> None:
        now, present = self._clock(), set()
        for worker, paused in paused_by_worker.items():
            if not (job := self._jobs.get(name := worker.partition("-")[0])):
                continue
            present.add(name)
            job.absent_since = now
            if job.arrived_at is None:
                job.arrived_at, self._false_starts, self.has_served = now, 0, True
            if paused and not job.retiring:
                job.retiring, self._short_lives = True, 0
                self._request.say(f"job {job.id} retires before its walltime, and another takes its place")
            elif now - job.arrived_at > _SHORT_LIFE_S:
                self._short_lives = 0
        if self._present - present:
            self._changed_at = self._list_at = now
        self._present = present

    def _look_for_absent(self) -> None:
        """The queue is asked less and less often while nothing changes: it serves a whole site."""
        listed, now = self._queue.listed(), self._clock()
        self._list_at = now + min(30.0, max(1.0, (now - self._changed_at) / 4))
        for name in sorted(self._jobs.keys() - self._present) if listed is not None else ():
            job = self._jobs[name]
            if listed and job.id in listed:
                job.listed, job.listed_from = listed[job.id], now
                if not job.listed.running:
                    job.absent_since = now
                if now - job.absent_since > _ABSENCE_S:
                    self._write_off(name, f"ran for {_ABSENCE_S / 60:.0f} minutes with no worker")
            elif job.arrived_at is not None or now > job.listed_from:
                self._write_off(name, "ended before any of its workers came")

    def _write_off(self, name: str, what: str) -> None:
        job = self._jobs.pop(name)
        self._queue.cancel([job.id])  # some schedulers hold a failed job rather than drop it
        if job.retiring:
            return
        if job.arrived_at is None:
            self._false_start(f"job {job.id} {what}. {why_no_workers(job.folder)}")
            return
        self._short_lives += job.absent_since - job.arrived_at < _SHORT_LIFE_S
        if self._short_lives >= _SHORT_LIVES * -(-self._order.workers // self._order.workers_per_job):
            raise ClusterError(f"Jobs keep dying soon after they start, as {job.id} did. {why_no_workers(job.folder)}")
        self._request.warn(f"job {job.id} was lost, and another takes its place")

    def _false_start(self, message: str) -> None:
        self._false_starts += 1
        hopeless = self._false_starts >= _FALSE_STARTS or not (self.has_served or self._jobs)
        if hopeless and not self._present:
            raise ClusterError(message)
        if self.has_served:
            self._request.warn(message)
        self._submit_at = self._clock() + min(300.0, 5.0 * 2**self._false_starts)

    def _top_up(self) -> None:
        for _ in range(_SUBMISSIONS_A_ROUND):
            missing = self._order.workers - sum(job.workers for job in self._jobs.values() if not job.retiring)
            if missing <= 0:
                return
            try:
                self._submit(next(self._names), min(missing, self._order.workers_per_job))
            except JobRefused as refusal:
                if not self.accepted:
                    raise
                if self._jobs:  # most likely the site's limit on a user's jobs
                    if not self._at_limit:
                        self._request.warn(f"{missing} workers are missing for now. {refusal}")
                    self._at_limit, self._submit_at = True, self._clock() + 60.0
                else:
                    self._false_start(str(refusal))
                return

    def _submit(self, name: str, workers: int) -> None:
        folder = self._order.folder / name
        job_id, now = self._queue.submit(self._order.make_job(name, workers), folder), self._clock()
        self._jobs[name] = _Job(job_id, workers, folder, now + _UNLISTED_S, now)
        self.accepted, self._changed_at, self._list_at = True, now, min(self._list_at, now + 1.0)
