"""Find out what a worker was doing when it died, and why it died.

Dask says neither. So a task keeps a breadcrumb file that names what it is working on, faulthandler writes
the stack of a fault or an overrun beside it, and the nanny records how the process ended. A worker whose
nanny recorded nothing was lost with its node or its job, which is not the fault of what it was running.
"""

import contextlib
import faulthandler
import json
import os
import signal
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self
from urllib.parse import quote

from distributed import Client, Nanny, NannyPlugin, Status, get_worker

from tensormill_cluster import dask_compat
from tensormill_cluster.execution.executor import CRASH, LOST, MEMORY, TIMEOUT, Death
from tensormill_cluster.worker.children import supervise_children

_SPAN = struct.Struct("<qq")
_NOTHING = (-1, -1)


class TaskRestarted(Exception):
    """Dask started a task again after its worker died. The driver decides about retries, so the task gives up."""


class Breadcrumb:
    """The `Watch` of a task on a Dask worker: its breadcrumb file and its time limit."""

    def __init__(self, folder: Path, task: str, timeout_s: float | None) -> None:
        self._crumb, self._stack = folder / f"{task}.crumb", folder / f"{task}.stack"
        self._worker = get_worker()
        # faulthandler has one timer, which ends the process. So the worker must have one thread, and a nanny.
        self._alone = bool(self._worker.nanny) and self._worker.state.nthreads == 1
        self._timeout_s = timeout_s if self._alone else None
        self._armed_until = 0.0

    def __enter__(self) -> Self:
        try:
            self._descriptor = os.open(self._crumb, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            raise TaskRestarted from None
        who = {"worker": self._worker.address, "pid": os.getpid(), "timeout_s": self._timeout_s}
        os.write(self._descriptor, _SPAN.pack(*_NOTHING) + json.dumps(who).encode())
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
        os.pwrite(self._descriptor, _SPAN.pack(start, stop), 0)
        if not self._timeout_s:
            return
        # The slack lets a pipeline enforce the limit itself, and lets quick items share one timer.
        limit_s, now = max(self._timeout_s, at_least_s), time.monotonic()
        if not limit_s + 0.5 <= self._armed_until - now <= limit_s + 1:
            faulthandler.dump_traceback_later(limit_s + 1, exit=True, file=self._stack_file)
            self._armed_until = now + limit_s + 1

    def rest(self) -> None:
        """Turn the time limit off, and blame no item for a death, until the next `begin`."""
        os.pwrite(self._descriptor, _SPAN.pack(*_NOTHING), 0)
        self._disarm()

    def _disarm(self) -> None:
        if self._armed_until:
            faulthandler.cancel_dump_traceback_later()
            self._armed_until = 0.0


class ExitRecorder(NannyPlugin):  # type: ignore[misc]
    """Makes a nanny write a file in `folder` that says how its worker ended."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = f"tensormill-exit-recorder-{folder}"

    def setup(self, nanny: Nanny) -> None:
        def record(code: int, over_limit_pid: int, memory_limit: int) -> None:
            if nanny.status == Status.running:
                ended = {"code": code, "over_limit_pid": over_limit_pid, "memory_limit": memory_limit}
                with contextlib.suppress(OSError):
                    _exit_path(self.folder, nanny.worker_address).write_text(json.dumps(ended))

        dask_compat.add_exit_hook(nanny, record)

    def teardown(self, nanny: Nanny) -> None:
        dask_compat.remove_exit_hook(nanny)


@contextlib.contextmanager
def exits_recorded(client: Client, folder: Path) -> Iterator[None]:
    """Install an `ExitRecorder` on every present and future nanny of a cluster, for the length of a block."""
    recorder = ExitRecorder(folder)
    client.register_plugin(recorder, name=recorder.name)
    try:
        yield
    finally:
        with contextlib.suppress(Exception):  # The cluster may be gone.
            client.unregister_worker_plugin(recorder.name, nanny=True)


def diagnose_death(folder: Path, task: str, *, wait_for_nanny: bool) -> Death | None:
    """Work out why a task's worker died, from its breadcrumb, its stack and the nanny's record.

    If that record is missing and `wait_for_nanny` is true, return None, so that the caller asks again later.
    """
    try:
        crumb = (folder / f"{task}.crumb").read_bytes()
        span, who = _SPAN.unpack_from(crumb), json.loads(crumb[_SPAN.size :])
        stack = (folder / f"{task}.stack").read_text(errors="replace")
    except (OSError, ValueError, struct.error):
        return Death(LOST, "its worker was lost")
    blamed = None if span == _NOTHING else span
    if stack.startswith(dask_compat.TIMEOUT_DUMP_PREFIX):
        return Death(TIMEOUT, f"timed out after {who['timeout_s']:g} s (--item-timeout)", blamed, stack)
    try:
        ended = json.loads(_exit_path(folder, who["worker"]).read_text())
    except (OSError, ValueError):
        if wait_for_nanny:
            return None
        if stack:
            return Death(CRASH, f"crashed its worker: {stack.splitlines()[0]}", blamed, stack)
        return Death(LOST, "its worker was lost", blamed)
    return Death(*_cause(ended, who["pid"]), blamed, stack)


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
