"""Signs of life from inside a long episode."""

import logging
import time
from collections.abc import Callable

_ALIVE_EVERY_S, _SAY_EVERY_S = 1.0, 10.0


class Progress:
    """Each `note` shows that the work goes on: it calls `on_alive`, and now and then it is logged."""

    def __init__(self, name: str = "", on_alive: Callable[[], object] = lambda: None) -> None:
        self._name, self._on_alive = name, on_alive
        self._alive_at = self._said_at = time.monotonic()

    def note(self, text: str) -> None:
        now = time.monotonic()
        if now - self._alive_at >= _ALIVE_EVERY_S:
            self._alive_at = now
            self._on_alive()
        if now - self._said_at >= _SAY_EVERY_S:
            self._said_at = now
            logging.getLogger("tensormill").info("%s: %s", self._name, text)
