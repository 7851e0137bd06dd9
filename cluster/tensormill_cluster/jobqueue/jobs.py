"""Keep enough jobs in the queue for the workers that a build wants, and explain those that end too soon.

Dask's adaptive scaling would do part of this, but it can loop with several workers a job, and it never
learns that a job died before its workers came.
"""

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from tensormill_cluster.backends.monitor import WaitNotice
from tensormill_cluster.jobqueue.commands import JobScript, QueueCommands, quoted
from tensormill_cluster.jobqueue.demand import WorkerTarget
from tensormill_cluster.jobqueue.job_logs import why_no_workers
from tensormill_cluster.jobqueue.listing import JobStatus
from tensormill_cluster.request import ClusterError, JobRefused, JobRow, Request

_SUBMISSIONS_PER_POLL = 10
_FALSE_STARTS = 3  # This many jobs in a row that give no worker end the build, if no worker is left.
_SHORT_LIVES, _SHORT_LIFE_S = 5, 60.0  # This many short-lived jobs, per job wanted, end the build too.
_STARTING_S = 600.0  # A running job whose first worker has not come after this long is replaced.
_ABSENCE_S = 120.0  # So is one whose workers have been gone for this long, as when its node is cut off.
_ENDED_JOBS_SHOWN = 20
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
    connected: int = 0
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
    queue has taken a job, and `has_had_workers` when the first worker has connected. `was_listed` becomes true
    when the queue has shown that a job is able to start, and `had_trouble` when one is lost or gives no worker.
    """

    def __init__(self, queue: QueueCommands, spec: JobPoolSpec, request: Request, clock: _Clock = time.monotonic):
        self._queue, self._spec, self._request, self._clock = queue, spec, request, clock
        self._jobs: dict[str, _Job] = {}
        self._names = (f"job{number}" for number in itertools.count(1))
        self._wait_notice = WaitNotice(request.say)
        self._false_starts = self._short_lives = 0
        self._submit_at = self._list_at = self._changed_at = 0.0
        self._present: set[str] = set()
        self.accepted = self._at_limit = self.has_had_workers = self.was_listed = self.had_trouble = False
        self._target = WorkerTarget(spec.workers)
        self._ended: deque[JobRow] = deque(maxlen=_ENDED_JOBS_SHOWN)
        self._cancelled: list[str] = []  # These are cancelled again at the end, if the queue still lists them.

    def poll(self, paused_by_worker: Mapping[str, bool], busy: Collection[str] = (), demand: int | None = None) -> None:
        """Update the pool from the workers now connected. Raise ClusterError when no worker can be expected.

        Jobs beyond the `demand` for workers go back to the queue, unless one of their workers is `busy`.
        """
        self._record_workers(paused_by_worker)
        unsettled = any(not (job.connected and job.listed.running) for job in self._jobs.values())
        if unsettled and self._clock() >= self._list_at:
            self._ask_the_queue()
        self._target.update(demand, self._clock())
        self._give_back_surplus({worker.partition("-")[0] for worker in busy})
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

    def rows(self) -> list[JobRow]:
        """Describe the jobs in the queue, and then the latest that have left it. Any thread may call this."""
        jobs = list(self._jobs.items())
        rows = [JobRow(job.id, name, job.listed.state, job.connected, job.workers) for name, job in jobs]
        return rows + list(self._ended)

    def cancel_all(self) -> None:
        """Cancel every job, wait briefly for the jobs to leave the queue, and name any that stay."""
        job_ids = [job.id for job in self._jobs.values()]
        if self._cancelled:
            job_ids += sorted((self._queue.listed() or {}).keys() & self._cancelled)
        if not job_ids:
            return
        complaint, deadline = self._queue.cancel(job_ids), self._clock() + _DRAIN_S
        while (listed := self._queue.listed()) and listed.keys() & job_ids and self._clock() < deadline:
            time.sleep(0.25)
        if listed is not None:
            job_ids = [job_id for job_id in job_ids if job_id in listed and not listed[job_id].leaving]
        if job_ids and (complaint or listed is not None):
            said = f"\n{quoted(complaint)}" if complaint else ""
            self._request.warn(f"these jobs could not be cancelled, so cancel them yourself: {' '.join(job_ids)}{said}")

    def _record_workers(self, paused_by_worker: Mapping[str, bool]) -> None:
        now, present = self._clock(), set()
        counts = Counter(worker.partition("-")[0] for worker in paused_by_worker)
        for name, known in self._jobs.items():
            known.connected = counts[name]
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
        elif present - self._present:
            self._list_at = min(self._list_at, now + 1.0)
        self._present = present

    def _ask_the_queue(self) -> None:
        """Update the jobs' states. The queue serves a whole site, so ask less often while nothing changes."""
        listed, now = self._queue.listed(), self._clock()
        self._list_at = now + min(30.0, max(1.0, (now - self._changed_at) / 4))
        if listed is None:
            return
        for name, job in sorted(self._jobs.items()):
            if status := listed.get(job.id):
                job.listed, job.listed_from = status, now
            if not job.connected:
                self._judge_absent(name, status, now)
        self.was_listed = self.was_listed or any(job.id in listed for job in self._jobs.values())

    def _judge_absent(self, name: str, status: JobStatus | None, now: float) -> None:
        job = self._jobs[name]
        patience_s = _STARTING_S if job.arrived_at is None else _ABSENCE_S
        if status is None or status.leaving:
            if status or job.arrived_at is not None or now > job.listed_from:
                self._give_up(name, "ended before any of its workers came")
        elif status.failed:
            reason = self._queue.why_failed(job.id) or status.state
            self._give_up(name, "was stopped by the scheduler", f"It says:\n{quoted(reason)}")
        elif status.cure:
            cure = f"Check {status.cure} in the profile."
            if not self.has_had_workers:
                raise JobRefused(f"Job {job.id} can never start: it is {status.state}. {cure}")
            self._give_up(name, f"can never start: it is {status.state}", cure)
        elif not status.running:
            job.absent_since = now
        elif now - job.absent_since > patience_s:
            self._give_up(name, f"ran for {patience_s / 60:.0f} minutes with no worker")

    def _give_back_surplus(self, busy: Collection[str]) -> None:
        """Cancel the jobs that the remaining work does not need, starting with those that still wait."""
        serving = {name: job for name, job in self._jobs.items() if not job.retiring}
        surplus, spare = sum(job.workers for job in serving.values()) - self._target.workers, []
        for name, job in sorted(serving.items(), key=lambda pair: pair[1].connected):
            if name not in busy and job.workers <= surplus:
                surplus -= job.workers
                spare.append(name)
        if spare:
            self._cancel(spare, "given back")
            self._request.say(f"little work is left, so {len(spare)} idle job{'s' * (len(spare) > 1)} left the queue")

    def _cancel(self, names: Collection[str], why: str) -> None:
        jobs = {name: self._jobs.pop(name) for name in names}
        self._ended.extendleft(JobRow(job.id, name, why, 0, job.workers) for name, job in jobs.items())
        self._cancelled += (job_ids := [job.id for job in jobs.values()])
        self._queue.cancel(job_ids)

    def _give_up(self, name: str, what: str, reason: str = "") -> None:
        """Cancel a job that has no worker, since some schedulers would hold it. `reason` is the scheduler's own."""
        job = self._jobs[name]
        self._cancel([name], "retired" if job.retiring else "gave no worker" if job.arrived_at is None else "lost")
        if job.retiring:
            return
        self.had_trouble = True
        if job.arrived_at is None:
            self._false_start(f"job {job.id} {what}. {reason or why_no_workers(job.folder)}")
            return
        self._short_lives += job.absent_since - job.arrived_at < _SHORT_LIFE_S
        if self._short_lives >= _SHORT_LIVES * -(-self._spec.workers // self._spec.workers_per_job):
            reason = reason or why_no_workers(job.folder)
            raise ClusterError(f"Jobs keep dying soon after they start, as {job.id} did. {reason}")
        self._request.warn(f"job {job.id} was lost, and another takes its place{reason and f'. {reason}'}")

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
            missing = self._target.workers - sum(job.workers for job in self._jobs.values() if not job.retiring)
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
