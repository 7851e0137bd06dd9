"""The dashboard's /build page, which shows a snapshot that each driver sends to the scheduler."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin
from tornado.web import RequestHandler

from tensormill_cluster import dask_compat
from tensormill_cluster.dashboard.status import TopBarScript, count_items

_NAME = "tensormill-build-page"
_EVERY_S = 0.5
_POLICY = "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:"


@contextlib.contextmanager
def build_page(client: Client, snapshot: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Show what `snapshot` returns for the length of a `with` block. The build never waits for the page."""
    key, over = secrets.token_hex(8), asyncio.Event()

    async def publish() -> None:
        with contextlib.suppress(Exception):  # If the scheduler is gone, the build itself reports that.
            await client.run_on_scheduler(_open, key, client.id)
            while not over.is_set():
                await client.run_on_scheduler(_store, key, snapshot())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), _EVERY_S)
            await client.run_on_scheduler(_close, key)

    publishing = dask_compat.run_on_client_loop(client, publish())
    try:
        yield
    finally:
        if client.status == "running":
            client.loop.add_callback(over.set)
            with contextlib.suppress(TimeoutError):
                publishing.result(timeout=5)


class _BuildPagePlugin(SchedulerPlugin):  # type: ignore[misc]
    """Serves the page on a scheduler, and removes itself when the last build has ended."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.clients: dict[str, str] = {}  # Maps each snapshot's key to the id of its client.
        self.snapshots: dict[str, dict[str, Any]] = {}
        self._scheduler = scheduler
        routes = [(r"/build", _PageHandler), (r"/build\.json", _SnapshotsHandler, {"scheduler": scheduler})]
        self._undo = [dask_compat.add_routes(scheduler, [*routes, (r"/build-top-bar\.js", _TopBarHandler)])]
        self._undo.append(dask_compat.add_page_transform(scheduler, TopBarScript))
        self._edits_bars = False
        scheduler.add_plugin(self, name=_NAME)

    def store(self, key: str, snapshot: dict[str, Any]) -> None:
        self.snapshots[key] = snapshot
        if not self._edits_bars and (
            undo := dask_compat.edit_progress_bars(lambda counts: count_items(counts, list(self.snapshots.values())))
        ):
            self._edits_bars = True
            self._undo.append(undo)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """Drop the snapshots of a client that has gone, so that a killed driver leaves nothing behind."""
        for key in [key for key, owner in self.clients.items() if owner == client]:
            self.drop(key)

    def drop(self, key: str) -> None:
        del self.clients[key]
        self.snapshots.pop(key, None)
        if not self.clients:
            for undo in self._undo:
                undo()
            self._scheduler.remove_plugin(_NAME)


class _PageHandler(RequestHandler):
    def get(self) -> None:
        nonce = secrets.token_hex(16)
        self.set_header("Content-Security-Policy", _POLICY.format(nonce))
        self.write(Path(__file__).with_suffix(".html").read_text(encoding="utf-8").replace("NONCE", nonce))


class _TopBarHandler(RequestHandler):
    def get(self) -> None:
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.write(Path(__file__).with_name("top_bar.js").read_bytes())


class _SnapshotsHandler(RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        snapshots = self._scheduler.plugins[_NAME].snapshots
        self.write({"workers": len(self._scheduler.workers), "builds": list(snapshots.values())})


def _open(key: str, client: str, dask_scheduler: Scheduler) -> None:
    page = dask_scheduler.plugins.get(_NAME) or _BuildPagePlugin(dask_scheduler)
    page.clients[key] = client


def _store(key: str, snapshot: dict[str, Any], dask_scheduler: Scheduler) -> None:
    dask_scheduler.plugins[_NAME].store(key, snapshot)


def _close(key: str, dask_scheduler: Scheduler) -> None:
    dask_scheduler.plugins[_NAME].drop(key)
