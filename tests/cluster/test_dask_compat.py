"""One test for each private or undocumented name that dask_compat relies on, against the installed libraries."""

import asyncio
import inspect
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import warnings

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, Status
from tornado.web import RequestHandler

from commands import wait_until
from tensormill_cluster import dask_compat
from tensormill_cluster.dashboard.status import TopBarScript, count_items


def python(code, folder):
    """Run a script in a fresh process, which has no fork server and has imported nothing."""
    (folder / "script.py").write_text(f"from tensormill_cluster import dask_compat\n{code}")
    ran = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def own():
    """A client of a cluster without a dashboard, whose worker these tests may kill."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),  # Else Dask resumes any paused worker at once.
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=2**30, silence_logs=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def get(scheduler, path):
    host, port = dask_compat.http_address(scheduler)
    with urllib.request.urlopen(f"http://{host}:{port}{path}") as response:
        return response.read().decode()


def test_importing_dask_compat_or_the_fork_server_imports_no_dask(tmp_path):
    code = "import sys, tensormill_cluster.backends.fork_server\nprint({'dask', 'tornado'} & set(sys.modules))"
    assert python(code, tmp_path) == "set()\n"


@pytest.mark.parametrize("module", dask_compat.LATE_WORKER_IMPORTS)
def test_late_worker_imports_exist(module):
    assert __import__(module)


def test_timeout_dump_prefix_starts_faulthandlers_dump():
    code = "import faulthandler, signal; faulthandler.dump_traceback_later(0.01, exit=True); signal.pause()"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stderr.startswith(dask_compat.TIMEOUT_DUMP_PREFIX)


def test_fork_server_preload_start_fork_server_fork_server_pid_and_stop_fork_server(tmp_path):
    (tmp_path / "marks.py").write_text("import os, pathlib; pathlib.Path(f'{os.getpid()}.pid').touch()")
    code = """
import os, time
os.environ["PYTHONPATH"] = os.getcwd()
assert dask_compat.fork_server_pid() is None
with dask_compat.fork_server_preload(["marks"]):
    dask_compat.start_fork_server()
pid = dask_compat.fork_server_pid()
while not os.path.exists(f"{pid}.pid"):
    time.sleep(0.01)
dask_compat.stop_fork_server()
assert dask_compat.fork_server_pid() is None
print(pid)
"""
    assert not psutil.pid_exists(int(python(code, tmp_path)))


def test_start_resource_tracker_keeps_sigint_blocked_when_a_child_starts(tmp_path):
    code = """
import multiprocessing, signal
if __name__ == "__main__":
    dask_compat.start_resource_tracker()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    multiprocessing.get_context("spawn").Process(target=int).start()
    print(signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""
    assert python(code, tmp_path) == "True\n"


def test_main_module_hidden_keeps_a_worker_from_running_the_script(tmp_path):
    code = """
print(__name__, flush=True)
if __name__ == "__main__":
    from distributed import LocalCluster
    with dask_compat.main_module_hidden():
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None).close()
"""
    assert python(code, tmp_path) == "__main__\n"


def test_add_exit_hook_reports_a_kill_for_memory_until_it_is_removed(own):
    (nanny,), exits = own.cluster.workers.values(), []
    pid, before = nanny.pid, set(vars(nanny))
    remove_other = dask_compat.add_exit_hook(nanny, lambda *ended: None)
    remove_broken = dask_compat.add_exit_hook(nanny, lambda *ended: 1 / 0)
    remove = dask_compat.add_exit_hook(nanny, lambda *ended: exits.append(ended))
    remove_other()

    def exceed_the_limit():
        memory = nanny.memory_manager
        usual, memory.memory_terminate_fraction = memory.memory_terminate_fraction, 0.001
        memory.memory_monitor(nanny)
        memory.memory_terminate_fraction = usual

    nanny.loop.add_callback(exceed_the_limit)
    assert wait_until(lambda: exits)[0][1:] == (pid, 2**30)
    assert own.submit(os.getpid, pure=False).result() != pid
    remove()
    remove_broken()
    assert "_on_worker_exit" not in set(vars(nanny)) - before


def test_pause_is_seen_by_the_scheduler(own):
    own.wait_for_workers(1)
    own.run(lambda dask_worker: dask_compat.pause(dask_worker))
    try:
        assert wait_until(lambda: [one.status for one in own.cluster.scheduler.workers.values()] == [Status.paused])
    finally:
        own.run(lambda dask_worker: setattr(dask_worker, "status", Status.running))


def test_run_worker_command_is_dasks_worker_command(capsys):
    with pytest.raises(SystemExit, match="0"):
        dask_compat.run_worker_command(["--help"])
    assert "--nworkers" in capsys.readouterr().out


def test_run_on_workers_gives_up_after_its_time_limit(own):
    async def never():
        await asyncio.Event().wait()

    assert list(dask_compat.run_on_workers(own, abs, -1, wait_s=300).values()) == [1]
    with pytest.raises(TimeoutError):
        dask_compat.run_on_workers(own, never, wait_s=0.01)


def test_run_on_client_loop_can_await_the_clients_methods(own):
    async def store():
        await own.set_metadata(["a", "b"], 1)
        return threading.current_thread()

    assert dask_compat.run_on_client_loop(own, store()).result() is not threading.current_thread()
    assert own.get_metadata(["a", "b"]) == 1


def test_gather_now_gives_results_in_order_and_raises_for_a_failed_task(own):
    futures = [own.submit(int, text, key=("number", text)) for text in ("2", "1", "x")]
    wait_until(lambda: all(future.done() for future in futures))
    assert dask_compat.run_on_client_loop(own, dask_compat.gather_now(own, futures[:2])).result() == [2, 1]
    with pytest.raises(LookupError):
        dask_compat.run_on_client_loop(own, dask_compat.gather_now(own, futures)).result()


def test_version_warning_ignored_hides_only_that_warning():
    from distributed.versions import VersionMismatchWarning

    with warnings.catch_warnings(record=True, action="always") as seen, dask_compat.version_warning_ignored():
        warnings.warn(VersionMismatchWarning("versions"), stacklevel=1)
        warnings.warn("other", stacklevel=1)
    assert [str(warning.message) for warning in seen] == ["other"]


def test_interface_address_of_loopback():
    assert dask_compat.interface_address(socket.if_indextoname(1)) == "127.0.0.1"


def test_http_address_and_format_link_give_dasks_own_link(own):
    assert dask_compat.format_link(*dask_compat.http_address(own.cluster.scheduler)) == own.dashboard_link


def test_add_routes_serves_a_page_until_it_is_removed(own):
    class Hello(RequestHandler):
        def get(self):
            self.write("hello")

    remove = dask_compat.add_routes(own.cluster.scheduler, [("/hello", Hello)])
    assert get(own.cluster.scheduler, "/hello") == "hello"
    remove()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(own.cluster.scheduler, "/hello")


def test_load_dashboard_on_demand_serves_the_status_page(own):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(own.cluster.scheduler, "/status")
    dask_compat.load_dashboard_on_demand(own.cluster.scheduler)
    assert "Bokeh" in get(own.cluster.scheduler, "/status")


def test_start_performance_report_records_the_tasks_that_follow(own):
    render = dask_compat.start_performance_report(own, time.time())
    own.submit(int, key="recognisable").result()
    assert "recognisable" in render()


def test_import_jobqueue_leaves_ctrl_c_alone(tmp_path):
    code = """
import signal
before = signal.getsignal(signal.SIGINT)
print(dask_compat.import_jobqueue().__name__, signal.getsignal(signal.SIGINT) is before)
"""
    assert python(code, tmp_path) == "dask_jobqueue True\n"


@pytest.mark.parametrize(
    ("scheduler", "submit", "cancel"),
    [
        ("slurm", "sbatch", "scancel"),
        ("pbs", "qsub", "qdel"),
        ("lsf", "bsub", "bkill"),
        ("sge", "qsub", "qdel"),
        ("htcondor", "condor_submit", "condor_rm"),
    ],
)
def test_job_script_gives_the_script_and_the_commands(scheduler, submit, cancel):
    options = {"scheduler": "tcp://127.0.0.1:1", "name": "job", "cores": 1, "memory": "1GB"}
    script, *commands = dask_compat.job_script(scheduler, **options, **{"disk": "1GB"} if "condor" in submit else {})
    assert "tcp://127.0.0.1:1" in script
    assert [command.split()[0] for command in commands] == [submit, cancel]


def test_pbs_memory_rounds_up():
    assert dask_compat.pbs_memory(20 * 2**30 + 1) == "21GB"


def test_keep_nannies_stops_a_cluster_from_scheduling_a_nannys_end_and_is_adaptive_sees_adapt(own):
    cluster = own.cluster
    assert "lost-worker-timeout" in inspect.getsource(cluster._update_worker_status)
    first, second = dask_compat.keep_nannies(cluster), dask_compat.keep_nannies(cluster)
    first()
    assert "lost-worker-timeout" not in inspect.getsource(cluster._update_worker_status.func)
    second()
    assert "_update_worker_status" not in vars(cluster)
    assert not dask_compat.is_adaptive(cluster)
    cluster.adapt(minimum=1, maximum=1).stop()
    assert dask_compat.is_adaptive(cluster)


def test_add_page_transform_and_edit_progress_bars_change_the_status_page_until_they_are_removed(client):
    from distributed.dashboard.components import scheduler as components

    scheduler, original = client.cluster.scheduler, components.progress_quads
    remove = dask_compat.add_page_transform(scheduler, TopBarScript)
    assert "build-top-bar.js" in get(scheduler, "/workers")
    remove()
    assert "build-top-bar.js" not in get(scheduler, "/workers")
    stages = [{"name": "my stage", "done": 7, "failed": 1, "total": 30}]
    remove = dask_compat.edit_progress_bars(lambda counts: count_items(counts, [{"stages": stages}]))
    states = ("all", "memory", "erred", "released", "processing", "waiting", "queued", "no_worker")
    assert components.progress_quads({state: {"my_stage": 4} for state in states})["done"] == ["7 / 30"]
    remove()
    assert components.progress_quads is original


def test_a_task_knows_whether_it_outlived_a_worker(own):
    def die_once():
        from distributed import get_worker

        return dask_compat.outlived_a_worker(get_worker()) or os._exit(1)

    before = list(own.nthreads())
    assert own.submit(die_once, pure=False).result(timeout=120) and list(own.nthreads()) != before
