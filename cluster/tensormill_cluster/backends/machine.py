"""The memory, cores and open files that this process may really use."""

import contextlib
import math
import resource
from collections.abc import Iterator
from pathlib import Path

from tensormill_cluster.request import ClusterError

_FILES_A_WORKER, _OTHER_FILES = 12, 128


def usable_memory(root: Path = Path("/")) -> int:
    """Return the bytes of memory. Dask reads only the root cgroup, and so misses the limit of a Slurm job."""
    from distributed.system import memory_limit

    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [limit for group in _cgroups(root, "memory") for name in names for limit in _numbers(group / name)]
    return int(min([memory_limit(), *limits]))


def usable_cores(root: Path = Path("/")) -> int:
    """Return the number of cores, within this process's affinity and the CPU quotas of its cgroups."""
    from dask.system import cpu_count

    counts = [cpu_count()]
    for group in _cgroups(root, "cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota_and_period := [number for name in names for number in _numbers(group / name)]) == 2:
            counts.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    return int(min(counts))


@contextlib.contextmanager
def open_files_for(workers: int, each: int = _FILES_A_WORKER) -> Iterator[None]:
    """Raise the soft limit on open files for a while. It is often 1,024, and 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = each * workers + _OTHER_FILES
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        yield
        return
    most = 2 * needed if hard == resource.RLIM_INFINITY else hard
    if most < needed:
        raise ClusterError(
            f"{workers} workers need about {needed} open files, and the hard limit is {hard} (ulimit -Hn). "
            f"Have it raised, or give --workers {max(1, (hard - _OTHER_FILES) // each)}."
        )
    with contextlib.suppress(ValueError):  # macOS has a further limit, which it does not report.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2 * needed), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of all its ancestors, in cgroups v1 and v2."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                inside = Path(group.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / part for part in (inside, *inside.parents))


def _numbers(path: Path) -> list[int]:
    """Return the positive numbers in a cgroup's file. Both "max" and -1 mean that there is no limit."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdecimal() and int(word)]
    except OSError:
        return []
