"""Bring breadcrumbs to the driver from workers that share no folder with it.

Each worker then keeps its files on its own node. Its nanny, which no item can block or crash, sends them to the driver
as Dask events, and the driver writes them to its own folder, where they are read as if the worker had written them.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from distributed import Client, Nanny
from tornado.ioloop import PeriodicCallback

_EVERY_MS = 1_000

Files = list[tuple[str, bytes | None]]
"""Names with their contents, or with None for a file that is gone."""


def node_folder(topic: str, nanny_address: str | None) -> Path:
    """Return the folder in which one nanny's workers keep their files."""
    folder = Path(tempfile.gettempdir(), f"{topic}-{hashlib.sha256(str(nanny_address).encode()).hexdigest()[:16]}")
    folder.mkdir(0o700, exist_ok=True)
    return folder


class CrumbSender:
    """Runs in a nanny, and sends the breadcrumbs that have changed once a second."""

    def __init__(self, nanny: Nanny, topic: str) -> None:
        self._nanny, self._topic = nanny, topic
        self.folder = node_folder(topic, nanny.address)
        self._sent: dict[str, bytes | None] = {}
        self._timer = PeriodicCallback(self._send_changes, _EVERY_MS)
        self._timer.start()

    def send_remains(self) -> None:
        """Send all that a dead worker left. Stacks go last, since the driver waits for those."""
        files = [one for suffix in ("crumb", "exit", "stack") for one in self._read(suffix).items()]
        self._nanny.log_event(self._topic, files)
        for name, _ in files:
            self._sent.pop(name, None)
            (self.folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        self._timer.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _send_changes(self) -> None:
        now = self._read("crumb")
        if changes := [(name, now.get(name)) for name in {*now, *self._sent} if now.get(name) != self._sent.get(name)]:
            self._nanny.log_event(self._topic, changes)
        self._sent = now

    def _read(self, suffix: str) -> dict[str, bytes | None]:
        found: dict[str, bytes | None] = {}
        for path in self.folder.glob(f"*.{suffix}"):
            with contextlib.suppress(OSError):
                found[path.name] = path.read_bytes()
        return found


@contextlib.contextmanager
def crumbs_received(client: Client, topic: str | None, folder: Path) -> Iterator[None]:
    """Write what the nannies send on this topic, if there is one, to the driver's folder."""

    def receive(event: tuple[float, Files]) -> None:
        for name, content in event[1]:
            path = folder / os.path.basename(name)
            with contextlib.suppress(OSError):
                if content is None:
                    path.unlink()
                else:
                    (folder / "arriving").write_bytes(content)
                    os.replace(folder / "arriving", path)

    if topic:
        client.subscribe_topic(topic, receive)
    try:
        yield
    finally:
        if topic:
            with contextlib.suppress(Exception):  # The cluster may be gone.
                client.unsubscribe_topic(topic)
