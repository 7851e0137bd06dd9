"""The dashboard's /build page. Each driver keeps a board in the scheduler's metadata, and the page shows them all."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin
from tornado.web import RequestHandler

_NAME = "tensormill-build-page"
_EVERY_S = 0.5
_POLICY = "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:"


@contextlib.contextmanager
def published(client: Any, board: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Show what `board` returns for the length of a `with` block. The build never waits for the page."""
    key, over = secrets.token_hex(8), asyncio.Event()

    async def publish() -> None:
        with contextlib.suppress(Exception):  # if the scheduler is gone, the build finds out and says so
            await client.run_on_scheduler(_open, key, client.id)
            while not over.is_set():
                await client.scheduler.set_metadata(keys=[_NAME, key], value=board())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), _EVERY_S)
            await client.run_on_scheduler(_close, key)

    publishing = asyncio.run_coroutine_threadsafe(publish(), client.loop.asyncio_loop)
    try:
        yield
    finally:
        if client.status == "running":
            client.loop.add_callback(over.set)
            with contextlib.suppress(TimeoutError):
                publishing.result(timeout=5)


class _Page(SchedulerPlugin):  # type: ignore[misc]
    """Is on a scheduler only while it has a board. Dask has no hook for routes; the tests pin the one we use."""

    def __init__(self, scheduler: Any) -> None:
        self.clients: dict[str, str] = {}  # by the key of their board
        self._scheduler = scheduler
        self._rules = scheduler.http_application.default_router.rules
        before = list(self._rules)
        routes = [(r"/build", _PageHandler), (r"/build\.json", _BoardsHandler, {"scheduler": scheduler})]
        scheduler.http_application.add_handlers(r".*", routes)
        (self._rule,) = [rule for rule in self._rules if rule not in before]
        scheduler.add_plugin(self, name=_NAME)

    def remove_client(self, scheduler: Any, client: str) -> None:
        """A driver that was killed leaves nothing behind either."""
        for key in [key for key, owner in self.clients.items() if owner == client]:
            self.drop(key)

    def drop(self, key: str) -> None:
        del self.clients[key]
        self._scheduler.task_metadata.get(_NAME, {}).pop(key, None)
        if not self.clients:
            self._scheduler.task_metadata.pop(_NAME, None)
            self._rules.remove(self._rule)
            self._scheduler.remove_plugin(_NAME)


class _PageHandler(RequestHandler):
    def get(self) -> None:
        nonce = secrets.token_hex(16)
        self.set_header("Content-Security-Policy", _POLICY.format(nonce))
        self.write(Path(__file__).with_suffix(".html").read_text(encoding="utf-8").replace("NONCE", nonce))


class _BoardsHandler(RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        boards = self._scheduler.get_metadata([_NAME], default={})
        self.write({"workers": len(self._scheduler.workers), "builds": list(boards.values())})


def _open(key: str, client: str, dask_scheduler: Any) -> None:
    page = dask_scheduler.plugins.get(_NAME) or _Page(dask_scheduler)
    page.clients[key] = client


def _close(key: str, dask_scheduler: Any) -> None:
    dask_scheduler.plugins[_NAME].drop(key)
