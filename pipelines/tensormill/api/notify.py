"""Notifications through apprise. They go from a thread of their own, so a dead endpoint never holds up a build."""

import contextlib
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

        self._apprise = apprise.Apprise()
        for number, url in enumerate(urls, start=1):
            if not self._apprise.add(url):  # the URL may hold a secret, so the message leaves it out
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
        import apprise

        while message := self._outbox.get():
            with contextlib.suppress(Exception):
                kind, text = apprise.NotifyType(message[0]), apprise.NotifyFormat.TEXT
                self._apprise.notify(message[1], self._title, notify_type=kind, body_format=text)
