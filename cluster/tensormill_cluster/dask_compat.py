"""Every private or undocumented use of Dask, dask-jobqueue and CPython, each with the reason for it.

Check this file before raising the version caps in pyproject.toml: tests/cluster/test_dask_compat.py has a test for
each function, which fails when what it relies on has moved. Dask is imported inside the functions, because the fork
server must start before the driver imports Dask.
"""

import contextlib
import functools
import importlib
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import multiprocessing.spawn
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

    from distributed import Client, LocalCluster, Nanny, Scheduler, Worker
    from distributed import Future as DaskFuture

T = TypeVar("T")

LATE_WORKER_IMPORTS = ("distributed.http.statics", "tornado.platform.asyncio", "numpy.ma")
"""Modules that a worker imports only once it runs. The fork server preloads them, so that they are imported once."""

TIMEOUT_DUMP_PREFIX = "Timeout ("
"""How faulthandler starts the stack of a timeout. Nothing else tells a timeout from an ordinary exit with code 1."""

_USERS, _OVERRIDING = "tensormill_users", threading.Lock()

_FORK_SERVER: Any = multiprocessing.forkserver._forkserver

start_fork_server = _FORK_SERVER.ensure_running
"""Starts the fork server now, so that its imports overlap the driver's. The public API waits for the first child."""

start_resource_tracker = multiprocessing.resource_tracker.ensure_running
"""Call this before blocking SIGINT. CPython otherwise starts the tracker with the first child, and unblocks SIGINT."""


def fork_server_pid() -> int | None:
    """Return the pid of this process's fork server, if it runs. CPython has no public way to ask."""
    pid: int | None = _FORK_SERVER._forkserver_pid
    return pid


def fork_server_preload(modules: Sequence[str]) -> contextlib.AbstractContextManager[None]:
    """Set the modules that the fork server imports. After `set_forkserver_preload`, the user's list would be lost."""
    return _replaced(_FORK_SERVER, "_preload_modules", list(modules))


def stop_fork_server() -> None:
    """Kill the fork server, so that the next build starts a fresh one. CPython has no public way to stop it."""
    if pid := fork_server_pid():
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            _FORK_SERVER._stop()


def main_module_hidden() -> contextlib.AbstractContextManager[None]:
    """Stop new workers from importing the user's script, so that the script needs no `__main__` guard.

    What the script defines reaches them through cloudpickle instead. multiprocessing has no setting for this, and
    only the name that Dask gives a worker's process tells it from a process that the user starts.
    """
    original = multiprocessing.spawn.get_preparation_data

    def without_main(name: str) -> dict[str, Any]:
        is_worker = name.startswith("Dask Worker")
        return {key: value for key, value in original(name).items() if not (is_worker and key.startswith("init_main"))}

    return _replaced(multiprocessing.spawn, "get_preparation_data", without_main)


def add_exit_hook(nanny: "Nanny", hook: Callable[[int, int | None, int], None]) -> Callable[[], None]:
    """Call `hook` when a nanny's worker ends, before it is restarted. A `NannyPlugin` is not told of that.

    The hook gets the exit code, the pid that the nanny last killed for its memory, and the memory limit in bytes.
    Return a function that removes this hook and leaves those of other builds.
    """

    async def report_and_restart(code: int) -> None:
        for each in list(_users(nanny)):
            with contextlib.suppress(Exception):  # Nothing may keep the nanny from restarting its worker.
                memory = nanny.memory_manager
                each(code, getattr(memory, "_last_terminated_pid", None), memory.memory_limit)
        await type(nanny)._on_worker_exit(nanny, code)

    return _override(nanny, "_on_worker_exit", report_and_restart, hook)


def keep_nannies(cluster: "LocalCluster") -> Callable[[], None]:
    """Stop a cluster from closing nannies, and return a function that undoes this.

    Some time after each crash, a `SpecCluster` closes the nanny for good if its worker is absent at that moment, as it
    is after a further crash. The setting for that delay would also reach every other cluster of this process.
    """
    base = importlib.import_module("distributed.deploy.cluster").Cluster
    return _override(cluster, "_update_worker_status", functools.partial(base._update_worker_status, cluster), object())


def is_adaptive(cluster: object) -> bool:
    """Return whether `adapt` was called on a cluster, which then starts workers when tasks need them."""
    return getattr(cluster, "_adaptive", None) is not None


def pause(worker: "Worker") -> None:
    """Let a worker finish its running task and start no other. Dask's `close_gracefully` would drop that task."""
    from distributed import Status

    worker.status = Status.paused


def run_worker_command(arguments: Sequence[str]) -> None:
    """Run `dask worker` in this process, so that it inherits the Dask configuration that the caller has set."""
    importlib.import_module("distributed.cli.dask_worker").main(list(arguments))


def run_on_workers(client: "Client", function: Callable[..., T], *arguments: object, wait_s: float, **how: Any) -> Any:
    """Call `Client.run` with a time limit, for which it has no documented argument. A worker may hold the GIL."""
    return client.run(function, *arguments, callback_timeout=wait_s, **how)


def outlived_a_worker(worker: "Worker") -> bool:
    """Return whether the task that calls this had been given to a worker that then died. Only the scheduler knows.

    This is `Client.run_on_scheduler`, without the cost of a client in each worker.
    """
    dumps = importlib.import_module("distributed.protocol.pickle").dumps
    request = {"function": dumps(_deaths_of), "args": dumps((worker.get_current_task(),))}
    answer = importlib.import_module("distributed.utils").sync(worker.loop, worker.scheduler.run_function, **request)
    return bool(answer.get("result"))


def _deaths_of(key: Any, dask_scheduler: "Scheduler") -> int:
    return int(dask_scheduler.tasks[key].suspicious)


def run_on_client_loop(client: "Client", coroutine: Coroutine[Any, Any, T]) -> "Future[T]":
    """Start a coroutine on a synchronous client's event loop. The client's own methods would wait for it to end."""
    import asyncio

    return asyncio.run_coroutine_threadsafe(coroutine, client.loop.asyncio_loop)


async def gather_now(client: "Client", futures: Sequence["DaskFuture"]) -> list[Any]:
    """Fetch results in a request of their own, and raise `LookupError` if any task has none at this moment.

    `Client.gather` merges concurrent calls and has at most five requests open, so workers that do not answer would
    hold back the results of all others.
    """
    if all(future.status == "finished" for future in futures):
        answer = await client.scheduler.gather(keys=[future.key for future in futures])
        if answer["status"] == "OK":
            return [answer["data"][future.key] for future in futures]
    raise LookupError("A task has failed, or its result was lost.")


def version_warning_ignored() -> contextlib.AbstractContextManager[None]:
    """Silence Dask's warning about differing versions, since the preflight check reports them with their cure."""
    category = importlib.import_module("distributed.versions").VersionMismatchWarning
    return warnings.catch_warnings(action="ignore", category=category)


def interface_address(interface: str) -> str:
    """Return the address that a worker picks for `--interface`, so that the scheduler picks its own the same way."""
    return str(importlib.import_module("distributed.utils").get_ip_interface(interface))


def http_address(scheduler: "Scheduler") -> tuple[str, int]:
    """Return where a scheduler's dashboard listens. Dask's public link names the workers' network instead."""
    return scheduler.http_server.address, scheduler.http_server.port


def format_link(host: str, port: int) -> str:
    """Fill in the `distributed.dashboard.link` template as Dask does, but for a host that the caller chooses."""
    return str(importlib.import_module("distributed.utils").format_dashboard_link(host, port))


def add_routes(scheduler: "Scheduler", routes: Sequence[tuple[Any, ...]]) -> Callable[[], None]:
    """Add Tornado routes to a running scheduler, and return a function that removes them.

    Dask's `distributed.scheduler.http.routes` setting is read only at start-up, and its routes stay for good.
    """
    rules = scheduler.http_application.default_router.rules
    before = list(rules)
    scheduler.http_application.add_handlers(r".*", routes)
    (added,) = [rule for rule in rules if rule not in before]
    return lambda: rules.remove(added)


def load_dashboard_on_demand(scheduler: "Scheduler") -> None:
    """Load Dask's dashboard when someone first opens it. The public `dashboard=True` adds 0.7 s to every build."""
    from tornado import web

    class Loader(web.Application):
        """The scheduler asks this application about each unknown path, and then the dashboard that it has added."""

        loaded = False

        def find_handler(self, request: object, **options: object) -> Any:
            if not self.loaded:
                self.loaded, dashboard = True, importlib.import_module("distributed.dashboard.scheduler")
                dashboard.connect(scheduler.http_application, scheduler.http_server, scheduler, prefix="/")
                scheduler.http_application.applications[-1].transforms[:0] = self.transforms

    scheduler.http_application.add_application(Loader())


def add_page_transform(scheduler: "Scheduler", transform: type) -> Callable[[], None]:
    """Pass the dashboard's pages through a Tornado `OutputTransform`, and return a function that stops that.

    Dask fixes the entries of the top bar when the dashboard starts, and has no setting for them.
    """
    for application in scheduler.http_application.applications:
        application.transforms.insert(0, transform)

    def remove() -> None:
        for application in scheduler.http_application.applications:
            application.transforms[:] = [other for other in application.transforms if other is not transform]

    return remove


def edit_progress_bars(edit: Callable[[dict[str, dict[str, int]]], None]) -> Callable[[], None] | None:
    """Let `edit` change the counts behind the bars on /status, and return a function that stops that.

    The counts are by state and then by name. Return None if no dashboard is loaded yet, rather than load Bokeh.
    """
    module = sys.modules.get("distributed.dashboard.components.scheduler")
    if not hasattr(module, "progress_quads"):
        return None

    def edited_bars(counts: dict[str, dict[str, int]], *layout: int) -> Any:
        for each in _users(module):
            each(counts)
        return original(counts, *layout)

    original = importlib.import_module("distributed.diagnostics.progress_stream").progress_quads
    return _override(module, "progress_quads", edited_bars, edit, original)


def start_performance_report(client: "Client", start: float) -> Callable[[], str]:
    """Start recording, and return a function that renders Dask's performance report since the Unix time `start`.

    The public `performance_report` needs a default client, and setting one would capture the user's own Dask calls.
    """
    count = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.monitor.count)
    client.get_task_stream(start=0, stop=0)  # A scheduler records tasks only once it has been asked for them.
    return lambda: client.sync(client.scheduler.performance_report, start=start, last_count=count, mode="inline")


def import_jobqueue() -> Any:
    """Import dask-jobqueue without the SIGINT handler that it installs.

    That handler turns Ctrl-C into a silent exit with status 0, and installing it fails outside the main thread.
    """
    with _replaced(signal, "signal", lambda *_: None):
        return importlib.import_module("dask_jobqueue")


def job_script(scheduler: str, /, **options: Any) -> tuple[str, str, str]:
    """Return a job's script, its submit command and its cancel command. `options` are those of a `JobQueueCluster`.

    The documented cluster classes would start a scheduler, and would submit jobs with no time limit on the command.
    """
    names = {"slurm": "SLURM", "pbs": "PBS", "lsf": "LSF", "sge": "SGE", "htcondor": "HTCondor"}
    job = getattr(import_jobqueue(), f"{names[scheduler]}Cluster").job_cls(**options)
    job.executable = "/bin/bash"  # Only HTCondor reads this. Its default is /bin/sh, and set-up lines may need bash.
    return job.job_script(), job.submit_command, job.cancel_command


def pbs_memory(size: int) -> str:
    """Write a number of bytes as dask-jobqueue does for PBS. It skips that when it is given a `resource_spec`."""
    return str(import_jobqueue().pbs.pbs_format_bytes_ceil(size))


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def override_pool_pickling(reducer: Callable[[Any, Any], Any]) -> None:
    """Make `reducer` the `reducer_override` of the pickler with which multiprocessing sends objects to processes."""
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.reducer_override = reducer  # type: ignore[method-assign]


def _users(owner: object) -> list[Any]:
    users: list[Any] = vars(owner).get(_USERS, [])
    return users


def _override(
    owner: object, method: str, replacement: object, user: object, original: object = None
) -> Callable[[], None]:
    """Replace a method of one object until each of its users has called the function that it got."""
    with _OVERRIDING:
        vars(owner).update({_USERS: [*_users(owner), user], method: replacement})

    def leave() -> None:
        with _OVERRIDING:
            vars(owner)[_USERS] = [other for other in _users(owner) if other is not user]
            if not _users(owner):
                del vars(owner)[_USERS]
                vars(owner).pop(method, None)
                vars(owner).update({method: original} if original else {})

    return leave
