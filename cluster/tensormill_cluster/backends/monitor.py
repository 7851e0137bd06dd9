"""Look after a cluster from a thread, since the driver's own may be busy for minutes."""

import threading
import time
from collections.abc import Callable
from typing import Self

from tensormill_cluster.request import StillWaiting

_FIRST_WORD_S, _LONGEST_SILENCE_S = 5.0, 300.0


class Keeper:
    """Calls `tend` again and again for the length of a `with` block, until it raises.

    If `awaited`, the block does not end in the middle of a call.
    """

    def __init__(
        self, tend: Callable[[], None], every_s: float, *, awaited: bool, on_error: Callable[[], None] = lambda: None
    ) -> None:
        self._tend, self._every_s, self._awaited, self._on_error = tend, every_s, awaited, on_error
        self._error: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tensormill-keeper", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stopping.set()
        if self._awaited:
            self._thread.join()
        if isinstance(error, Exception) and error is not self._error:
            self.check()  # what the keeper found is the cause of whatever else went wrong

    def check(self) -> None:
        if self._error:
            raise self._error

    def wait_until(self, ready: Callable[[], bool], state: Callable[[], str], patience_s: float | None) -> None:
        """Raises StillWaiting, with the `state` of things, when the patience is spent."""
        started = time.monotonic()
        while not ready():
            self.check()
            if patience_s is not None and time.monotonic() - started > patience_s:
                raise StillWaiting(state())
            time.sleep(0.05)

    def _run(self) -> None:
        try:
            while not self._stopping.wait(self._every_s):
                self._tend()
        except Exception as error:
            self._error = error
            self._on_error()


class Reminder:
    """Says that a wait goes on, at doubling intervals."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.reset()

    def reset(self) -> None:
        self._since, self._due_s = time.monotonic(), _FIRST_WORD_S

    def __call__(self, state: str) -> None:
        if (waited_s := time.monotonic() - self._since) >= self._due_s:
            self._say(f"{state} ({waited_s:.0f} s so far)")
            self._due_s = waited_s + min(waited_s, _LONGEST_SILENCE_S)
