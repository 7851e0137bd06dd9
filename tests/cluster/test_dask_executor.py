"""A result that dies with its worker before the driver has fetched it."""

import os
from dataclasses import replace

import pytest

from commands import wait_until
from tensormill.core.contract.options import RunOptions
from tensormill.core.driver.session import Session
from tensormill.store.folder import Folder
from tensormill_cluster.execution.dask_executor import DaskExecutor
from tensormill_cluster.execution.executor import Death, Workload
from tensormill_cluster.request import ClusterError


@pytest.fixture
def session(tmp_path):
    with Session(Folder(tmp_path / "scratch"), RunOptions(workers=1, dashboard_address="127.0.0.1:0")) as session:
        yield session


def finish_one(executor, client):
    """Returns the address of the worker that holds the result."""
    executor.submit(["task"])
    assert wait_until(lambda: any(client.has_what().values()) and all(f.done() for f in executor._running))
    (worker,) = client.nthreads()
    return worker


def test_a_task_on_a_chosen_worker_comes_back_when_its_result_is_lost(session):
    cluster = session.cluster()
    executor = DaskExecutor(cluster, Workload("stage", lambda task, watch: os.getpid(), most_workers=1), session.crumbs)
    cluster.client.restart_workers([finish_one(executor, cluster.client)])
    ended = []
    while executor:
        ended += executor.collect(0.1)
    assert ended == [("task", Death("WorkerLost", "its worker was lost"))]


def test_the_cluster_is_still_checked_while_a_lost_result_has_no_worker(session):
    checks = iter([None])

    def check():
        if next(checks, "no more"):
            raise ClusterError("no worker will come")

    cluster = replace(session.cluster(), check=check)
    executor = DaskExecutor(cluster, Workload("stage", lambda task, watch: os.getpid()), session.crumbs)
    worker = finish_one(executor, cluster.client)
    cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.close_worker(worker))
    assert wait_until(lambda: not cluster.client.nthreads())
    with pytest.raises(ClusterError, match="no worker will come"):
        while executor:
            executor.collect(0.1)
