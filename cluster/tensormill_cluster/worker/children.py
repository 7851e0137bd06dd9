"""Let a task start processes of its own, and make sure that they do not outlive it.

A worker that overruns its time limit or crashes has no chance to clean up. So the worker leads a process group, which
its children join, and a small shell process kills that group when the worker's end of a pipe closes.
"""

import contextlib
import functools
import multiprocessing
import os
import signal
import subprocess
from collections.abc import Iterator

import psutil

_WATCHER = 'exec 3<&0; (trap "" INT TERM HUP; read -r line <&3; kill -s KILL -- "-$0") &'
_SHARED_HELPERS = ("resource_tracker", "multiprocessing.forkserver")

_supervised: set[int] = set()
_left_running: dict[str, set[psutil.Process]] = {}


def supervise_children() -> None:
    """Call this on the thread that runs tasks, in a worker that has a process and a nanny of its own."""
    # A process outside the terminal's foreground group is stopped if it touches the terminal, as ffmpeg does.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN, signal.SIGTTOU])
    _start_watcher()


@functools.cache
def _start_watcher() -> None:
    # Pools then work as in a plain script. Dask's worker is often a daemon, which may have no children, and passes on
    # the way in which it was started itself.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)
    with contextlib.suppress(OSError):
        if os.getpgrp() != os.getpid():
            os.setpgid(0, 0)
        read_end, write_end = os.pipe()
        quiet = subprocess.DEVNULL
        subprocess.run(["/bin/sh", "-c", _WATCHER, str(os.getpid())], stdin=read_end, stdout=quiet, stderr=quiet)
        os.close(read_end)
        os.register_at_fork(after_in_child=functools.partial(_close_once, [write_end]))
        _supervised.add(os.getpid())


def _close_once(descriptors: list[int]) -> None:
    """A forked child must not keep the pipe open, and its own children may use the number for something else."""
    while descriptors:
        os.close(descriptors.pop())


@contextlib.contextmanager
def children_noted(owner: str) -> Iterator[None]:
    """Remember the processes that this block leaves running, for `end_children`."""
    before = _children()
    try:
        yield
    finally:
        if started := _children() - before:
            _left_running.setdefault(owner, set()).update(started)


def end_children(owner: str) -> None:
    """Kill what was left running, except the helpers that multiprocessing shares among all its users."""
    for child in _left_running.pop(owner, ()):
        with contextlib.suppress(psutil.Error):
            if not any(helper in " ".join(child.cmdline()) for helper in _SHARED_HELPERS):
                for process in [*child.children(recursive=True), child]:
                    with contextlib.suppress(psutil.Error):
                        process.kill()


def _children() -> set[psutil.Process]:
    if os.getpid() not in _supervised:
        return set()
    try:
        if hasattr(os, "waitid"):  # far quicker than listing every process, and most tasks start none
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return set(psutil.Process().children())
