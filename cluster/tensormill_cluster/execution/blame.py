"""Find out what a worker was doing when it died, and why it died.

Dask says neither. So a task keeps a breadcrumb file that names what it is working on, faulthandler writes
the stack of a fault or an overrun beside it, and the nanny records how the process ended. A worker whose
nanny recorded nothing was lost with its node or its job, which is not the fault of what it was running.
"""

import contextlib
import faulthandler
import json
import math
import os
import signal
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from distributed import Client, Nanny, NannyPlugin, Status, get_worker

from tensormill_cluster import dask_compat
from tensormill_cluster.execution.crumb_relay import CrumbSender
from tensormill_cluster.execution.executor import CRASH, LOST, MEMORY, TIMEOUT, Death
from tensormill_cluster.worker.children import supervise_children
from tensormill_cluster.worker.job_main import STARTED, WALLTIME
from tensormill_cluster.worker.pauses import PauseLog

_SPAN = struct.Struct("<qqd")  # A span, and the seconds that its job had left when it began.
_NOTHING = (-1, -1)
_JOB_END_MARGIN_S = 10.0  # An item is stopped this long before its job would be, so that it leaves its stack.
_FAIR_SHARE = 0.8  # An item that had this much of a walltime has had its chance.


class TaskRestarted(Exception):
    """Dask started a task again after its worker died. The driver decides about retries, so the task gives up."""


class Crumb(NamedTuple):
    """The content of a breadcrumb file. The last two are infinite outside a job."""

    span: tuple[int, int] | None
    worker: str
    label: str
    pid: int
    timeout_s: float | None
    walltime_s: float
    job_left_s: float


class Breadcrumb:
    """The `Watch` of a task on a Dask worker: its breadcrumb file and its time limit."""

    def __init__(self, folder: Path, task: str, timeout_s: float | None) -> None:
        self._crumb, self._stack = folder / f"{task}.crumb", folder / f"{task}.stack"
        self._worker = get_worker()
        # faulthandler has one timer, which ends the process. So the worker must have one thread, and a nanny.
        self._alone = bool(self._worker.nanny) and self._worker.state.nthreads == 1
        self._timeout_s = timeout_s if self._alone else None
        self._armed_until = 0.0
        self._walltime_s = float(os.environ.get(WALLTIME, math.inf))
        job_ends = float(os.environ.get(STARTED, 0)) + self._walltime_s - _JOB_END_MARGIN_S
        self._job_ends_at = time.monotonic() + job_ends - time.time()

    def __enter__(self) -> Self:
        try:
            self._descriptor = os.open(self._crumb, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            raise TaskRestarted from None
        who = {"worker": self._worker.address, "pid": os.getpid(), "timeout_s": self._timeout_s}
        name = str(self._worker.name).rpartition(":")[2]  # A worker without a name has its address for one.
        who |= {"label": f"{name} ({socket.gethostname()})", "walltime_s": self._walltime_s}
        os.write(self._descriptor, _SPAN.pack(*_NOTHING, math.inf) + json.dumps(who).encode())
        self._stack_file = open(self._stack, "wb")
        if self._alone:
            faulthandler.enable(self._stack_file, all_threads=False)
            supervise_children()
        return self

    def __exit__(self, *error: object) -> None:
        self._disarm()
        if self._alone:
            faulthandler.disable()
        self._stack_file.close()
        os.close(self._descriptor)
        self._crumb.unlink(missing_ok=True)
        self._stack.unlink(missing_ok=True)

    def begin(self, start: int, stop: int, *, at_least_s: float = 0.0) -> None:
        """Record the span of items that a death would be blamed on, and restart the time limit."""
        now = time.monotonic()
        job_left_s = max(0.0, self._job_ends_at - now)
        os.pwrite(self._descriptor, _SPAN.pack(start, stop, job_left_s), 0)
        if not self._timeout_s:
            return
        # The slack lets a pipeline enforce the limit itself, and lets quick items share one timer.
        limit_s = min(max(self._timeout_s, at_least_s), job_left_s)
        if not limit_s + 0.5 <= self._armed_until - now <= limit_s + 1.001:
            faulthandler.dump_traceback_later(limit_s + 1, exit=True, file=self._stack_file)
            self._armed_until = now + limit_s + 1

    def rest(self) -> None:
        """Turn the time limit off, and blame no item for a death, until the next `begin`."""
        os.pwrite(self._descriptor, _SPAN.pack(*_NOTHING, math.inf), 0)
        self._disarm()

    def _disarm(self) -> None:
        if self._armed_until:
            faulthandler.cancel_dump_traceback_later()
            self._armed_until = 0.0


class ExitRecorder(NannyPlugin):  # type: ignore[misc]
    """Makes a nanny write a file in `folder` that says how its worker ended, or send it there by `relay_topic`."""

    def __init__(self, folder: Path, relay_topic: str | None = None) -> None:
        self.folder, self.relay_topic = folder, relay_topic
        self.name = f"tensormill-exit-recorder-{folder}"

    def setup(self, nanny: Nanny) -> None:
        self._pauses = PauseLog(lambda: nanny.pid)
        self._sender = sender = CrumbSender(nanny, self.relay_topic) if self.relay_topic else None

        def record(code: int, over_limit_pid: int | None, memory_limit: int) -> None:
            if nanny.status == Status.running:
                ended = {"code": code, "over_limit_pid": over_limit_pid, "memory_limit": memory_limit}
                with contextlib.suppress(OSError):
                    _exit_path(sender.folder if sender else self.folder, nanny.worker_address).write_text(
                        json.dumps(ended | {"pauses": self._pauses.recent()})
                    )
                if sender:
                    sender.send_remains()

        self._remove_hook = dask_compat.add_exit_hook(nanny, record)

    def teardown(self, nanny: Nanny) -> None:
        self._remove_hook()
        self._pauses.close()
        if self._sender:
            self._sender.close()


@contextlib.contextmanager
def exits_recorded(client: Client, folder: Path, relay_topic: str | None = None) -> Iterator[None]:
    """Install an `ExitRecorder` on every present and future nanny of a cluster, for the length of a block."""
    recorder = ExitRecorder(folder, relay_topic)
    client.register_plugin(recorder, name=recorder.name)
    try:
        yield
    finally:
        with contextlib.suppress(Exception):  # The cluster may be gone.
            client.unregister_worker_plugin(recorder.name, nanny=True)


def read_breadcrumb(folder: Path, task: str) -> Crumb | None:
    """Return a task's breadcrumb, or None if the task has not started or has ended."""
    try:
        content = (folder / f"{task}.crumb").read_bytes()
        start, stop, job_left_s = _SPAN.unpack_from(content)
        span = None if (start, stop) == _NOTHING else (start, stop)
        return Crumb(span=span, job_left_s=job_left_s, **json.loads(content[_SPAN.size :]))
    except (OSError, ValueError, struct.error):
        return None


def diagnose_death(folder: Path, task: str, *, wait_for_nanny: bool, is_relayed: bool = False) -> Death | None:
    """Work out why a task's worker died, from its breadcrumb, its stack and the nanny's record.

    If that record is missing and `wait_for_nanny` is true, return None, so that the caller asks again later.
    """
    try:
        stack = (folder / f"{task}.stack").read_text(errors="replace")
    except OSError:
        return None if is_relayed and wait_for_nanny else Death(LOST, "its worker was lost")
    if not (crumb := read_breadcrumb(folder, task)):
        return Death(LOST, "its worker was lost")
    try:
        ended = json.loads(_exit_path(folder, crumb.worker).read_text())
    except (OSError, ValueError):
        if wait_for_nanny:
            return None
        ended = {}
    if stack.startswith(dask_compat.TIMEOUT_DUMP_PREFIX):
        return Death(*_timeout_cause(crumb, ended.get("pauses", ())), crumb.span, stack)
    if ended:
        return Death(*_cause(ended, crumb.pid), crumb.span, stack)
    if stack:
        return Death(CRASH, f"crashed its worker: {stack.splitlines()[0]}", crumb.span, stack)
    return Death(LOST, "its worker was lost", crumb.span)


def _timeout_cause(crumb: Crumb, pauses: Sequence[tuple[float, float]]) -> tuple[str, str]:
    """Blame an item for a timeout only if it really had its time, in spite of pauses and the end of its job."""
    limit_s = min(crumb.timeout_s or 0.0, crumb.job_left_s)
    paused_s = sum(length_s for ago_s, length_s in pauses if ago_s <= limit_s + 1)
    if paused_s > 0.01 * limit_s:
        return LOST, f"timed out after its worker was paused for {paused_s:.0f} s"
    if limit_s == crumb.timeout_s:
        return TIMEOUT, f"timed out after {limit_s:g} s (--item-timeout)"
    kind = TIMEOUT if limit_s + _JOB_END_MARGIN_S >= _FAIR_SHARE * crumb.walltime_s else LOST
    return kind, f"ran for {limit_s:.0f} s, until the end of its job (`walltime` in the profile)"


def _cause(ended: dict[str, int], pid: int) -> tuple[str, str]:
    code = ended["code"]
    if ended["over_limit_pid"] == pid:
        limit = ended["memory_limit"] / 2**20
        return MEMORY, f"outgrew the worker's memory limit of {limit:.0f} MiB (--memory-limit)"
    if code >= 0:
        return CRASH, f"ended its worker process with exit code {code}"
    if -code in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return LOST, "its worker was stopped from outside"
    if -code == signal.SIGKILL:
        return MEMORY, "its worker was killed (SIGKILL), most likely for running out of memory"
    return CRASH, f"crashed its worker: {signal.strsignal(-code)} ({signal.Signals(-code).name})"


def _exit_path(folder: Path, worker: str) -> Path:
    return folder / f"{quote(worker, safe='')}.exit"
