"""Whatever happens to its workers, a build either goes on or ends with the cause."""

import json
import os
import threading
from dataclasses import replace
from types import SimpleNamespace

import dask
import pytest
from distributed import Client, LocalCluster, Status

import tensormill
from commands import wait_until
from made import files
from tensormill.errors import Unfinished
from tensormill_cluster.backends.no_workers import NoWorkerGuard
from tensormill_cluster.execution import blame
from tensormill_cluster.request import Cluster, ClusterError

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": False}
IMPATIENT = {"distributed.scheduler.no-workers-timeout": "2s"}


def test_crashes_on_a_users_own_cluster_fail_those_items_and_cost_no_nanny(tmp_path):
    """With a delay of zero, Dask would close the nanny at the first crash."""
    settings = files.settings(tmp_path, 4, exit=[2])
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "0s"}),
        LocalCluster(n_workers=1, **LOCAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        items = tensormill.build("files", tmp_path / "out", client, **settings).items
        assert (items.built, items.failed, len(cluster.workers)) == (3, 1, 1)


def test_a_build_whose_workers_are_all_taken_away_ends_with_the_cause(tmp_path):
    settings = files.settings(tmp_path, wait=[5])
    with LocalCluster(n_workers=1, **LOCAL) as cluster, Client(cluster, set_as_default=False) as client:

        def remove_the_worker():
            wait_until(lambda: files.was_called(tmp_path, 5))
            (nanny,) = cluster.workers.values()
            nanny.close_gracefully()
            os.kill(nanny.pid, 9)

        (remover := threading.Thread(target=remove_the_worker)).start()
        with dask.config.set(IMPATIENT), pytest.raises(Unfinished, match="the LocalCluster has none, and starts none"):
            tensormill.build("files", tmp_path / "out", client, **settings)
        remover.join()


def test_tasks_leave_a_worker_that_dask_has_paused(build, client, tmp_path, monkeypatch):
    monkeypatch.setattr("tensormill_cluster.backends.attached._STRANDED_POLLS", 1)
    pauses_once = "def once(path):\n  if path.stem == '0005' and not (mark := path.parents[1] / 'paused').exists():\n"
    pauses_once += "    from distributed import get_worker, Status\n    mark.touch()\n    worker = get_worker()\n"
    pauses_once += "    worker.loop.add_callback(setattr, worker, 'status', Status.paused)\n  return load(path)"
    settings = files.settings(tmp_path, 60, "slow") | {"function": f"{tmp_path / 'once.py'}:once"}
    (tmp_path / "once.py").write_text(files.LOADER + pauses_once)
    client.wait_for_workers(2)
    try:
        assert build("files", **settings).items.built == 60
    finally:
        client.run(lambda dask_worker: setattr(dask_worker, "status", Status.running))


def wait(manager, seconds, *, had_workers, paused=0, step_s=1):
    """Poll a cluster that has no worker, and return what the user is told."""
    said, now = [], 0
    guard = NoWorkerGuard(Cluster(SimpleNamespace(cluster=manager), 1, None), said.append, lambda: now)
    guard.poll(int(had_workers))
    while (now := now + step_s) <= seconds:
        guard.poll(0, paused)
    return said


def test_workers_that_are_on_their_way_are_waited_for_aloud():
    assert len(wait(None, 3600, had_workers=False)) > 10
    assert "has asked for them" in wait(SimpleNamespace(requested={"job"}), 3600, had_workers=True)[-1]


def test_workers_that_left_or_are_paused_end_the_build_but_the_drivers_own_pause_does_not():
    with pytest.raises(ClusterError, match="no worker for 120 s: all of them have left"):
        wait(None, 3600, had_workers=True)
    with pytest.raises(ClusterError, match="Dask has paused all of them"):
        wait(None, 3600, had_workers=True, paused=2)
    wait(None, 3600, had_workers=True, step_s=3600)


@pytest.mark.parametrize(
    ("job_left_s", "pauses", "kind", "reason"),
    [
        (9000, [], "Timeout", "timed out after 3600 s (--item-timeout)"),
        (9000, [(5000, 900)], "Timeout", "timed out after 3600 s (--item-timeout)"),
        (9000, [(100, 900)], "WorkerLost", "timed out after its worker was paused for 900 s"),
        (3400, [], "Timeout", "ran for 3400 s, until the end of its job (`walltime` in the profile)"),
        (400, [], "WorkerLost", "ran for 400 s, until the end of its job (`walltime` in the profile)"),
    ],
)
def test_a_timeout_counts_only_if_the_item_had_its_time(job_left_s, pauses, kind, reason, tmp_path):
    who = {"worker": "w", "label": "w", "pid": 1, "timeout_s": 3600, "walltime_s": 3600}
    (tmp_path / "t.crumb").write_bytes(blame._SPAN.pack(4, 5, job_left_s) + json.dumps(who).encode())
    (tmp_path / "t.stack").write_text("Timeout (1:00:01)!")
    (tmp_path / "w.exit").write_text(json.dumps({"pauses": pauses}))
    death = blame.diagnose_death(tmp_path, "t", wait_for_nanny=True)
    assert replace(death, stack="") == blame.Death(kind, reason, (4, 5))
