"""Notifications through apprise. They go from a thread of their own, so a dead endpoint never holds up a build."""

import logging
import queue
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from tensormill.api.wording import outcome, pace
from tensormill.core.contract.events import Event, Finished, Progress, Stopped
from tensormill.errors import Refused

_LAST_WORD_S = 5.0


class Notifier:
    def __init__(self, urls: Sequence[str], interval_s: float, out_dir: Path) -> None:
        import apprise

        self._services = {number: apprise.Apprise() for number in range(1, len(urls) + 1)}
        self._warned: set[int] = set()
        for number, url in enumerate(urls, start=1):
            if not self._services[number].add(url):  # A URL may hold a secret, so messages give only its number.
                raise Refused(f"--notify: URL {number} is not one that apprise knows, such as json://HOST/PATH.")
        self._title = f"tensormill: {out_dir}"
        self._interval_s, self._next_at = interval_s, time.monotonic() + interval_s
        self._outbox: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
        self._sender = threading.Thread(target=self._send, name="tensormill-notify", daemon=True)

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._outbox.put(None)
        self._sender.join(_LAST_WORD_S)
        if self._sender.is_alive():
            logging.getLogger("tensormill").warning(
                "--notify: no answer in %.0f seconds, so the last notification may not have arrived.", _LAST_WORD_S
            )

    def __call__(self, event: Event) -> None:
        match event:
            case Progress() if self._interval_s and time.monotonic() >= self._next_at and self._outbox.empty():
                self._next_at = time.monotonic() + self._interval_s
                self._outbox.put(("info", f"{event.stage}: {pace(event)}"))
            case Finished(summary):
                self._outbox.put(("warning" if summary.items.failed else "success", f"Finished. {outcome(summary)}"))
            case Stopped(reason):
                self._outbox.put(("failure", f"Stopped: {reason}"))

    def _send(self) -> None:
        while message := self._outbox.get():
            for number in self._services:
                if not self._delivered(number, *message) and number not in self._warned:
                    self._warned.add(number)
                    logging.getLogger("tensormill").warning(
                        "--notify: URL %d refused a notification or could not be reached. "
                        "To see why, run: apprise -vv -b test URL",
                        number,
                    )

    def _delivered(self, number: int, kind: str, text: str) -> bool:
        import apprise

        service, plain = self._services[number], apprise.NotifyFormat.TEXT
        try:
            return bool(service.notify(text, self._title, notify_type=apprise.NotifyType(kind), body_format=plain))
        except Exception:  # A service's plugin may raise anything.
            return False
