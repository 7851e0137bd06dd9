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

from tensormill_cluster.backends.monitor import WaitNotice
from tensormill_cluster.jobqueue.commands import JobScript, JobStatus, QueueCommands
from tensormill_cluster.jobqueue.job_logs import why_no_workers
from tensormill_cluster.request import ClusterError, JobRefused, Request

_SUBMISSIONS_PER_POLL = 10
_FALSE_STARTS = 3  # This many jobs in a row that give no worker end the build, if no worker is left.
_SHORT_LIVES, _SHORT_LIFE_S = 5, 60.0  # This many short-lived jobs, per job wanted, end the build too.
_ABSENCE_S = 600.0  # A running job that has had no worker for this long is replaced.
_UNLISTED_S = 5.0  # A new job may take this long to show in the queue.
_DRAIN_S = 10.0
_Clock = Callable[[], float]


@dataclass
class _Job:
    id: str
    workers: int
    folder: Path
    listed_from: float  # The time from which the queue can be expected to show the job.
    absent_since: float  # The last time that it had workers or was waiting in the queue.
    arrived_at: float | None = None
    retiring: bool = False
    listed: JobStatus = JobStatus(False, "submitted")


@dataclass(frozen=True)
class JobPoolSpec:
    """The jobs that a pool should keep in the queue.

    `make_job(name, workers)` returns a job whose workers are called NAME, or NAME-0, NAME-1 and so on.
    """

    workers: int
    workers_per_job: int
    make_job: Callable[[str, int], JobScript]
    folder: Path  # Each job gets a folder of its own in here.


class JobPool:
    """Submits jobs until the build has the workers that it wants, and replaces jobs that end or retire.

    It has no thread of its own: the caller calls `poll` several times a second. `accepted` becomes true when the
    queue has taken a job, and `has_had_workers` when the first worker has connected.
    """

    def __init__(self, queue: QueueCommands, spec: JobPoolSpec, request: Request, clock: _Clock = time.monotonic):
        self._queue, self._spec, self._request, self._clock = queue, spec, request, clock
        self._jobs: dict[str, _Job] = {}
        self._names = (f"job{number}" for number in itertools.count(1))
        self._wait_notice = WaitNotice(request.say)
        self._false_starts = self._short_lives = 0
        self._submit_at = self._list_at = self._changed_at = 0.0
        self._present: set[str] = set()
        self.accepted = self._at_limit = self.has_had_workers = False

    def poll(self, paused_by_worker: Mapping[str, bool]) -> None:
        """Update the pool from the workers now connected. Raise ClusterError when no worker can be expected."""
        self._record_workers(paused_by_worker)
        if self._jobs.keys() - self._present and self._clock() >= self._list_at:
            self._look_for_absent()
        if self._clock() >= self._submit_at:
            self._top_up()
        if self._present:
            self._wait_notice.reset()
        else:
            self._wait_notice(self.state())

    def state(self) -> str:
        counts = Counter(job.listed.state for job in list(self._jobs.values()))
        jobs = ", ".join(f"{count} job{'s' * (count > 1)} {state}" for state, count in counts.items())
        return f"waiting for workers from the queue: {jobs or 'no job yet'}"

    def cancel_all(self) -> None:
        """Cancel every job, and wait briefly for the jobs to leave the queue."""
        job_ids = [job.id for job in self._jobs.values()]
        if job_ids and not self._queue.cancel(job_ids):
            self._request.warn(f"the queue did not answer, so cancel these jobs yourself: {' '.join(job_ids)}")
            return
        deadline = self._clock() + _DRAIN_S
        while job_ids and self._clock() < deadline and (self._queue.listed() or {}).keys() & job_ids:
            time.sleep(0.25)

    def _record_workers(self, paused_by_worker: Mapping[str, bool]) -> None:
        now, present = self._clock(), set()
        for worker, paused in paused_by_worker.items():
            if not (job := self._jobs.get(name := worker.partition("-")[0])):
                continue
            present.add(name)
            job.absent_since = now
            if job.arrived_at is None:
                job.arrived_at, self._false_starts, self.has_had_workers = now, 0, True
            if paused and not job.retiring:
                job.retiring, self._short_lives = True, 0
                self._request.say(f"job {job.id} retires before its walltime, and another takes its place")
            elif now - job.arrived_at > _SHORT_LIFE_S:
                self._short_lives = 0
        if self._present - present:
            self._changed_at = self._list_at = now
        self._present = present

    def _look_for_absent(self) -> None:
        """Ask the queue about jobs without workers. It serves a whole site, so ask less often if nothing changes."""
        listed, now = self._queue.listed(), self._clock()
        self._list_at = now + min(30.0, max(1.0, (now - self._changed_at) / 4))
        for name in sorted(self._jobs.keys() - self._present) if listed is not None else ():
            job = self._jobs[name]
            if listed and job.id in listed:
                job.listed, job.listed_from = listed[job.id], now
                if not job.listed.running:
                    job.absent_since = now
                if now - job.absent_since > _ABSENCE_S:
                    self._give_up(name, f"ran for {_ABSENCE_S / 60:.0f} minutes with no worker")
            elif job.arrived_at is not None or now > job.listed_from:
                self._give_up(name, "ended before any of its workers came")

    def _give_up(self, name: str, what: str) -> None:
        job = self._jobs.pop(name)
        self._queue.cancel([job.id])  # Some schedulers hold a failed job rather than drop it.
        if job.retiring:
            return
        if job.arrived_at is None:
            self._false_start(f"job {job.id} {what}. {why_no_workers(job.folder)}")
            return
        self._short_lives += job.absent_since - job.arrived_at < _SHORT_LIFE_S
        if self._short_lives >= _SHORT_LIVES * -(-self._spec.workers // self._spec.workers_per_job):
            raise ClusterError(f"Jobs keep dying soon after they start, as {job.id} did. {why_no_workers(job.folder)}")
        self._request.warn(f"job {job.id} was lost, and another takes its place")

    def _false_start(self, message: str) -> None:
        """Count a job that gave no worker, and either end the build or delay the next submission."""
        self._false_starts += 1
        hopeless = self._false_starts >= _FALSE_STARTS or not (self.has_had_workers or self._jobs)
        if hopeless and not self._present:
            raise ClusterError(message)
        if self.has_had_workers:
            self._request.warn(message)
        self._submit_at = self._clock() + min(300.0, 5.0 * 2**self._false_starts)

    def _top_up(self) -> None:
        for _ in range(_SUBMISSIONS_PER_POLL):
            missing = self._spec.workers - sum(job.workers for job in self._jobs.values() if not job.retiring)
            if missing <= 0:
                return
            try:
                self._submit(next(self._names), min(missing, self._spec.workers_per_job))
            except JobRefused as refusal:
                if not self.accepted:
                    raise
                if self._jobs:  # The likely cause is the site's limit on a user's jobs.
                    if not self._at_limit:
                        self._request.warn(f"{missing} workers are missing for now. {refusal}")
                    self._at_limit, self._submit_at = True, self._clock() + 60.0
                else:
                    self._false_start(str(refusal))
                return

    def _submit(self, name: str, workers: int) -> None:
        folder = self._spec.folder / name
        job_id, now = self._queue.submit(self._spec.make_job(name, workers), folder), self._clock()
        self._jobs[name] = _Job(job_id, workers, folder, now + _UNLISTED_S, now)
        self.accepted, self._changed_at, self._list_at = True, now, min(self._list_at, now + 1.0)
