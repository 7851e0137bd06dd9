"""Share a batch's decoding among threads, but no more of them than this process has cores for."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

_BATCHES_BETWEEN_LOOKS = 16


@cache
def _pool(pid: int, size: int) -> ThreadPoolExecutor:
    """Kept, and shared by all columns. A pool's threads do not survive a fork, hence one for each `pid`."""
    return ThreadPoolExecutor(size, "tensormill-decode")


@cache
def _usable_cores(pid: int) -> int:
    """After affinity and cgroup limits."""
    from dask.system import cpu_count

    return int(cpu_count())


def own_cores() -> int:
    """This process's share, beside its fellow DataLoader workers and training ranks. In a Dask task it is 1."""
    dask_worker, torch_data = sys.modules.get("distributed.worker"), sys.modules.get("torch.utils.data")
    if dask_worker and hasattr(dask_worker.thread_state, "key"):
        return 1
    loader = torch_data.get_worker_info() if torch_data else None
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    sharers = (loader.num_workers if loader else 1) * max(1, int(ranks) if ranks.isdecimal() else 1)
    return max(1, _usable_cores(os.getpid()) // sharers)


class Threads:
    """`most` threads, or by default as many as fit: fewer for a decoder that is seen to have threads of its own."""

    def __init__(self, most: int | None) -> None:
        self._most = most
        self._batches = 0
        self._cores_a_call = 1.0

    def run(self, call: Callable[[int], None], count: int) -> None:
        """Call for each place in `range(count)`. After an error no more calls start, and the first is raised."""
        places = deque(range(count))
        size = self._most or (own_cores() if count > 1 else 1)
        threads = min(size, count)
        if self._most is None and size > 1:
            if self._batches % _BATCHES_BETWEEN_LOOKS == 0:
                self._cores_a_call = _cores_used(call, places.popleft())
            self._batches += 1
            threads = min(threads, self.fitting(size))
        errors: dict[int, BaseException] = {}
        # The caller works too, so a batch ends even if the pool is busy with another, or with this one's parent.
        futures = [_pool(os.getpid(), size - 1).submit(_work, call, places, errors) for _ in range(threads - 1)]
        _work(call, places, errors)
        wait([future for future in futures if not future.cancel()])
        if errors:
            raise errors[min(errors)]

    def fitting(self, cores: int) -> int:
        return max(1, int(cores / self._cores_a_call + 0.25))


def _work(call: Callable[[int], None], places: deque[int], errors: dict[int, BaseException]) -> None:
    while not errors:
        try:
            place = places.popleft()
        except IndexError:
            return
        try:
            call(place)
        except BaseException as error:
            errors[place] = error


def _cores_used(call: Callable[[int], None], place: int) -> float:
    """Make one call alone. CPU time that other threads use meanwhile is the decoder's, or at least not free."""
    began, others_before = time.perf_counter(), time.process_time() - time.thread_time()
    call(place)
    others_s = time.process_time() - time.thread_time() - others_before
    return 1 + max(0.0, others_s) / max(time.perf_counter() - began, 1e-3)
