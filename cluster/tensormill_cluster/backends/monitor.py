"""Poll a cluster from a background thread, since the driver's main thread may be busy for minutes."""

import threading
import time
from collections.abc import Callable
from typing import Self

from tensormill_cluster.request import StillWaiting

_FIRST_NOTICE_S, _LONGEST_INTERVAL_S = 5.0, 300.0


class Monitor:
    """Calls `poll` every `every_s` seconds during a `with` block, and stops at the first exception that it raises.

    `check` raises that exception in the caller's thread. With `join`, leaving the block waits for a call in progress.
    """

    def __init__(
        self,
        poll: Callable[[], None],
        every_s: float,
        *,
        join: bool,
        on_error: Callable[[], None] = lambda: None,
    ) -> None:
        self._poll, self._every_s, self._join, self._on_error = poll, every_s, join, on_error
        self._error: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tensormill-monitor", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stopping.set()
        if self._join:
            self._thread.join()
        if isinstance(error, Exception) and error is not self._error:
            self.check()  # The monitor's error is the likely cause of the block's own, so report that instead.

    def check(self) -> None:
        if self._error:
            raise self._error

    def wait_until(self, ready: Callable[[], bool], state: Callable[[], str], patience_s: float | None) -> None:
        """Wait until `ready()` is true. After `patience_s` seconds, raise StillWaiting with the text of `state()`."""
        started = time.monotonic()
        while not ready():
            self.check()
            if patience_s is not None and time.monotonic() - started > patience_s:
                raise StillWaiting(state())
            time.sleep(0.05)

    def _run(self) -> None:
        try:
            while not self._stopping.wait(self._every_s):
                self._poll()
        except Exception as error:
            self._error = error
            self._on_error()


class WaitNotice:
    """Tells the user that a wait is still going on, at intervals that double."""

    def __init__(self, say: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._say, self._clock = say, clock
        self.reset()

    def reset(self) -> None:
        self._since, self._due_s = self._clock(), _FIRST_NOTICE_S

    def __call__(self, state: str) -> None:
        if (waited_s := self._clock() - self._since) >= self._due_s:
            self._say(f"{state} ({waited_s:.0f} s so far)")
            self._due_s = waited_s + min(waited_s, _LONGEST_INTERVAL_S)
