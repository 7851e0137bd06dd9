"""Time spent in each named step of a task."""

import threading
import time
from collections import defaultdict


class _Clock(threading.local):
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.counted_s = 0.0


_clock = _Clock()


class timed:
    """`with timed("decode"):` adds to that step's time in the dashboard and the report.

    Steps may nest; an outer one gets only the time that its inner ones did not.
    """

    def __init__(self, step: str) -> None:
        self._step = step

    def __enter__(self) -> None:
        self._start = time.perf_counter() - _clock.counted_s

    def __exit__(self, *error: object) -> None:
        own_s = time.perf_counter() - _clock.counted_s - self._start
        _clock.seconds[self._step] += own_s
        _clock.counted_s += own_s


def take_seconds() -> dict[str, float]:
    """This thread's times since the last call."""
    seconds = dict(_clock.seconds)
    _clock.seconds.clear()
    return seconds
