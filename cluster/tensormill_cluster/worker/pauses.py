"""Notice when a worker did not run: Ctrl-Z, suspension by the queue, or a laptop's sleep.

The timer behind an item's time limit keeps counting then. So the nanny notes each pause, and a timeout that follows one
is not held against the item.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable

import psutil

_TICK_S, _LATE_S = 0.5, 0.75
_BUSY_SHARE = 0.05  # If this process used more of a gap than this, it was not paused, and another thread had the GIL.


class PauseLog:
    """Watches this process and the worker that `worker_pid` names, from a thread of its own, until `close`."""

    def __init__(self, worker_pid: Callable[[], int | None]) -> None:
        self._worker_pid, self._last = worker_pid, self._clocks()
        self._pauses: deque[tuple[float, float]] = deque(maxlen=1000)  # When each ended, and how long it was.
        self._ticking, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._run, name="tensormill-pauses", daemon=True).start()

    def recent(self) -> list[tuple[float, float]]:
        """Return how many seconds ago each pause ended, and how long it was."""
        self._tick()
        with self._ticking:
            return [(time.monotonic() - ended, length_s) for ended, length_s in self._pauses]

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(_TICK_S):
            self._tick()

    def _tick(self) -> None:
        with self._ticking:
            now = self._clocks()
            steady_s, wall_s, used_s = (after - before for after, before in zip(now, self._last, strict=True))
            gap_s, self._last = max(steady_s, wall_s), now  # Only the wall clock counts a machine's sleep.
            if (gap_s > _TICK_S + _LATE_S and used_s < _BUSY_SHARE * gap_s) or self._worker_is_stopped():
                self._pauses.append((now[0], gap_s))

    def _worker_is_stopped(self) -> bool:
        with contextlib.suppress(psutil.Error, AttributeError):  # The worker may be restarting.
            pid = self._worker_pid()
            return pid is not None and psutil.Process(pid).status() == psutil.STATUS_STOPPED
        return False

    @staticmethod
    def _clocks() -> tuple[float, float, float]:
        return time.monotonic(), time.time(), time.process_time()
