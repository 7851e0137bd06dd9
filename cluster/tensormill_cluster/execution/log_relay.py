"""Carry what workers log to the "tensormill" logger to the driver, as Dask events."""

import contextlib
import functools
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator

from distributed import Client, get_worker

_LOGGER = logging.getLogger("tensormill")
_MOST_A_WINDOW, _WINDOW_S = 50, 30.0
_MOST_REMEMBERED, _LONGEST_TEXT = 10_000, 4_000
TOO_MANY = f"workers log more than {_MOST_A_WINDOW} messages in {_WINDOW_S:.0f} s, so some are not shown"


class Throttle:
    """Passes each text to `show` once, and keeps a flood of different texts from burying everything else."""

    def __init__(self, show: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._show, self._clock = show, clock
        self._seen: set[str] = set()
        self._window_ends, self._left = 0.0, 0

    def __call__(self, text: str) -> None:
        if self._clock() >= self._window_ends:
            self._window_ends, self._left = self._clock() + _WINDOW_S, _MOST_A_WINDOW
        if text not in self._seen and self._left <= 0:
            text = TOO_MANY
        if text not in self._seen:
            if len(self._seen) >= _MOST_REMEMBERED:
                self._seen.clear()
            self._seen.add(text)
            self._left -= 1
            self._show(text)


@contextlib.contextmanager
def logs_received(client: Client, say: Callable[[str], None], warn: Callable[[str], None]) -> Iterator[str]:
    """Show the user what this build's tasks log. Yield the topic that they must pass to `logs_sent`."""
    topic, show = f"tensormill-log-{secrets.token_hex(8)}", {False: Throttle(say), True: Throttle(warn)}

    def receive(event: tuple[float, tuple[bool, bytes]]) -> None:
        _, (is_warning, text) = event
        show[is_warning](text.decode())

    client.subscribe_topic(topic, receive)
    try:
        yield topic
    finally:
        with contextlib.suppress(Exception):  # The cluster may be gone.
            client.unsubscribe_topic(topic)


@contextlib.contextmanager
def logs_sent(topic: str) -> Iterator[None]:
    """Send what is logged during a task, from its own thread or from those that it starts, to its driver."""
    _SENDER.add_task(_throttles(topic))
    try:
        yield
    finally:
        _SENDER.remove_task()


@functools.lru_cache(maxsize=8)
def _throttles(topic: str) -> dict[bool, Throttle]:
    worker = get_worker()

    def send(is_warning: bool, text: str) -> None:
        worker.log_event(topic, (is_warning, text.encode(errors="backslashreplace")))

    return {is_warning: Throttle(functools.partial(send, is_warning)) for is_warning in (False, True)}


class _Sender(logging.Handler):
    """It is on the logger only while a task runs, so that a borrowed worker is left as it was."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._tasks: dict[int, dict[bool, Throttle]] = {}  # The throttles of each running task, by its thread.
        self._changing = threading.Lock()
        self._level_before = logging.NOTSET

    def add_task(self, throttles: dict[bool, Throttle]) -> None:
        with self._changing:
            if not self._tasks:
                self._level_before = _LOGGER.level
                _LOGGER.setLevel(min(logging.INFO, _LOGGER.getEffectiveLevel()))
                _LOGGER.addHandler(self)
            self._tasks[threading.get_ident()] = throttles

    def remove_task(self) -> None:
        with self._changing:
            del self._tasks[threading.get_ident()]
            if not self._tasks:
                _LOGGER.removeHandler(self)
                _LOGGER.setLevel(self._level_before)

    def emit(self, record: logging.LogRecord) -> None:
        own = self._tasks.get(threading.get_ident())
        try:
            for throttles in [own] if own else list(self._tasks.values()):
                throttles[record.levelno >= logging.WARNING](self.format(record)[:_LONGEST_TEXT])
        except Exception:  # A bad format string must not fail an item.
            self.handleError(record)


_SENDER = _Sender()
