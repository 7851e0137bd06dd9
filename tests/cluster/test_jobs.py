"""The job pool, against a queue and a clock that the test moves."""

import pytest

from tensormill_cluster.jobqueue.job_logs import why_no_workers
from tensormill_cluster.jobqueue.jobs import JobPool, JobPoolSpec
from tensormill_cluster.jobqueue.listing import JobStatus
from tensormill_cluster.request import ClusterError, JobRefused, Request

RUNNING, PENDING = JobStatus(True, "RUNNING"), JobStatus(False, "PENDING (Resources)")


class Site:
    """A queue whose job ids are their names, with a job pool in it."""

    def __init__(self, folder, workers, workers_per_job=1):
        self.jobs, self.sizes, self.workers, self.warnings = {}, [], {}, []
        self.now, self.limit, self.answers, self.listings, self.folder = 0.0, 100, True, 0, folder
        self.busy, self.demand, self.forbids_cancel = [], None, False
        spec = JobPoolSpec(workers, workers_per_job, lambda name, count: count, folder)
        self.pool = JobPool(self, spec, Request(folder, lambda text: None, self.warnings.append), lambda: self.now)

    def submit(self, workers, folder):
        if len(self.jobs) >= self.limit:
            raise JobRefused("too many jobs")
        folder.mkdir()
        self.sizes.append(workers)
        self.jobs[folder.name] = PENDING
        return folder.name

    def listed(self):
        self.listings += 1
        return dict(self.jobs) if self.answers else None

    def cancel(self, job_ids):
        if not self.answers or self.forbids_cancel:
            return "no"
        self.jobs = {job: state for job, state in self.jobs.items() if job not in job_ids}
        return ""

    def why_failed(self, job_id):
        return "disk quota"

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.pool.poll(self.workers, self.busy, self.demand)

    def start(self, job):
        self.jobs[job], self.workers[f"{job}-0"] = RUNNING, False
        self.wait(1)

    def end(self, job, log="boom"):
        (self.folder / job / "job.err").write_text(log)
        del self.jobs[job]
        self.workers.pop(f"{job}-0", None)


def started(folder, workers):
    site = Site(folder, workers)
    site.wait(1)
    for job in list(site.jobs):
        site.start(job)
    return site


def test_many_core_jobs_add_up_to_exactly_the_workers_asked_for(tmp_path):
    site = Site(tmp_path, 10, workers_per_job=4)
    site.wait(5)
    assert site.sizes == [4, 4, 2]


def test_a_day_in_the_queue_is_waiting_and_seldom_troubles_the_scheduler(tmp_path):
    site = Site(tmp_path, 2)
    site.wait(86_400)
    assert site.pool.state() == "waiting for workers from the queue: 2 jobs PENDING (Resources)"
    assert (site.sizes, site.warnings) == ([1, 1], [])
    assert site.listings < 3000


def test_a_lost_job_is_replaced_but_a_restarting_worker_is_not(tmp_path):
    site = started(tmp_path, 2)
    del site.workers["job1-0"]
    site.wait(30)
    assert list(site.jobs) == ["job1", "job2"]
    site.end("job1")
    site.wait(30)
    assert list(site.jobs) == ["job2", "job3"]
    assert site.warnings == ["job job1 was lost, and another takes its place"]


def test_a_retiring_job_is_replaced_before_it_ends(tmp_path):
    site = started(tmp_path, 1)
    site.workers["job1-0"] = True
    site.wait(1)
    assert list(site.jobs) == ["job1", "job2"]
    site.end("job1")
    site.wait(30)
    assert (list(site.jobs), site.warnings) == (["job2"], [])


def test_a_job_that_runs_on_without_workers_is_cancelled_and_replaced(tmp_path):
    site = started(tmp_path, 2)
    del site.workers["job1-0"]
    site.wait(700)
    assert list(site.jobs) == ["job2", "job3"]


def test_no_job_is_written_off_while_the_queue_does_not_answer(tmp_path):
    site = started(tmp_path, 1)
    site.workers, site.answers = {}, False
    site.wait(3600)
    assert site.sizes == [1]
    site.pool.cancel_all()
    assert site.warnings == ["these jobs could not be cancelled, so cancel them yourself: job1\n  | no"]


def test_first_jobs_that_all_die_end_the_build_with_their_log(tmp_path):
    site = Site(tmp_path, 2)
    site.wait(1)
    site.end("job1")
    site.end("job2", "line 9: /opt/python: No such file or directory")
    with pytest.raises(ClusterError, match=r"/opt/python: No such file.*\nMend `python`"):
        site.wait(10)
    assert site.sizes == [1, 1]


def test_bad_nodes_only_warn_while_another_job_serves(tmp_path):
    site = Site(tmp_path, 2)
    site.wait(1)
    site.start("job1")
    for number in range(2, 8):
        site.end(f"job{number}", "tensormill: the node n7 cannot see the input")
        site.wait(400)
    assert list(site.jobs) == ["job1", "job8"]
    assert sum("n7 cannot see" in warning for warning in site.warnings) == 6


def test_jobs_that_keep_dying_young_end_the_build(tmp_path):
    site = started(tmp_path, 1)
    with pytest.raises(ClusterError, match=r"(?s)keep dying.*Raise `memory`"):
        for number in range(1, 20):
            site.end(f"job{number}", "Detected 1 oom-kill event")
            site.wait(2)
            site.start(f"job{number + 1}")
    assert len(site.sizes) == 5


def test_a_limit_on_jobs_leaves_the_build_with_those_it_has_until_it_lifts(tmp_path):
    site = Site(tmp_path, 5)
    site.limit = 2
    site.wait(1000)
    assert len(site.jobs) == 2
    assert site.warnings == ["3 workers are missing for now. too many jobs"]
    site.limit = 5
    site.wait(200)
    assert len(site.jobs) == 5
    site.pool.cancel_all()
    assert site.jobs == {}


def test_a_job_without_a_log_points_to_the_file_system(tmp_path):
    (tmp_path / "job.sh").touch()
    assert "file system that every node has" in why_no_workers(tmp_path)


def test_idle_and_waiting_jobs_go_back_near_the_end_and_return_with_more_work(tmp_path):
    site = Site(tmp_path, 4)
    site.wait(1)
    for job in ("job1", "job2", "job3"):
        site.start(job)
    site.busy, site.demand = ["job2-0"], 1
    site.wait(10)
    assert len(site.jobs) == 4
    site.wait(15)
    assert (list(site.jobs), site.warnings, site.pool.had_trouble) == (["job2"], [], False)
    assert [row.state for row in site.pool.rows()] == ["RUNNING", *["given back"] * 3]
    site.demand = None
    site.wait(10)
    assert len(site.jobs) == 4


def test_a_job_that_is_stuck_while_it_ends_is_replaced(tmp_path):
    site = started(tmp_path, 1)
    site.workers, site.jobs["job1"] = {}, JobStatus(False, "COMPLETING", leaving=True)
    site.wait(5)
    assert list(site.jobs) == ["job2"]


def test_a_held_job_is_cancelled_and_the_schedulers_reason_is_shown(tmp_path):
    site = Site(tmp_path, 1)
    site.wait(1)
    site.jobs["job1"] = JobStatus(False, "Held", failed=True)
    with pytest.raises(ClusterError, match=r"It says:\n  \| disk quota"):
        site.wait(5)
    assert site.jobs == {}


def test_a_refused_cancel_names_every_job_that_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr("tensormill_cluster.jobqueue.jobs._DRAIN_S", 0)
    site = started(tmp_path, 1)
    site.workers, site.forbids_cancel = {}, True
    site.wait(200)
    site.pool.cancel_all()
    assert site.warnings[-1] == "these jobs could not be cancelled, so cancel them yourself: job2 job1\n  | no"


def test_a_sites_epilogue_does_not_change_the_advice(tmp_path):
    (tmp_path / "job.out").write_text("Requested walltime: 01:00:00\nMemory limit: 2G\nTime limit: 1h")
    (tmp_path / "job.err").write_text("python: No such file or directory")
    assert why_no_workers(tmp_path).endswith("Mend `python` or `setup` in the profile.")
