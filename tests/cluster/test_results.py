"""Results on a worker that does not answer, as when its next item holds the GIL. Here the worker is stopped."""

import contextlib
import os
import signal

import pytest

from commands import wait_until
from tensormill.core.contract.options import RunOptions
from tensormill.core.driver.session import Session
from tensormill.store.folder import Folder
from tensormill_cluster.execution.results import ResultQueue

HELD = 8  # This is more than the five requests that Dask's own `gather` has open at a time.


@pytest.fixture
def cluster(tmp_path):
    with Session(Folder(tmp_path / "scratch"), RunOptions(workers=2, dashboard_address="127.0.0.1:0")) as session:
        session.cluster().client.wait_for_workers(2)
        yield session.cluster()


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def finished_on(client, worker, function, values):
    futures = client.map(function, values, workers=[worker], pure=False)
    wait_until(lambda: all(future.done() for future in futures))
    return futures


def take(results, count):
    taken = []
    wait_until(lambda: taken.extend(results.take(0.1)) or len(taken) >= count)
    assert len(taken) == count
    return dict(taken)


@pytest.mark.parametrize("number", [signal.SIGCONT, signal.SIGKILL])
def test_a_worker_that_does_not_answer_holds_back_only_its_own_results(cluster, number):
    client, results = cluster.client, ResultQueue(cluster)
    (silent, pid), (other, _) = client.run(os.getpid).items()
    held = finished_on(client, silent, str, range(HELD))
    (first,), (second,), (raised,) = (finished_on(client, other, int, [text]) for text in ("1", "2", "x"))
    with stopped(pid):
        for future in (*held, first):
            results.expect(future)
        assert take(results, 1) == {first: 1}
        results.expect(second)
        results.expect(raised)
        taken = take(results, 2)
        assert taken[second] == 2 and isinstance(taken[raised], ValueError)
        anywhere = {future.key: [silent, other] for future in held}  # If the worker is killed, Dask runs them again.
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.set_restrictions(anywhere))
        os.kill(pid, number)
    assert take(results, HELD) == {future: str(value) for value, future in enumerate(held)}
